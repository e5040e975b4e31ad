"""The limits on what is read, each far above real use. docs/reference/limits.md lists them."""

import json
import math
from collections.abc import Mapping
from typing import Any
from zipfile import ZipFile

from polyseme.errors import DataError, ModelError

LONGEST_TEXT = 256 << 20  # bytes of a line, or of a file that is parsed whole
DEEPEST_NESTING = 200  # of JSON, XML and trees
# Past the allowance, a file may unpack to only so many times its size.
UNPACKED_ALLOWANCE = 256 << 20
MOST_EXPANSION = 500
LARGEST_ARCHIVE = 64 << 30  # bytes, unpacked
MOST_MEMBERS = 10_000  # of an archive
LARGEST_TENSOR = 4_000_000_000  # values; the paper's softmax has 406 million
# Sizes that no tensor's shape vouches for.
MOST_LAYERS = 1000  # of an LSTM, or of highways
MOST_CHARACTERS = 10_000  # that the CNN reads of a word
LARGEST_SHEET = 100_000_000  # cells, empty ones included

_DECODER = json.JSONDecoder(strict=False)
_NESTS = (list, dict)


class LimitError(DataError, ModelError):
    """A file of either kind is past a limit."""


def past_limit(where: object, what: str, limit: str, fix: str = "") -> LimitError:
    return LimitError(f"{where}: {what} is past polyseme's limit of {limit}. {fix}".strip())


def too_deep(where: object) -> LimitError:
    return past_limit(where, "the nesting", f"{DEEPEST_NESTING} levels")


def check_expansion(n_unpacked: int, n_packed: int, name: object) -> None:
    if n_unpacked > max(UNPACKED_ALLOWANCE, MOST_EXPANSION * n_packed):
        raise past_limit(
            name,
            "its unpacked size",
            f"{MOST_EXPANSION} times its own",
            "If it is sound, give it uncompressed.",
        )


def check_archive(n_members: int, n_unpacked: int, n_packed: int, name: object) -> None:
    fix = "If it is sound, unpack it yourself."
    if n_members > MOST_MEMBERS:
        raise past_limit(name, "its number of files", f"{MOST_MEMBERS:,}", fix)
    if n_unpacked > LARGEST_ARCHIVE:
        raise past_limit(name, "its unpacked size", f"{LARGEST_ARCHIVE >> 30} GiB", fix)
    check_expansion(n_unpacked, n_packed, name)


def check_zip(archive: ZipFile, n_packed: int, name: object) -> None:
    """By the sizes that it declares, which `zipfile` holds it to."""
    entries = archive.infolist()
    check_archive(len(entries), sum(entry.file_size for entry in entries), n_packed, name)


def check_tensors(shapes: Mapping[str, tuple[int, ...]], where: object) -> None:
    for name, shape in shapes.items():
        if math.prod(shape) > LARGEST_TENSOR:
            what = f"the tensor {name}, of shape {shape},"
            raise past_limit(where, what, f"{LARGEST_TENSOR:,} values")


def load_json(text: str, where: object) -> Any:
    """Raises ValueError for what isn't JSON. A string may have tabs and line ends as they are."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise too_deep(where) from None
    if text.count("[") + text.count("{") > DEEPEST_NESTING:
        level = [value] if isinstance(value, _NESTS) else []
        for _ in range(DEEPEST_NESTING):
            groups = (nest.values() if isinstance(nest, dict) else nest for nest in level)
            if not (level := [own for group in groups for own in group if type(own) in _NESTS]):
                return value
        raise too_deep(where)
    return value
