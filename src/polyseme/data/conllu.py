from polyseme.data.texts.conllu import *  # noqa: F403
