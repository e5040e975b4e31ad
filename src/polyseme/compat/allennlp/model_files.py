"""From AllenNLP's pair of file arguments to a checkpoint."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from polyseme.checkpoint import CATALOGUE, Checkpoint, open_checkpoint
from polyseme.checkpoint.layout import HDF5_SUFFIXES, find_companion
from polyseme.checkpoint.names import is_url
from polyseme.errors import UsageError
from polyseme.files import StrPath

_ORIGINAL = CATALOGUE["original"]
DEFAULT_WEIGHT_FILE = _ORIGINAL.mirrors[-1].url
DEFAULT_OPTIONS_FILE = str(_ORIGINAL.mirrors[-1].options_url)


class ConfigurationError(UsageError):
    """What `allennlp.common.checks.ConfigurationError` was raised for."""

    @property
    def message(self) -> str:
        return str(self)


def open_model(
    options_file: StrPath | None, weight_file: StrPath | None
) -> AbstractContextManager[Checkpoint]:
    """`weight_file` is anything that `load` takes. The default options yield to a model's own."""
    if weight_file is None:
        raise ConfigurationError("weight_file is None. Name the weights, or a model such as mini.")
    if options_file == DEFAULT_OPTIONS_FILE:
        if weight_file == DEFAULT_WEIGHT_FILE:
            return open_checkpoint(_ORIGINAL.name)  # which has mirrors and checksums
        if not _lacks_options(os.fspath(weight_file)):
            options_file = None
    return open_checkpoint(weight_file, options=options_file)


def _lacks_options(weights: str) -> bool:
    path = Path(weights).expanduser()
    if path.suffix.lower() not in HDF5_SUFFIXES:
        return False
    return is_url(weights) or (path.is_file() and not find_companion(path, "options", ".json"))
