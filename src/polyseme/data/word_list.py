from polyseme.data.texts.word_list import *  # noqa: F403
