"""The HDF5 file that `allennlp elmo` wrote."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from polyseme.compat.allennlp.model_files import ConfigurationError
from polyseme.errors.arguments import argument, check_choice
from polyseme.files import OutputKind, StrPath, atomic_output
from polyseme.files.hdf5 import Hdf5Output
from polyseme.progress import OnProgress, Progress, ignore_progress

FORMATS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "all": lambda layers: layers,
    "top": lambda layers: layers[-1],
    "average": lambda layers: layers.mean(axis=0),
}
_MOST_LISTED = 20
_GENERATOR = "polyseme.compat.allennlp"


def _is_dump(path: Path) -> bool:
    with h5py.File(path) as file:
        return str(file.attrs.get("generator")) == _GENERATOR or "sentence_to_index" in file


DUMP = OutputKind("a file of vectors", (".hdf5", ".h5"), _is_dump, allows_other_suffixes=True)


def write_dump(
    path: StrPath,
    sentences: list[str],
    vectors: Iterable[NDArray[Any]],
    *,
    output_format: str,
    forget_sentences: bool,
    use_sentence_keys: bool,
    progress: OnProgress = ignore_progress,
) -> None:
    check_choice("output_format", output_format, FORMATS)
    keys = sentences if use_sentence_keys else list(map(str, range(len(sentences))))
    with atomic_output(path) as draft, Hdf5Output(draft) as output:
        with output.writing() as file:
            file.attrs["generator"] = _GENERATOR
        for n_done, (key, layers) in enumerate(zip(keys, vectors, strict=True), start=1):
            progress(Progress("Embedding", n_done, len(keys), "rows"))
            with output.writing() as file:
                try:
                    file.create_dataset(key, data=FORMATS[output_format](layers))
                except (ValueError, TypeError) as error:  # a / makes groups, which can clash
                    raise ConfigurationError(
                        f"HDF5 can't name a dataset {key!r} here. "
                        f"Leave out {argument('use_sentence_keys')}."
                    ) from error
        if not forget_sentences and not use_sentence_keys:
            index = json.dumps(dict(zip(sentences, keys, strict=True)))
            with output.writing() as file:
                file.create_dataset("sentence_to_index", data=[index], dtype=h5py.string_dtype())


def read_sentences(lines: Iterable[str], *, are_keys: bool) -> list[str]:
    if isinstance(lines, str | os.PathLike):
        raise ConfigurationError(f"input_file must be an open file: open({os.fspath(lines)!r}).")
    sentences = [line.strip() for line in lines]
    if blanks := [index for index, sentence in enumerate(sentences) if not sentence]:
        more = f" and {len(blanks) - _MOST_LISTED:,} more" if len(blanks) > _MOST_LISTED else ""
        raise ConfigurationError(
            f"The input has empty lines at indexes {blanks[:_MOST_LISTED]}{more}, counting from 0. "
            "Remove them, or use `polyseme embed`, which keeps their places."
        )
    for sentence, count in Counter(sentences).most_common(1) if are_keys else ():
        if count > 1:
            raise ConfigurationError(
                f"The input has duplicate sentences, such as {sentence!r:.60}, so they can't be "
                f"keys. Remove them, or leave out {argument('use_sentence_keys')}."
            )
    return sentences
