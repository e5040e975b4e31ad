from polyseme.data.texts.sentences import *  # noqa: F403
