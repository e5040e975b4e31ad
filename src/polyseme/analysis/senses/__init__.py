"""The uses of a word in a corpus: finding them, grouping them into senses, and mapping them."""
