"""Fetching models into the cache.

Each model has a folder there, which is filled under another name and renamed when it is complete
and checked. So a folder that exists can be used as it is, with no network and no hashing.
"""

import glob
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from polyseme.checkpoint.archives import unpack
from polyseme.checkpoint.catalogue import Entry, Mirror, SoftmaxMirror
from polyseme.checkpoint.datasets import is_intact, reads_words
from polyseme.checkpoint.layout import (
    ARCHIVE_SUFFIXES,
    HDF5_SUFFIXES,
    TRAINING_FILE,
    companion_name,
    file_kind,
    find_companion,
    find_weights,
)
from polyseme.errors import ModelError
from polyseme.files.scratch import scratch_folder
from polyseme.progress import OnProgress, Progress

_Fill = Callable[[Path], object]

_TIMEOUT_SECONDS = 30
_LOCAL_COPY = (
    "To use a local copy, give its archive as the model, or a folder with its files: "
    "the weights (.hdf5) and options.json, say."
)
_WEIGHTS = (".safetensors", *HDF5_SUFFIXES)
_OTHER_FORMATS = (
    *("*encoder.pkl", "*token_embedder.pkl", "*.dic", "*.json"),  # ELMoForManyLangs
    *("*.index", "*.data-?????-of-?????", "*checkpoint"),  # TensorFlow
    *("*weights.th", "*options_file"),  # AllenNLP
)


class _NotFoundError(ModelError):
    """The server answered that it has no such file."""


def cache_folder() -> Path:
    if folder := os.environ.get("POLYSEME_CACHE"):
        return Path(folder).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("polyseme")


def checksum_matches(path: Path, checksum: str) -> bool:
    algorithm, _, expected = checksum.partition(":")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest() == expected


def fetch_entry(entry: Entry, progress: OnProgress) -> Path:
    """The folder of a catalogue model, from the first mirror that has it intact."""

    def fill(mirror: Mirror, folder: Path) -> None:
        if mirror.options_url:
            _download(mirror.options_url, folder / "options.json", progress)
        weights = _download_model(mirror.url, folder, progress)
        options = find_companion(weights, "options", ".json")
        for path, checksum in (weights, entry.weights_checksum), (options, entry.options_checksum):
            if path and checksum and not checksum_matches(path, checksum):
                raise ModelError(f"{mirror.url}: {path.name} fails its checksum ({checksum})")

    ways = [partial(fill, mirror) for mirror in entry.mirrors]
    return _cached(entry.weights_of or entry.name, ways)


def fetch_softmax(entry: Entry, progress: OnProgress) -> Path:
    """An entry's softmax file, with its vocabulary beside it."""
    name = "softmax_weights.hdf5"

    def fill(mirror: SoftmaxMirror, folder: Path) -> None:
        _download(mirror.vocabulary_url, folder / "vocab.txt", progress)
        _download(mirror.url, folder / name, progress)
        if not is_intact(folder / name):
            raise ModelError(f"{mirror.url}: the softmax is truncated or damaged")

    return _cached(entry.name, [partial(fill, mirror) for mirror in entry.softmax]) / name


def fetch_model(url: str, progress: OnProgress) -> Path:
    """The folder of the weights or archive at an address, with the files that lie beside it."""

    def fill(folder: Path) -> None:
        weights = _download_model(url, folder, progress)
        if list(folder.iterdir()) != [folder / "weights.hdf5"]:
            return
        # Bare weights: look for their options, and for the vocabulary if they read whole words.
        wanted = [("options", ".json"), *([("vocab", ".txt")] if reads_words(weights) else [])]
        parts = urlsplit(url)
        path = PurePosixPath(parts.path)
        for role, suffix in wanted:
            for name in dict.fromkeys((companion_name(path, role, suffix), role + suffix)):
                with suppress(_NotFoundError):
                    beside = parts._replace(path=str(path.with_name(name))).geturl()
                    _download(beside, folder / (role + suffix), progress)
                    break

    return _cached(_folder_name(url), [fill])


def fetch_options(url: str, progress: OnProgress) -> Path:
    name = "options.json"
    return _cached(_folder_name(url), [lambda to: _download(url, to / name, progress)]) / name


def cached_copies(address: str) -> list[Path]:
    """Earlier downloads that may be from this address, whatever password or query they had."""
    with suppress(ModelError):
        if address.startswith("hf:"):
            return [fetch_from_hub(address, offline=True)]
        stem = _folder_name(address).rpartition("-")[0]
        folders = sorted(cache_folder().glob(f"{stem}-{'?' * 16}"))
        contents = (list(folder.iterdir()) for folder in folders)
        return [files[0] if len(files) == 1 else files[0].parent for files in contents if files]
    return []


def fetch_from_hub(name: str, *, offline: bool = False) -> Path:
    """The folder or file named by `hf:owner/name`, `hf:owner/name@revision` or `hf:o/n/path`."""
    if not (match := re.fullmatch(r"hf:([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.*))?", name)):
        raise ModelError(f"{name} should have the form hf:owner/name.")
    repository, revision, inner = match[1], match[2], (match[3] or "").strip("/")
    from huggingface_hub import snapshot_download

    # The patterns are fnmatch's, so [ is special, and * also matches the folders below.
    is_file = inner.lower().endswith((*_WEIGHTS, *ARCHIVE_SUFFIXES, ".th"))
    folder = inner.rpartition("/")[0] if is_file else inner
    prefix = f"{glob.escape(folder)}/" if folder else ""
    models = [glob.escape(inner)] if is_file else [f"{prefix}*{suffix}" for suffix in _WEIGHTS]
    beside = [f"{prefix}*{pattern}" for pattern in ("options*.json", "vocab*.txt*", "module.pb")]
    if inner.endswith(".th"):
        beside += [f"{prefix}config.json", f"{prefix}*options_file"]
    unwanted = [TRAINING_FILE, f"*/{TRAINING_FILE}"]
    fetch = partial(
        snapshot_download,
        repository,
        revision=revision,
        ignore_patterns=unwanted,
        local_files_only=offline,
    )
    try:
        snapshot = fetch(allow_patterns=models + beside)
        # Only now, as a training checkpoint is far larger than the weights dumped from it.
        suffixes = {path.suffix.lower() for path in Path(snapshot, folder).rglob("*")}
        if not is_file and suffixes.isdisjoint(_WEIGHTS):
            fetch(allow_patterns=[prefix + pattern for pattern in _OTHER_FORMATS])
    except Exception as error:  # its own errors, and those of whichever HTTP library it uses
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"Can't download {name}: {reason}\n{_LOCAL_COPY}") from error
    if not Path(snapshot, inner).exists():  # patterns that match nothing are no error to the Hub
        raise ModelError(
            f"{name} holds no model. If that is in an archive, name it: hf:{repository}/model.zip."
        )
    return Path(snapshot, inner)


def _folder_name(url: str) -> str:
    try:
        name = re.sub(r"[^\w.-]", "_", unquote(PurePosixPath(urlsplit(url).path).name))[:60]
    except ValueError as error:
        raise ModelError(f"{url} is not a valid address ({error}).") from error
    return f"{name}-{hashlib.sha256(url.encode()).hexdigest()[:16]}"


def _cached(name: str, ways: Iterable[_Fill]) -> Path:
    """A folder of the cache. If it is missing, the ways to fill it are tried in turn."""
    folder = cache_folder() / name
    failures = ""
    for fill in ways:
        try:
            if not folder.is_dir():
                _create(folder, fill)
            return folder
        except ModelError as error:
            failures += f"\n  {error}"
    raise ModelError(f"Can't download the model.{failures}\n{_LOCAL_COPY}")


def _create(folder: Path, fill: _Fill) -> None:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as scratch:
            draft = Path(scratch, folder.name)
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # else another process got there first
            raise ModelError(
                f"Can't write to the cache, {folder.parent}: {error.strerror or error}. "
                "Set POLYSEME_CACHE to another folder."
            ) from error


def _download_model(url: str, folder: Path, progress: OnProgress) -> Path:
    """Download weights or an archive into the folder, and return the weights."""
    file = folder.with_name("download")
    _download(url, file, progress)
    kind = file_kind(file)
    if kind in ("zip", "tar"):
        unpack(file, folder, name=url)
    elif kind:
        file.rename(folder / f"weights.{kind}")
    else:
        raise ModelError(f"{url}: what it sent is neither a model nor an archive")
    weights = find_weights(folder, name=url)
    if file_kind(weights) == "hdf5" and not is_intact(weights):
        raise ModelError(f"{url}: the weights are truncated or damaged")
    return weights


def _download(url: str, path: Path, progress: OnProgress) -> None:
    import pooch
    import requests

    bar = _Bar(f"Downloading {PurePosixPath(urlsplit(url).path).name}", progress)
    downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 18, timeout=_TIMEOUT_SECONDS)
    draft = path.with_name(".download")
    try:
        downloader(url, str(draft), None)
    except requests.exceptions.ChunkedEncodingError as error:
        raise ModelError(f"{url}: the connection broke part of the way through") from error
    except requests.RequestException as error:
        if (response := error.response) is None:
            raise ModelError(f"{url}: no connection ({type(error).__name__})") from error
        status = response.status_code
        kind = _NotFoundError if status in (403, 404, 410) else ModelError  # S3 says 403
        raise kind(f"{url}: the server answered {status} {response.reason}") from error
    except ValueError as error:  # a host's name or a Content-Length that can't be parsed
        raise ModelError(f"{url}: the address or its answer is invalid ({error})") from error
    with draft.open("rb") as file:
        if file.read(64).lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise _NotFoundError(f"{url}: the server sent a web page in place of the file")
    draft.rename(path)


class _Bar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, task: str, progress: OnProgress) -> None:
        self._task, self._progress = task, progress
        self._done = 0
        self.total = 0

    def update(self, n_bytes: int) -> None:
        self._done += n_bytes
        done = min(self._done, self.total or self._done)
        self._progress(Progress(self._task, done, self.total or None, "bytes"))

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        """Nothing is held open."""
