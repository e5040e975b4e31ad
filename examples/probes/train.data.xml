<?xml version="1.0" encoding="UTF-8"?>
<!-- Model-written and model-labelled. The sense keys are not WordNet's. -->
<corpus lang="en" source="train">
<text id="d0">
<sentence id="d0.s0"><wf>They</wf> <wf>camped</wf> <wf>on</wf> <wf>the</wf> <instance id="d0.s0.t0" lemma="bank" pos="NOUN">bank</instance> <wf>of</wf> <wf>the</wf> <wf>river</wf> <wf>.</wf></sentence>
<sentence id="d0.s1"><wf>Willows</wf> <wf>grow</wf> <wf>along</wf> <wf>the</wf> <wf>north</wf> <instance id="d0.s1.t0" lemma="bank" pos="NOUN">bank</instance> <wf>of</wf> <wf>the</wf> <wf>stream</wf> <wf>.</wf></sentence>
<sentence id="d0.s2"><wf>The</wf> <wf>village</wf> <wf>lies</wf> <wf>on</wf> <wf>the</wf> <wf>left</wf> <instance id="d0.s2.t0" lemma="bank" pos="NOUN">bank</instance> <wf>of</wf> <wf>the</wf> <wf>estuary</wf> <wf>.</wf></sentence>
<sentence id="d0.s3"><wf>The</wf> <wf>flood</wf> <wf>washed</wf> <wf>away</wf> <wf>part</wf> <wf>of</wf> <wf>the</wf> <wf>eastern</wf> <instance id="d0.s3.t0" lemma="bank" pos="NOUN">bank</instance> <wf>of</wf> <wf>the</wf> <wf>canal</wf> <wf>.</wf></sentence>
<sentence id="d0.s4"><wf>The</wf> <wf>old</wf> <wf>mill</wf> <wf>was</wf> <wf>built</wf> <wf>on</wf> <wf>the</wf> <wf>west</wf> <instance id="d0.s4.t0" lemma="bank" pos="NOUN">bank</instance> <wf>of</wf> <wf>the</wf> <wf>river</wf> <wf>.</wf></sentence>
<sentence id="d0.s5"><wf>The</wf> <instance id="d0.s5.t0" lemma="bank" pos="NOUN">bank</instance> <wf>raised</wf> <wf>its</wf> <wf>interest</wf> <wf>rates</wf> <wf>.</wf></sentence>
<sentence id="d0.s6"><wf>She</wf> <wf>asked</wf> <wf>the</wf> <instance id="d0.s6.t0" lemma="bank" pos="NOUN">bank</instance> <wf>for</wf> <wf>a</wf> <wf>loan</wf> <wf>.</wf></sentence>
<sentence id="d0.s7"><wf>The</wf> <wf>central</wf> <instance id="d0.s7.t0" lemma="bank" pos="NOUN">bank</instance> <wf>announced</wf> <wf>new</wf> <wf>rules</wf> <wf>for</wf> <wf>lenders</wf> <wf>.</wf></sentence>
<sentence id="d0.s8"><wf>The</wf> <instance id="d0.s8.t0" lemma="bank" pos="NOUN">bank</instance> <wf>refused</wf> <wf>to</wf> <wf>extend</wf> <wf>the</wf> <wf>company</wf> <wf>'s</wf> <wf>credit</wf> <wf>.</wf></sentence>
<sentence id="d0.s9"><wf>The</wf> <wf>largest</wf> <instance id="d0.s9.t0" lemma="bank" pos="NOUN">bank</instance> <wf>in</wf> <wf>the</wf> <wf>country</wf> <wf>reported</wf> <wf>a</wf> <wf>loss</wf> <wf>.</wf></sentence>
<sentence id="d0.s10"><wf>The</wf> <wf>children</wf> <instance id="d0.s10.t0" lemma="play" pos="VERB">play</instance> <wf>football</wf> <wf>in</wf> <wf>the</wf> <wf>park</wf> <wf>.</wf></sentence>
<sentence id="d0.s11"><wf>Our</wf> <wf>team</wf> <wf>will</wf> <instance id="d0.s11.t0" lemma="play" pos="VERB">play</instance> <wf>the</wf> <wf>champions</wf> <wf>on</wf> <wf>Saturday</wf> <wf>.</wf></sentence>
<sentence id="d0.s12"><wf>He</wf> <wf>was</wf> <wf>too</wf> <wf>badly</wf> <wf>injured</wf> <wf>to</wf> <instance id="d0.s12.t0" lemma="play" pos="VERB">play</instance> <wf>in</wf> <wf>the</wf> <wf>final</wf> <wf>.</wf></sentence>
<sentence id="d0.s13"><wf>She</wf> <wf>went</wf> <wf>on</wf> <wf>to</wf> <instance id="d0.s13.t0" lemma="play" pos="VERB">play</instance> <wf>hockey</wf> <wf>for</wf> <wf>her</wf> <wf>country</wf> <wf>.</wf></sentence>
<sentence id="d0.s14"><wf>The</wf> <wf>winners</wf> <instance id="d0.s14.t0" lemma="play" pos="VERB">play</instance> <wf>against</wf> <wf>last</wf> <wf>year</wf> <wf>'s</wf> <wf>finalists</wf> <wf>.</wf></sentence>
<sentence id="d0.s15"><wf>He</wf> <wf>learnt</wf> <wf>to</wf> <instance id="d0.s15.t0" lemma="play" pos="VERB">play</instance> <wf>the</wf> <wf>violin</wf> <wf>at</wf> <wf>the</wf> <wf>age</wf> <wf>of</wf> <wf>six</wf> <wf>.</wf></sentence>
<sentence id="d0.s16"><wf>The</wf> <wf>band</wf> <wf>will</wf> <instance id="d0.s16.t0" lemma="play" pos="VERB">play</instance> <wf>three</wf> <wf>new</wf> <wf>songs</wf> <wf>tonight</wf> <wf>.</wf></sentence>
<sentence id="d0.s17"><wf>Both</wf> <wf>of</wf> <wf>her</wf> <wf>brothers</wf> <instance id="d0.s17.t0" lemma="play" pos="VERB">play</instance> <wf>the</wf> <wf>piano</wf> <wf>.</wf></sentence>
<sentence id="d0.s18"><wf>She</wf> <wf>can</wf> <instance id="d0.s18.t0" lemma="play" pos="VERB">play</instance> <wf>the</wf> <wf>flute</wf> <wf>and</wf> <wf>sing</wf> <wf>.</wf></sentence>
<sentence id="d0.s19"><wf>He</wf> <wf>taught</wf> <wf>himself</wf> <wf>to</wf> <instance id="d0.s19.t0" lemma="play" pos="VERB">play</instance> <wf>the</wf> <wf>guitar</wf> <wf>.</wf></sentence>
<sentence id="d0.s20"><wf>The</wf> <wf>orchard</wf> <wf>flowers</wf> <wf>early</wf> <wf>in</wf> <wf>the</wf> <instance id="d0.s20.t0" lemma="spring" pos="NOUN">spring</instance> <wf>.</wf></sentence>
<sentence id="d0.s21"><wf>Work</wf> <wf>on</wf> <wf>the</wf> <wf>bridge</wf> <wf>began</wf> <wf>in</wf> <wf>the</wf> <instance id="d0.s21.t0" lemma="spring" pos="NOUN">spring</instance> <wf>of</wf> <wf>that</wf> <wf>year</wf> <wf>.</wf></sentence>
<sentence id="d0.s22"><wf>The</wf> <wf>birds</wf> <wf>return</wf> <wf>every</wf> <instance id="d0.s22.t0" lemma="spring" pos="NOUN">spring</instance> <wf>and</wf> <wf>leave</wf> <wf>in</wf> <wf>the</wf> <wf>autumn</wf> <wf>.</wf></sentence>
<sentence id="d0.s23"><wf>The</wf> <wf>snow</wf> <wf>melts</wf> <wf>in</wf> <wf>late</wf> <instance id="d0.s23.t0" lemma="spring" pos="NOUN">spring</instance> <wf>.</wf></sentence>
<sentence id="d0.s24"><wf>Farmers</wf> <wf>sow</wf> <wf>barley</wf> <wf>in</wf> <wf>the</wf> <instance id="d0.s24.t0" lemma="spring" pos="NOUN">spring</instance> <wf>and</wf> <wf>harvest</wf> <wf>it</wf> <wf>in</wf> <wf>August</wf> <wf>.</wf></sentence>
<sentence id="d0.s25"><wf>The</wf> <wf>village</wf> <wf>draws</wf> <wf>its</wf> <wf>water</wf> <wf>from</wf> <wf>a</wf> <instance id="d0.s25.t0" lemma="spring" pos="NOUN">spring</instance> <wf>in</wf> <wf>the</wf> <wf>hills</wf> <wf>.</wf></sentence>
<sentence id="d0.s26"><wf>A</wf> <wf>hot</wf> <instance id="d0.s26.t0" lemma="spring" pos="NOUN">spring</instance> <wf>feeds</wf> <wf>the</wf> <wf>public</wf> <wf>baths</wf> <wf>.</wf></sentence>
<sentence id="d0.s27"><wf>The</wf> <wf>river</wf> <wf>rises</wf> <wf>at</wf> <wf>a</wf> <wf>small</wf> <instance id="d0.s27.t0" lemma="spring" pos="NOUN">spring</instance> <wf>below</wf> <wf>the</wf> <wf>summit</wf> <wf>.</wf></sentence>
<sentence id="d0.s28"><wf>The</wf> <instance id="d0.s28.t0" lemma="spring" pos="NOUN">spring</instance> <wf>dried</wf> <wf>up</wf> <wf>during</wf> <wf>the</wf> <wf>long</wf> <wf>drought</wf> <wf>.</wf></sentence>
<sentence id="d0.s29"><wf>The</wf> <wf>monks</wf> <wf>built</wf> <wf>their</wf> <wf>chapel</wf> <wf>beside</wf> <wf>a</wf> <wf>mineral</wf> <instance id="d0.s29.t0" lemma="spring" pos="NOUN">spring</instance> <wf>.</wf></sentence>
</text>
</corpus>
