"""Running a job's shards in this process, on local workers or on a Dask cluster."""

from polyseme.cluster.bilm import SharedBilm, settings_of
from polyseme.cluster.executor import Executor
from polyseme.cluster.sharding import Sharding, check_unchanged

__all__ = ["Executor", "Sharding", "SharedBilm", "check_unchanged", "settings_of"]
