<?xml version="1.0" encoding="UTF-8"?>
<!-- Model-written and model-labelled. The sense keys are not WordNet's. -->
<corpus lang="en" source="test">
<text id="d0">
<sentence id="d0.s0"><wf>A</wf> <wf>heron</wf> <wf>stood</wf> <wf>on</wf> <wf>the</wf> <wf>muddy</wf> <instance id="d0.s0.t0" lemma="bank" pos="NOUN">bank</instance> <wf>and</wf> <wf>watched</wf> <wf>the</wf> <wf>water</wf> <wf>.</wf></sentence>
<sentence id="d0.s1"><wf>We</wf> <wf>rowed</wf> <wf>across</wf> <wf>to</wf> <wf>the</wf> <wf>far</wf> <instance id="d0.s1.t0" lemma="bank" pos="NOUN">bank</instance> <wf>of</wf> <wf>the</wf> <wf>lake</wf> <wf>.</wf></sentence>
<sentence id="d0.s2"><wf>Otters</wf> <wf>dig</wf> <wf>their</wf> <wf>dens</wf> <wf>in</wf> <wf>the</wf> <wf>steep</wf> <instance id="d0.s2.t0" lemma="bank" pos="NOUN">bank</instance> <wf>above</wf> <wf>the</wf> <wf>creek</wf> <wf>.</wf></sentence>
<sentence id="d0.s3"><wf>He</wf> <wf>keeps</wf> <wf>his</wf> <wf>savings</wf> <wf>in</wf> <wf>a</wf> <instance id="d0.s3.t0" lemma="bank" pos="NOUN">bank</instance> <wf>that</wf> <wf>pays</wf> <wf>little</wf> <wf>interest</wf> <wf>.</wf></sentence>
<sentence id="d0.s4"><wf>Her</wf> <wf>salary</wf> <wf>is</wf> <wf>paid</wf> <wf>into</wf> <wf>the</wf> <instance id="d0.s4.t0" lemma="bank" pos="NOUN">bank</instance> <wf>at</wf> <wf>the</wf> <wf>end</wf> <wf>of</wf> <wf>each</wf> <wf>month</wf> <wf>.</wf></sentence>
<sentence id="d0.s5"><wf>The</wf> <wf>government</wf> <wf>lent</wf> <wf>money</wf> <wf>to</wf> <wf>the</wf> <wf>failing</wf> <instance id="d0.s5.t0" lemma="bank" pos="NOUN">bank</instance> <wf>.</wf></sentence>
<sentence id="d0.s6"><wf>They</wf> <instance id="d0.s6.t0" lemma="play" pos="VERB">play</instance> <wf>tennis</wf> <wf>every</wf> <wf>Sunday</wf> <wf>morning</wf> <wf>.</wf></sentence>
<sentence id="d0.s7"><wf>Each</wf> <wf>club</wf> <wf>must</wf> <instance id="d0.s7.t0" lemma="play" pos="VERB">play</instance> <wf>twenty</wf> <wf>matches</wf> <wf>in</wf> <wf>a</wf> <wf>season</wf> <wf>.</wf></sentence>
<sentence id="d0.s8"><wf>He</wf> <wf>signed</wf> <wf>a</wf> <wf>contract</wf> <wf>to</wf> <instance id="d0.s8.t0" lemma="play" pos="VERB">play</instance> <wf>for</wf> <wf>a</wf> <wf>larger</wf> <wf>club</wf> <wf>.</wf></sentence>
<sentence id="d0.s9"><wf>The</wf> <wf>orchestra</wf> <wf>was</wf> <wf>asked</wf> <wf>to</wf> <instance id="d0.s9.t0" lemma="play" pos="VERB">play</instance> <wf>a</wf> <wf>waltz</wf> <wf>.</wf></sentence>
<sentence id="d0.s10"><wf>Street</wf> <wf>musicians</wf> <instance id="d0.s10.t0" lemma="play" pos="VERB">play</instance> <wf>jazz</wf> <wf>in</wf> <wf>the</wf> <wf>square</wf> <wf>.</wf></sentence>
<sentence id="d0.s11"><wf>The</wf> <wf>quartet</wf> <wf>will</wf> <instance id="d0.s11.t0" lemma="play" pos="VERB">play</instance> <wf>music</wf> <wf>by</wf> <wf>living</wf> <wf>composers</wf> <wf>.</wf></sentence>
<sentence id="d0.s12"><wf>Last</wf> <instance id="d0.s12.t0" lemma="spring" pos="NOUN">spring</instance> <wf>was</wf> <wf>colder</wf> <wf>than</wf> <wf>the</wf> <wf>winter</wf> <wf>before</wf> <wf>it</wf> <wf>.</wf></sentence>
<sentence id="d0.s13"><wf>They</wf> <wf>were</wf> <wf>married</wf> <wf>the</wf> <wf>following</wf> <instance id="d0.s13.t0" lemma="spring" pos="NOUN">spring</instance> <wf>.</wf></sentence>
<sentence id="d0.s14"><wf>The</wf> <wf>election</wf> <wf>will</wf> <wf>be</wf> <wf>held</wf> <wf>next</wf> <instance id="d0.s14.t0" lemma="spring" pos="NOUN">spring</instance> <wf>.</wf></sentence>
<sentence id="d0.s15"><wf>Travellers</wf> <wf>stopped</wf> <wf>to</wf> <wf>drink</wf> <wf>at</wf> <wf>the</wf> <instance id="d0.s15.t0" lemma="spring" pos="NOUN">spring</instance> <wf>.</wf></sentence>
<sentence id="d0.s16"><wf>Clear</wf> <wf>water</wf> <wf>flows</wf> <wf>from</wf> <wf>a</wf> <instance id="d0.s16.t0" lemma="spring" pos="NOUN">spring</instance> <wf>among</wf> <wf>the</wf> <wf>rocks</wf> <wf>.</wf></sentence>
<sentence id="d0.s17"><wf>A</wf> <wf>pipe</wf> <wf>carries</wf> <wf>water</wf> <wf>from</wf> <wf>the</wf> <instance id="d0.s17.t0" lemma="spring" pos="NOUN">spring</instance> <wf>to</wf> <wf>the</wf> <wf>farm</wf> <wf>.</wf></sentence>
</text>
</corpus>
