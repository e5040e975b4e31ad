"""Where a job's shards run, and whether it may go on from an earlier run."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from polyseme.cluster.bilm import SharedBilm, unload
from polyseme.cluster.team import Team
from polyseme.errors import UsageError, check_number, import_extra


@dataclass(frozen=True, kw_only=True)
class Sharding:
    """Each field is a flag. With any of them, a job keeps its work for `resume`."""

    workers: int | None = None
    scheduler: str | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_number("--workers", self.workers, whole=True, below=1025)
        if self.scheduler is None:
            return
        if self.workers is not None:
            raise UsageError(
                "--workers starts workers here, and --scheduler uses a cluster's. Choose one."
            )
        if not isinstance(self.scheduler, str) or not self.scheduler.strip():
            raise UsageError(
                f"--scheduler takes an address such as tcp://HOST:8786; got {self.scheduler!r}."
            )

    @property
    def is_wanted(self) -> bool:
        return self != Sharding()

    @contextmanager
    def team(self) -> Iterator[Team]:
        if self.workers is None and self.scheduler is None:
            team = Team()
            try:
                yield team
            finally:
                unload(team.job)
            return
        flag = "--workers" if self.scheduler is None else "--scheduler"
        import_extra("distributed", extra="dask", purpose=flag)
        from polyseme.cluster.dask_team import local_team, remote_team

        with local_team(self.workers) if self.workers else remote_team(str(self.scheduler)) as team:
            yield team


def settings_of(bilm: SharedBilm) -> dict[str, Any]:
    """What decides its vectors, by flag. Where the model lies and what runs it may change."""
    record, warm_up = bilm.record, bilm.record.warm_up
    if isinstance(warm_up, list):
        warm_up = hashlib.sha256(json.dumps(warm_up).encode()).hexdigest()
    return {
        "--model": record.fingerprint,
        "--tokenizer": record.tokenizer,
        "--warm-up": warm_up,
        "--layers": record.layers,
        "--pool": record.pool,
        "--precision": bilm.precision,
    }


def check_unchanged(name: object, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to resume `name` with other settings. They are plain JSON, and long ones hashes."""
    for key in {**now, **earlier}:
        old, new = earlier.get(key), now.get(key)
        if old != new:
            shown = ["not set" if value in (None, []) else str(value) for value in (old, new)]
            is_short = max(map(len, shown)) < 64
            change = "was {} and is now {}".format(*shown) if is_short else "has changed"
            raise UsageError(
                f"Can't resume {name}: {key} {change}. Put it back as it was, or leave out "
                "--resume to start again."
            )
