"""Running a job's shards in this process, on local workers or on a Dask cluster."""

from polyseme.cluster.executor import Executor
from polyseme.cluster.sharding import Sharding, check_unchanged

__all__ = ["Executor", "Sharding", "check_unchanged"]
