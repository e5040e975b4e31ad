from polyseme.data.texts.source import *  # noqa: F403
