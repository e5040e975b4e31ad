"""What `warm_up="auto"` reads. Changing a character here changes users' vectors."""

TEXT = (
    "The committee said on Tuesday that it would publish its report before the end of the year .",
    "Prices rose sharply last month , but most economists expect them to settle by the spring .",
    "She grew up in a small town on the coast , where her father repaired fishing boats .",
    '" We did not know what to expect , " he told reporters after the game .',
    "The river runs north for about 200 miles and then turns east towards the sea .",
    "Why had nobody thought of it before ?",
    "Researchers found that children who slept longer also did better at school .",
    "A new bridge , the third in the city , is due to open in 2030 .",
)
# Not a real protein: all twenty residues, in roughly their natural proportions.
PROTEIN = (
    "MSEKLAGVDTRPLIENAYKQFGLSVEDARHLTGIPKEALNSWVRDGFTQLAEKIVSGPYNMDLRAECSLGKTVEIAQLDPFSRGNVLEAKHTYG"
    "LIDSEVARKQPLGNTFAEMLVSRDIGKLPAYETCNLVGQSAWRDILKEGFPTVASLNHRMEQGIDKLAV"
)
