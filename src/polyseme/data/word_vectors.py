from polyseme.data.texts.word_vectors import *  # noqa: F403
