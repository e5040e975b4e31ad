from polyseme.data.tables import *  # noqa: F403
