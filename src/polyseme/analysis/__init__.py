"""What a biLM's layers know: probes of tags and senses, and the uses of one word."""

from typing import TYPE_CHECKING

from polyseme.lazy import on_first_use

if TYPE_CHECKING:
    from polyseme.analysis.explorer import explore
    from polyseme.analysis.senses import probe_senses
    from polyseme.analysis.tags import probe_tags
    from polyseme.analysis.uses import collect_uses

__all__ = ["collect_uses", "explore", "probe_senses", "probe_tags"]

_HOMES = {
    "collect_uses": "uses",
    "explore": "explorer",
    "probe_senses": "senses",
    "probe_tags": "tags",
}
__getattr__ = on_first_use(__name__, _HOMES)  # `embed --targets` doesn't need scikit-learn


def __dir__() -> list[str]:
    return __all__
