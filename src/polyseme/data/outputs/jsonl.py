"""JSON Lines: an object for each sentence. The last one also has the record."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

import numpy as np
import orjson
from numpy.typing import NDArray

from polyseme.data.jsonl import parse, read_values
from polyseme.data.outputs.embedded import EmbeddedSentence, GetRecord, SentenceVectors, as_row
from polyseme.data.outputs.record import RECORD_KEY, VectorRecord, parse_record
from polyseme.files import TextFile, atomic_output
from polyseme.files.limits import LONGEST_TEXT

_MOST_VALUES_AT_ONCE = 1 << 20


def write(path: Path, sentences: Iterable[EmbeddedSentence], record: GetRecord) -> None:
    with atomic_output(path) as draft, draft.open("wb") as file:
        write_lines(file, sentences, record)


def write_lines(file: IO[bytes], sentences: Iterable[EmbeddedSentence], record: GetRecord) -> None:
    line_end = b""  # held back, because only the next sentence shows that a line isn't the last
    try:
        for sentence, vectors in sentences:
            fields = {key: getattr(sentence, key) for key in ("id", "line", "tokens", "offsets")}
            known = {key: value for key, value in fields.items() if value is not None}
            # A lone surrogate, which UTF-8 can't hold, comes out as JSON's own escape for it.
            head = json.dumps(known, ensure_ascii=False, separators=(",", ":"))[:-1]
            file.write(line_end + head.encode("utf-8", "backslashreplace") + b',"vectors":')
            _write_array(file, vectors)
            line_end = b"}\n"
        if line_end:
            file.write(f',"{RECORD_KEY}":{record().to_json()}'.encode())
    finally:
        file.write(line_end)


def _write_array(file: IO[bytes], values: NDArray[np.float32]) -> None:
    """orjson writes the fewest digits that give the same float32 back."""
    if values.size <= _MOST_VALUES_AT_ONCE:
        file.write(orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY))
        return
    for index, part in enumerate(values):
        file.write(b"," if index else b"[")
        _write_array(file, part)
    file.write(b"]")


def read(path: Path) -> Iterator[SentenceVectors]:
    with closing(TextFile(path).__iter__()) as lines:
        for number, (_, fields) in enumerate(read_values(lines, str(path))):
            vectors = fields["vectors"]
            yield as_row(fields.get("id", number), vectors, fields)


def read_record(path: Path) -> VectorRecord | None:
    """It is on the last line that was written, which may have been moved since."""
    with closing(TextFile(path).__iter__()) as lines:
        line = next((line for line in lines if f'"{RECORD_KEY}":' in line), None)
    return parse_record(parse(line, str(path)).get(RECORD_KEY), path) if line else None


def has_layout(path: Path) -> bool:
    with path.open("rb") as file:
        return {"line", "tokens", "vectors"} <= set(json.loads(file.readline(LONGEST_TEXT)))
