"""From a user's file to lines of text, however it was compressed and encoded."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Generator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import chardet

from polyseme.errors import DataError, UsageError, warn
from polyseme.files.atomic import StrPath

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ": lzma.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
}
_COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")
_SAMPLE_BYTES = 4 << 20
_ASCII = bytes(range(128))
# Given every encoding, chardet mistakes one Latin code page for another, and with only a handful
# of bytes outside ASCII to go on, one script for another.
_USUAL_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030"),
)
_OTHER_SCRIPTS = (
    *("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256"),
    *("cp932", "euc_jis_2004", "cp949", "big5hkscs"),
)
_HANDFUL = 200


def format_suffix(path: StrPath) -> str:
    """The suffix that tells a file's format: `.csv` for `Reviews.CSV.gz`."""
    name = Path(Path(path).name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSED_SUFFIXES else name).suffix


class TextFile:
    """The lines of a file, or of stdin if `path` is `-`. Every kind of line end becomes `\\n`.

    With `verbatim`, NUL is a character like any other, and so is U+FEFF after the first line.
    """

    def __init__(
        self, path: StrPath, *, encoding: str | None = None, verbatim: bool = False
    ) -> None:
        self._verbatim = verbatim
        self._path = None if os.fspath(path) == "-" else Path(path)
        self._encoding = encoding
        self._sample: _Replay | None = None
        self._disk: tuple[IO[bytes], int] | None = None  # the open file and its size
        self.name = "stdin" if self._path is None else str(path)

    def __iter__(self) -> Generator[str]:
        n_lines = 0
        try:
            with ExitStack() as stack:
                text = self._open(stack)
                for line in text:
                    if "\0" in line and not self._verbatim:
                        raise self._binary()
                    n_lines += 1
                    # Joined files have a BOM further down.
                    yield line if self._verbatim and n_lines > 1 else line.removeprefix("\ufeff")
        except UnicodeError as error:
            # Text is decoded a block at a time, so count the block's lines up to the fault.
            if isinstance(error, UnicodeDecodeError):
                n_lines += error.object[: error.start].count(b"\n")
            raise DataError(
                f"{self.name}:{n_lines + 1}: this line isn't {text.encoding} text. "
                "Name the file's encoding with --encoding, or save it as UTF-8."
            ) from error
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise DataError(f"Can't read {self.name}: {reason}.") from error

    def fraction_read(self) -> float | None:
        """How far the lines have got through the file; None for a pipe."""
        if self._disk is None or self._sample is None:
            return None
        file, size = self._disk
        return 1.0 if file.closed else file.tell() / size * self._sample.fraction_replayed()

    def _open(self, stack: ExitStack) -> io.TextIOWrapper:
        stream: Any
        if self._path is None:
            stream = sys.stdin.buffer
        else:
            stream = stack.enter_context(self._path.open("rb"))
            if stream.seekable() and (size := self._path.stat().st_size):
                self._disk = stream, size
        start = stream.peek(8)
        for magic, decompress in _DECOMPRESSORS.items():
            if re.match(magic, start):
                stream = stack.enter_context(decompress(stream))
        sample = stream.read(_SAMPLE_BYTES)
        self._sample = _Replay(sample, stream)
        encoding = self._encoding or self._detect(sample)
        try:
            return io.TextIOWrapper(io.BufferedReader(self._sample), encoding=encoding)
        except LookupError:
            raise UsageError(f"There is no text encoding called {encoding!r}.") from None

    def _detect(self, sample: bytes) -> str:
        has_handful = len(sample.translate(None, _ASCII)) < _HANDFUL
        encoding = chardet.detect(
            sample,
            max_bytes=_SAMPLE_BYTES,
            include_encodings=_USUAL_ENCODINGS + (() if has_handful else _OTHER_SCRIPTS),
            prefer_superset=True,
            compat_names=False,
        )["encoding"]
        if encoding is None:
            raise self._binary()
        if encoding.startswith("utf-8") or (not encoding.startswith("utf") and _is_utf8(sample)):
            return "utf-8"
        warn(f"Reading {self.name} as {encoding}. If that is wrong, use --encoding.")
        return encoding

    def _binary(self) -> DataError:
        return DataError(
            f"{self.name} looks like a binary file, not text. Give text, plain or compressed "
            "with gzip, xz or bzip2. If it is text, name its encoding with --encoding."
        )


def _is_utf8(sample: bytes) -> bool:
    """True of ASCII, and of UTF-8 with a few bad bytes.

    chardet names a code page for both. That would garble all the good text that follows, where
    UTF-8 gives an error at the bad line.
    """
    n_bad = len(sample) - len(sample.decode("utf-8", "ignore").encode())
    return 10 * n_bad <= len(sample.translate(None, _ASCII))


class _Replay(io.RawIOBase):
    """A stream with the sample that was read from it put back, since a pipe can't rewind."""

    def __init__(self, sample: bytes, rest: IO[bytes]) -> None:
        self._sample = io.BytesIO(sample)
        self._size = len(sample)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._sample.read(len(buffer))
        if not data and self._size == _SAMPLE_BYTES:
            data = self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def fraction_replayed(self) -> float:
        return self._sample.tell() / max(self._size, 1)
