import sys

from polyseme.data.tables import chunks
from polyseme.data.tables.chunks import *  # noqa: F403

sys.modules[__name__] = chunks
