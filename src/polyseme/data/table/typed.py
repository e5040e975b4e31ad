from polyseme.data.tables.typed import *  # noqa: F403
