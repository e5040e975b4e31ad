from polyseme.data.tables.table import *  # noqa: F403
from polyseme.data.columns import fold as fold
