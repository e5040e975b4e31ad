from polyseme.data.columns import fold as fold
from polyseme.data.tables.table import *  # noqa: F403
