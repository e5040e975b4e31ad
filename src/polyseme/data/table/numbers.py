from polyseme.data.tables.numbers import *  # noqa: F403
