from polyseme.data.texts.passage import *  # noqa: F403
