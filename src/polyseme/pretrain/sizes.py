"""The shapes that can be trained by name."""

import os
from pathlib import Path

from polyseme.checkpoint import CnnConfig, Config, LstmConfig
from polyseme.checkpoint.options import read_options
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath

_BUNDLED_FILTERS = (32, 32, 64, 128, 128, 128)
_PUBLISHED_FILTERS = (32, 32, 64, 128, 256, 512, 1024)


def _shape(
    cell_dim: int, dim: int, counts: tuple[int, ...], n_highways: int, character_dim: int = 16
) -> Config:
    """`counts` has the number of filters of width 1, 2 and so on."""
    filters = tuple(enumerate(counts, start=1))
    cnn = CnnConfig(character_dim=character_dim, filters=filters, n_highways=n_highways)
    return Config(cnn=cnn, lstm=LstmConfig(cell_dim=cell_dim, projection_dim=dim))


SIZES = {
    "tiny": _shape(64, 16, (16, 16, 32, 32), 1, character_dim=8),
    "mini": _shape(512, 192, _BUNDLED_FILTERS, 1, character_dim=32),
    "base": _shape(512, 256, _BUNDLED_FILTERS, 1, character_dim=32),
    "small": _shape(1024, 128, _PUBLISHED_FILTERS, 1),
    "medium": _shape(2048, 256, _PUBLISHED_FILTERS, 1),
    "original": _shape(4096, 512, _PUBLISHED_FILTERS, 2),
}


def find_size(size: StrPath) -> Config:
    """A size's name, or an options file in bilm-tf's format."""
    if size in SIZES:
        return SIZES[str(size)]
    if not os.path.isfile(size):
        raise UsageError(
            f"{argument('size')} must be {', '.join(SIZES)} or an options file; got {size!r}."
        )
    return read_options(Path(size), {})
