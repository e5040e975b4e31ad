"""From a user's file to lines of text, however it was compressed and encoded."""

import io
import os
import re
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import chardet

from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files.atomic import StrPath
from polyseme.files.blocks import BlockStream, read_blocks
from polyseme.files.limits import LONGEST_TEXT, past_limit

_COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2", ".zst")
_SAMPLE_BYTES = 4 << 20
# Given every encoding, chardet mistakes one Latin code page for another.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)
_LINE_END = re.compile(r"\r\r\n|\r\n?")  # Python's csv module writes the first on Windows


def format_suffix(path: StrPath) -> str:
    """The suffix that tells a file's format: `.csv` for `Reviews.CSV.gz`."""
    name = Path(Path(path).name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSED_SUFFIXES else name).suffix


class TextFile:
    """The lines of a file, or of stdin if `path` is `-`. Every kind of line end becomes `\\n`."""

    def __init__(self, path: StrPath, *, encoding: str | None = None) -> None:
        self._path = None if os.fspath(path) == "-" else Path(path)
        self._encoding = encoding
        self._n_lines = 0  # that have been read
        self.fraction_read: Callable[[], float | None] = lambda: None  # stays so for a pipe
        self.name = "stdin" if self._path is None else str(path)

    def __iter__(self) -> Generator[str]:
        with self._opened(is_whole=False) as text:
            follows_return = False
            for line in text:
                if "\0" in line:
                    raise self._binary()
                if not (follows_return and line == "\r\n"):
                    self._n_lines += 1
                    plain = line.rstrip("\r\n") + "\n" if "\r" in line else line
                    yield plain.removeprefix("\ufeff")  # joined files have a BOM further down
                follows_return = line[-1] == "\r"

    @property
    def is_rereadable(self) -> bool:
        return self._path is not None and self._path.is_file()

    def read(self, *, allows_nul: bool = False) -> str:
        """All the lines as one string."""
        with self._opened(is_whole=True) as text:
            content = _LINE_END.sub("\\n", text.read().removeprefix("\ufeff"))
        if "\0" in content and not allows_nul:
            raise self._binary()
        return content

    @contextmanager
    def _opened(self, *, is_whole: bool) -> Iterator[io.TextIOWrapper]:
        self._n_lines = 0
        file: Any
        try:
            with self._path.open("rb") if self._path else nullcontext(sys.stdin.buffer) as file:
                yield (text := self._decode(file, is_whole))
        except UnicodeError as error:
            if b"\0" in getattr(error, "object", b"") and text.encoding == "utf-8":
                raise self._binary() from error
            # Text is decoded a block at a time, so count the block's lines up to the fault.
            if isinstance(error, UnicodeDecodeError):
                self._n_lines += error.object[: error.start].count(b"\n")
            raise DataError(
                f"{self.name}:{self._n_lines + 1}: this line isn't {text.encoding} text. "
                f"Name the file's encoding with {argument('encoding')}, or save it as UTF-8."
            ) from error
        except OSError as error:
            reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise DataError(f"Can't read {self.name}: {reason}.") from error

    def _within_limit(self, blocks: Iterable[bytes], is_whole: bool) -> Iterator[bytes]:
        n_bytes = 0  # since the last line end
        for block in blocks:
            end = -1 if is_whole else max(block.rfind(b"\n"), block.rfind(b"\r"))
            n_bytes = len(block) + (n_bytes if end < 0 else -end - 1)
            if n_bytes > LONGEST_TEXT:
                where = self.name if is_whole else f"{self.name}:{self._n_lines + 1}"
                what = "a file that is read whole" if is_whole else "one line"
                limit = f"{LONGEST_TEXT >> 20} MiB for {what}"
                raise past_limit(where, "the length", limit, "Divide it.")
            yield block

    def _decode(self, file: io.BufferedReader, is_whole: bool) -> io.TextIOWrapper:
        blocks, sample = self._within_limit(read_blocks(file, self.name), is_whole), bytearray()
        while len(sample) < _SAMPLE_BYTES and (block := next(blocks, None)):
            sample += block
        stream = BlockStream(chain([bytes(sample)], blocks))  # since a pipe can't rewind
        if self.is_rereadable and (size := os.fstat(file.fileno()).st_size * len(sample)):
            self.fraction_read = lambda: (
                1.0 if file.closed else file.tell() * min(stream.n_read, len(sample)) / size
            )
        encoding = self._encoding or _detect_encoding(bytes(sample[:_SAMPLE_BYTES]), self.name)
        try:
            return io.TextIOWrapper(io.BufferedReader(stream), encoding, newline="")
        except LookupError:
            raise UsageError(f"There is no text encoding called {encoding!r}.") from None

    def _binary(self) -> DataError:
        return DataError(
            f"{self.name} has a NUL character, as binary files do. Give text, plain or compressed "
            f"with gzip, xz, bzip2 or zstd. If it is text, remove the NULs (`tr -d '\\0'`), or "
            f"give its {argument('encoding')}."
        )


def _detect_encoding(sample: bytes, name: str) -> str:
    found = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
    if found in (None, "ascii", "utf-8", "utf-8-sig"):  # None for control codes, as of colours
        return "utf-8"
    warn(f"Reading {name} as {found}. If that is wrong, use {argument('encoding')}.")
    return str(found)
