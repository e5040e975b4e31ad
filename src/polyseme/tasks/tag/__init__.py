"""A tag for each token, and the tagger that entities share."""
