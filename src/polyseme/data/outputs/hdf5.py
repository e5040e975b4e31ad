"""AllenNLP's layout: a dataset for each sentence and nothing else, with details as attributes.

The record is an attribute of the file.

This uses h5py's low-level calls, which take half the time that `create_dataset` and `attrs`
do. With a small model, that time is most of the job.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from h5py import File, h5a, h5d, h5p, h5s, h5t, string_dtype
from numpy.typing import NDArray

from polyseme.data.outputs.embedded import (
    ArrayNamer,
    EmbeddedSentence,
    GetRecord,
    SentenceVectors,
    TokenizedSentence,
    as_row,
    storable,
    storable_tokens,
)
from polyseme.data.outputs.record import RECORD_KEY, VectorRecord, parse_record
from polyseme.files import atomic_output
from polyseme.files.hdf5 import Hdf5Output
from polyseme.files.page_cache import release_cached_pages

_STRING = string_dtype()
# Left alone, the cache of metadata may grow to 32 MB, and it takes twenty times its size in memory.
_METADATA_CACHE_BYTES = 1 << 20
_FLUSH_BYTES = 32 << 20


def write(path: Path, sentences: Iterable[EmbeddedSentence], record: GetRecord) -> None:
    # The layout of HDF5 1.8 stays fast with millions of names, and allows large attributes.
    with atomic_output(path) as draft, Hdf5Output(draft, libver=("v108", "v108")) as output:
        with output.writing() as file:
            writer = _DatasetWriter(file)
        name_of = ArrayNamer(writer.exists, ids_are_in="the attribute `id`")
        n_unflushed = 0
        for number, (sentence, vectors) in enumerate(sentences):
            with output.writing():
                writer.add(name_of(sentence, number), vectors, _attributes(sentence, number))
            if (n_unflushed := n_unflushed + vectors.nbytes) >= _FLUSH_BYTES:
                # Metadata lies between the datasets. Written later, it would need their pages back.
                with output.writing() as file:
                    file.flush()
                release_cached_pages(draft)
                n_unflushed = 0
        with output.writing() as file:
            file.attrs[RECORD_KEY] = record().to_json()


def _attributes(sentence: TokenizedSentence, number: int) -> dict[bytes, NDArray[Any]]:
    attributes: dict[bytes, NDArray[Any]] = {
        b"tokens": np.array(storable_tokens(sentence), dtype=_STRING),
        b"line": np.array(sentence.line, dtype=np.int64),
    }
    if sentence.offsets is not None:
        offsets = np.fromiter(chain.from_iterable(sentence.offsets), dtype=np.int64)
        attributes[b"offsets"] = offsets.reshape(-1, 2)
    if sentence.id is not None:
        attributes[b"id"] = np.array(storable(sentence.id), dtype=_STRING)
    if sentence.named_by_id:  # lines start again in each file of a folder
        attributes[b"number"] = np.array(number, dtype=np.int64)
    return attributes


class _DatasetWriter:
    def __init__(self, file: File) -> None:
        cache = file.id.get_mdc_config()
        cache.set_initial_size = True
        cache.initial_size = cache.min_size = cache.max_size = _METADATA_CACHE_BYTES
        file.id.set_mdc_config(cache)
        self._group = file["/"].id
        self._creation = h5p.create(h5p.DATASET_CREATE)
        self._creation.set_obj_track_times(False)  # so that the same input gives the same bytes
        self._link = h5p.create(h5p.LINK_CREATE)
        self._link.set_char_encoding(h5t.CSET_UTF8)
        # For each kind of array, its type in the file and its type in memory.
        self._types = {
            dtype.kind: (h5t.py_create(dtype, logical=True), h5t.py_create(dtype))
            for dtype in (np.dtype(np.float32), np.dtype(np.int64), _STRING)
        }
        self._space = lru_cache(maxsize=1024)(h5s.create_simple)

    def exists(self, name: str) -> bool:
        return bool(self._group.links.exists(name.encode()))

    def add(self, name: str, values: NDArray[Any], attributes: dict[bytes, NDArray[Any]]) -> None:
        stored, held = self._types[values.dtype.kind]
        space = self._space(values.shape)
        dataset = h5d.create(self._group, name.encode(), stored, space, self._creation, self._link)
        dataset.write(h5s.ALL, h5s.ALL, values, held)
        for key, value in attributes.items():
            stored, held = self._types[value.dtype.kind]
            h5a.create(dataset, key, stored, self._space(value.shape)).write(value, held)


def read(path: Path) -> Iterator[SentenceVectors]:
    with path.open("rb") as stream, File(stream) as file:

        def place(name: str) -> tuple[int, int, str]:
            return file[name].attrs.get("number", 0), len(name), name

        # HDF5 lists names by their spelling. Only where there are ids may they not be numbers.
        ends = ("0", str(len(file) - 1))
        is_numbered = all(name in file and "id" not in file[name].attrs for name in ends)
        for name in map(str, range(len(file))) if is_numbered else sorted(file, key=place):
            attributes = dict((dataset := file[name]).attrs)
            yield as_row(attributes.get("id", name), dataset[()], attributes)


def read_record(path: Path) -> VectorRecord | None:
    with path.open("rb") as stream, File(stream) as file:
        return parse_record(file.attrs.get(RECORD_KEY), path)


def has_layout(path: Path) -> bool:
    with path.open("rb") as stream, File(stream) as file:
        return all({"tokens", "line"} <= set(file[name].attrs) for name in islice(file, 1))
