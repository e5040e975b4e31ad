"""The check that every command makes on its outputs before it starts work."""

import errno
import os
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from polyseme.errors import OutputError, PolysemeError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files.atomic import StrPath, real_target, reporting_write_errors
from polyseme.files.damage import reporting_damage
from polyseme.files.stored import StoredFile

# Other programs would open a file with one of these suffixes, and expect their own format.
_WELL_KNOWN_SUFFIXES = """
    .csv .tsv .tab .txt .md .json .jsonl .ndjson .xml .yaml .yml .toml .html .htm .pdf .png .jpg
    .svg .xlsx .xlsm .xlsb .xls .ods .doc .docx .parquet .pq .arrow .feather .db .sqlite .conll
    .conllu .fasta .fa .h5 .hdf5 .npy .npz .pkl .pickle .joblib .pt .pth .th .onnx .py .ipynb
    .zip .tar .tgz .gz .xz .bz2 .zst
"""
_REPORT_MARKS = (
    b'<meta name="generator" content="polyseme">',
    b"body { font: 16px/1.5 system-ui, sans-serif; color: #1f2430;",  # pages of the first release
)


@dataclass(frozen=True)
class OutputKind:
    """What a command writes.

    Args:
        name: for messages, such as "a report".
        suffixes: those that the file may have.
        recognises: whether an existing file is an earlier output of this kind. A user's own file
            in the same format is not. An error in reading the file counts as no.
        allows_other_suffixes: also allow any suffix that isn't a well-known format's.
    """

    name: str
    suffixes: Collection[str]
    recognises: Callable[[Path], bool]
    allows_other_suffixes: bool = False


def stored_output(kind: str) -> OutputKind:
    """A file that `write_stored` writes with this `kind`."""

    def recognises(path: Path) -> bool:
        with StoredFile(path, kind=kind, newest_version=1 << 30):
            return True

    return OutputKind(f"a {kind}", (".safetensors",), recognises, allows_other_suffixes=True)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 14)
    return start.startswith(b"<!doctype html>") and any(mark in start for mark in _REPORT_MARKS)


REPORT = OutputKind("a report", (".html", ".htm"), _is_report)


def guard_outputs(
    *outputs: tuple[StrPath | None, OutputKind],
    inputs: Iterable[StrPath | None] = (),
    overwrite: bool = False,
) -> None:
    """Refuse any output that can't be written, or that would destroy something.

    Args:
        outputs: each path, or None if it isn't wanted, with what will be written there.
        inputs: files that the command reads. They are never replaced.
        overwrite: allow replacing a file that isn't an earlier output of the same kind.
    """
    taken = [(path, "an input") for path in inputs if path]
    for path, kind in outputs:
        if path is None:
            continue
        if str(path) == "-":
            raise UsageError("This output can't go to stdout. Give a file name in place of -.")
        for other, role in taken:
            if _is_same_file(path, other):
                raise UsageError(f"Writing {path} would replace {role}. Choose another name.")
        taken.append((path, "another output"))
        with reporting_write_errors(path):
            target = real_target(path)
            _check_suffix(path, kind)
            _try_folder(target.parent)
            if not overwrite and target.exists() and not _is_replaceable(target, kind):
                raise OutputError(
                    f"{path} already exists, and is not {kind.name} that polyseme wrote. "
                    f"Choose another name, or replace it with {argument('overwrite', True)}."
                )


def _is_same_file(path: StrPath, other: StrPath) -> bool:
    try:
        return os.path.samefile(path, other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _check_suffix(path: StrPath, kind: OutputKind) -> None:
    suffix = Path(path).suffix.lower()
    is_free = kind.allows_other_suffixes and suffix not in _WELL_KNOWN_SUFFIXES.split()
    if not (is_free or suffix in kind.suffixes):
        advised = " or ".join(filter(None, kind.suffixes))
        raise UsageError(f"Can't write {kind.name} as {path}. End the name in {advised}.")


def _try_folder(folder: Path) -> None:
    """Write in the nearest folder that exists, since permissions don't tell everything."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise OSError(errno.ENOTDIR, f"{nearest.name} is a file, not a folder")
    tempfile.TemporaryFile(dir=nearest).close()


def _is_replaceable(path: Path, kind: OutputKind) -> bool:
    with suppress(PolysemeError), reporting_damage(path, kind.name):
        return not path.stat().st_size or kind.recognises(path)
    return False
