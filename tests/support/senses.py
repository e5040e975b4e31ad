"""Sentences written for the tests of `mini`, and model-labelled: each word in two senses."""

SENSES = {
    "bank": (
        [
            "They camped on the bank of the river.",
            "Willows grow along the north bank of the stream.",
            "The swimmer reached the far bank and climbed out of the water.",
        ],
        [
            "The bank raised its interest rates.",
            "She asked the bank for a loan.",
            "He works for a large investment bank in London.",
        ],
    ),
    "play": (
        [
            "The play opened on Broadway to good reviews.",
            "She wrote a play about her childhood.",
            "He acted in a play by Shakespeare.",
        ],
        [
            "The children play football after school.",
            "They will play against Brazil in the final.",
            "Both brothers play tennis every weekend.",
        ],
    ),
    "plant": (
        [
            "The plant has small white flowers and long leaves.",
            "This flowering plant grows in wet soil.",
            "Deer eat the roots of the plant in winter.",
        ],
        [
            "The nuclear power plant was closed in 1998.",
            "Ford built an assembly plant near Detroit.",
            "The company's manufacturing plant employs 500 workers.",
        ],
    ),
    "court": (
        [
            "The court ruled that the law was unconstitutional.",
            "He appealed to a federal court against the sentence.",
            "The case was heard by a court of three judges.",
        ],
        [
            "The school has a tennis court and a swimming pool.",
            "They built an indoor basketball court behind the gym.",
            "The park includes a volleyball court and two playgrounds.",
        ],
    ),
    "star": (
        [
            "The planet orbits a distant star in the Milky Way.",
            "The mass of the star is twice that of the Sun.",
            "Astronomers found a faint star near the galaxy's centre.",
        ],
        [
            "She became a movie star in the 1950s.",
            "The pop star released a new album.",
            "He was a football star at his college.",
        ],
    ),
    "cell": (
        [
            "Each cell contains a nucleus and many proteins.",
            "The virus enters the cell through its membrane.",
            "Oxygen is carried by the red blood cell to the tissues.",
        ],
        [
            "The prisoner was locked in a cell for ten years.",
            "He escaped from his prison cell at night.",
            "Guards found her in a jail cell the next morning.",
        ],
    ),
    "spring": (
        [
            "The army marched north in the spring of 1864.",
            "The birds return in early spring and leave in autumn.",
            "Work began last spring and ended in October.",
        ],
        [
            "The village draws its water from a natural spring.",
            "A hot spring feeds the lake.",
            "The river rises from an underground spring in the hills.",
        ],
    ),
    "left": (
        [
            "She left the company in 2004.",
            "The ship left port at dawn.",
            "He left school at the age of fourteen.",
        ],
        [
            "He broke his left arm in the fall.",
            "The church is on the left side of the road.",
            "She is blind in her left eye.",
        ],
    ),
    "rock": (
        [
            "They formed a punk rock band in 1977.",
            "The album mixes rock with jazz and blues.",
            "She listens to rock music all day.",
        ],
        [
            "The cliffs are made of volcanic rock and clay.",
            "The tunnel was cut through solid rock.",
            "Layers of sedimentary rock cover the valley floor.",
        ],
    ),
    "light": (
        [
            "Nothing travels faster than light in a vacuum.",
            "The lens focuses light onto the retina.",
            "Plants absorb light from the sun.",
        ],
        [
            "The army used light tanks and trucks.",
            "He flew a light aircraft across the desert.",
            "The fleet had two light cruisers.",
        ],
    ),
    "second": (
        [
            "Her second novel won a prize.",
            "He was elected to a second term.",
            "The band released their second album in May.",
        ],
        [
            "The river carries 300 cubic metres per second.",
            "The wheel turns ten times every second.",
            "The flash lasts for less than a second.",
        ],
    ),
    "capital": (
        [
            "Paris is the capital of France.",
            "The king moved his capital to the coast.",
            "The rebels marched on the capital in June.",
        ],
        [
            "The firm raised capital from private investors.",
            "Banks must hold more capital against their loans.",
            "The country lacks capital and skilled labor.",
        ],
    ),
}
