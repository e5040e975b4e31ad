"""What an output of `embed` says about itself: how it was made, and from which texts."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from polyseme.errors import DataError
from polyseme.files.limits import load_json
from polyseme.files.stored import check_version

RECORD_KEY = "polyseme"  # in the formats that keep the record under a name

_KIND = "vectors"
_FORMAT_VERSION = 1


class TextHashes:
    """Two hashes of a column of texts: one depends on their order, and one doesn't."""

    def __init__(self) -> None:
        self.n_rows, self._chain, self._sum = 0, hashlib.sha256(), 0

    def add(self, texts: Iterable[str]) -> None:
        """Case and spaces are ignored, because saving a table again may change them."""
        for text in texts:
            plain = "".join(unicodedata.normalize("NFC", text).lower().split())
            digest = hashlib.sha256(plain.encode(errors="surrogatepass")).digest()
            self._chain.update(digest)
            self._sum += int.from_bytes(digest[:8])
            self.n_rows += 1

    @property
    def in_order(self) -> str:
        return self._chain.hexdigest()[:16]

    @property
    def in_any_order(self) -> str:
        return f"{self._sum % 2**64:016x}"


@dataclass(frozen=True, kw_only=True)
class VectorRecord:
    settings: dict[str, Any]  # model, fingerprint, layers, pool, tokenizer and warm_up
    text_columns: list[str]  # the names that the texts' column may have, if it was in a table
    n_rows: int
    texts_in_order: str
    texts_in_any_order: str

    def __post_init__(self) -> None:
        if list(map(type, vars(self).values())) != [dict, list, int, str, str]:
            raise TypeError("the record has a field of the wrong type")

    def to_json(self) -> str:
        return json.dumps({"kind": _KIND, "format_version": _FORMAT_VERSION, **asdict(self)})


def parse_record(found: object, where: object) -> VectorRecord | None:
    """From JSON, parsed or not. Anything that isn't a record gives None."""
    if isinstance(found, bytes):
        found = found.decode(errors="replace")
    if isinstance(found, str) and found.startswith(f'{{"kind": "{_KIND}"'):
        found = load_json(found, where)
    if not isinstance(found, dict) or found.pop("kind", None) != _KIND:
        return None
    check_version(where, found.pop("format_version"), _FORMAT_VERSION, DataError)
    return VectorRecord(**found)
