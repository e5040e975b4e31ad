"""Running a job's shards in this process, on local workers or on a Dask cluster."""

from polyseme.pipelines.cluster.bilm import SharedBilm
from polyseme.pipelines.cluster.sharding import Sharding, check_unchanged, settings_of
from polyseme.pipelines.cluster.team import Team

__all__ = ["Sharding", "SharedBilm", "Team", "check_unchanged", "settings_of"]
