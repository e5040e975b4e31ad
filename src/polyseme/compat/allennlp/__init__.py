"""AllenNLP's ELMo under its own names: the modules of 2.10, and the `ElmoEmbedder` of 0.9."""

from typing import TYPE_CHECKING

from polyseme.compat.allennlp.characters import ELMoCharacterMapper, batch_to_ids
from polyseme.compat.allennlp.embedder import DEFAULT_BATCH_SIZE, ElmoEmbedder, empty_embedding
from polyseme.compat.allennlp.model_files import (
    DEFAULT_OPTIONS_FILE,
    DEFAULT_WEIGHT_FILE,
    ConfigurationError,
)
from polyseme.errors import import_extra
from polyseme.lazy import on_first_use

if TYPE_CHECKING:
    from polyseme.compat.allennlp.bilm import _ElmoBiLm, _ElmoCharacterEncoder
    from polyseme.compat.allennlp.boundaries import remove_sentence_boundaries
    from polyseme.compat.allennlp.elmo import Elmo, ElmoTokenEmbedder, ScalarMix

__all__ = [
    "DEFAULT_BATCH_SIZE",
    "DEFAULT_OPTIONS_FILE",
    "DEFAULT_WEIGHT_FILE",
    "ConfigurationError",
    "ELMoCharacterMapper",
    "Elmo",
    "ElmoEmbedder",
    "ElmoTokenEmbedder",
    "ScalarMix",
    "_ElmoBiLm",
    "_ElmoCharacterEncoder",
    "batch_to_ids",
    "empty_embedding",
    "remove_sentence_boundaries",
]

# Imported on first use, so that `ElmoEmbedder` works without PyTorch.
_HOMES = {
    **dict.fromkeys(("Elmo", "ElmoTokenEmbedder", "ScalarMix"), "elmo"),
    **dict.fromkeys(("_ElmoBiLm", "_ElmoCharacterEncoder"), "bilm"),
    "remove_sentence_boundaries": "boundaries",
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        import_extra("torch", extra="torch", purpose=name)
    return on_first_use(__name__, _HOMES)(name)
