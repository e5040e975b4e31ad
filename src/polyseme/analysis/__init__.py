"""What a biLM's layers know: probes of tags and senses, and the uses of one word."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polyseme.analysis.explorer import explore
    from polyseme.analysis.senses import probe_senses
    from polyseme.analysis.tags import probe_tags
    from polyseme.analysis.uses import collect_uses

__all__ = ["collect_uses", "explore", "probe_senses", "probe_tags"]

# Imported on first use, so that `embed --targets` doesn't wait for scikit-learn.
_HOMES = dict(zip(__all__, ("uses", "explorer", "senses", "tags"), strict=True))


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
