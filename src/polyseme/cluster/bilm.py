"""The earlier form of `Executor.prepare`, while its users move."""

from typing import Any, NamedTuple

from polyseme.embedder import Embedder, ModelSpec, RuntimeOptions, load_cached


class SharedBilm(NamedTuple):
    record: ModelSpec
    runtime: RuntimeOptions

    def load(self) -> Embedder:
        return load_cached(*self)


def settings_of(bilm: SharedBilm) -> dict[str, Any]:
    return bilm.record.settings() | {"--precision": bilm.runtime.precision}
