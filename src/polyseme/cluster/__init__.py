"""Running a job's shards in this process, on local workers or on a Dask cluster."""

from polyseme.cluster.bilm import SharedBilm
from polyseme.cluster.sharding import Sharding, check_unchanged, settings_of
from polyseme.cluster.team import Team

__all__ = ["Sharding", "SharedBilm", "Team", "check_unchanged", "settings_of"]
