"""The cache of downloaded models.

Each model has a folder there, which is filled under another name, and renamed once its files have
been parsed. So a folder that exists can be used with no network and no hashing.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from polyseme.checkpoint.archives import unpack
from polyseme.checkpoint.bilm_tf import read_vocabulary
from polyseme.checkpoint.catalogue import Entry, Mirror, SoftmaxMirror, checksum_matches
from polyseme.checkpoint.datasets import is_intact, open_datasets, reads_words
from polyseme.checkpoint.formats import open_local
from polyseme.checkpoint.hub import fetch_from_hub
from polyseme.checkpoint.layout import companion_name, file_kind, find_companion, find_weights
from polyseme.checkpoint.options import read_options
from polyseme.checkpoint.side_files import read_json
from polyseme.checkpoint.transfer import NotFoundError, download_file
from polyseme.errors import ModelError
from polyseme.errors.warnings import collected_warnings
from polyseme.files.damage import reporting_as
from polyseme.files.scratch import scratch_folder
from polyseme.progress import OnProgress

_Fill = Callable[[Path], object]

_WEIGHTS, _OPTIONS, _VOCABULARY = "weights.hdf5", "options.json", "vocab.txt"


def cache_folder() -> Path:
    if folder := os.environ.get("POLYSEME_CACHE"):
        return Path(folder).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("polyseme")


def fetch_entry(entry: Entry, options: Path | None, progress: OnProgress) -> Path:
    """The folder of a catalogue model, from the first mirror that has it intact."""

    def fill(mirror: Mirror, folder: Path) -> None:
        if url := mirror.options_url:
            download_file(url, folder / _OPTIONS, progress, checksum=entry.options_checksum)
            _download_model(mirror.url, folder, progress, entry.weights_checksum)
        else:  # an archive, and the checksums are of the files inside it
            weights = _download_model(mirror.url, folder, progress)
            files = weights, find_companion(weights, "options", ".json")
            checksums = entry.weights_checksum, entry.options_checksum
            for path, checksum in zip(files, checksums, strict=True):
                if path and checksum and not checksum_matches(path, checksum):
                    raise ModelError(f"{mirror.url}: {path.name} fails its checksum ({checksum})")
        _parse_model(folder, mirror.url, None if mirror.options_url else options)

    fills = [partial(fill, mirror) for mirror in entry.mirrors]
    return _cached(entry.weights_of or entry.name, fills)


def fetch_softmax(entry: Entry, progress: OnProgress) -> Path:
    """An entry's softmax file, with its vocabulary beside it."""
    name = "softmax_weights.hdf5"

    def fill(mirror: SoftmaxMirror, folder: Path) -> None:
        download_file(mirror.url, folder / name, progress, parse=_parse_hdf5)
        parse = partial(_parse_vocabulary, folder / name, "softmax/W")
        download_file(mirror.vocabulary_url, folder / _VOCABULARY, progress, parse=parse)

    return _cached(entry.name, [partial(fill, mirror) for mirror in entry.softmax]) / name


def fetch_model(url: str, options: Path | None, progress: OnProgress) -> Path:
    """The folder of the weights or archive at an address, with the files that lie beside it."""

    def fill(folder: Path) -> None:
        _download_model(url, folder, progress)
        if os.listdir(folder) != [_WEIGHTS]:
            _parse_model(folder, url, options)

    folder = _cached(_folder_name(url), [fill])
    # Bare weights stay cached when a file that they need is missing, and it is asked for again.
    if set(os.listdir(folder)) - {_OPTIONS, _VOCABULARY} == {_WEIGHTS}:
        if options is None:
            _download_beside(url, folder / _OPTIONS, progress, _parse_options)
        if reads_words(folder / _WEIGHTS):
            parse = partial(_parse_vocabulary, folder / _WEIGHTS, "embedding")
            _download_beside(url, folder / _VOCABULARY, progress, parse)
    return folder


def fetch_options(url: str, progress: OnProgress) -> Path:
    def fill(folder: Path) -> None:
        download_file(url, folder / _OPTIONS, progress, parse=_parse_options)

    return _cached(_folder_name(url), [fill]) / _OPTIONS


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


def _folder_name(url: str) -> str:
    try:
        name = re.sub(r"[^\w.-]", "_", unquote(PurePosixPath(urlsplit(url).path).name))[:60]
    except ValueError as error:
        raise ModelError(f"{url} is not a valid address ({error}).") from error
    return f"{name}-{hashlib.sha256(url.encode()).hexdigest()[:16]}"


def _cached(name: str, fills: Iterable[_Fill]) -> Path:
    """A folder of the cache. If it is missing, the ways to fill it are tried in turn."""
    folder = cache_folder() / name
    with suppress(OSError):
        if not (folder / _OPTIONS).stat().st_size:  # release 0.1 cached empty replies
            shutil.rmtree(folder)
    failures = ""
    for fill in fills:
        try:
            if not folder.is_dir():
                _create(folder, fill)
            return folder
        except ModelError as error:
            failures += f"\n  {error}"
    raise ModelError(
        f"Can't download the model.{failures}\nTo use a local copy, give its archive as the "
        "model, or a folder with its files, such as the weights (.hdf5) and options.json."
    )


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


def _download_model(
    url: str, folder: Path, progress: OnProgress, checksum: str | None = None
) -> Path:
    """Download weights or an archive into the folder, and return the weights."""

    def parse(path: Path) -> None:
        if (kind := file_kind(path)) is None:
            raise ModelError(f"{path}: what it sent is neither a model nor an archive")
        if kind == "hdf5":
            _parse_hdf5(path)

    download_file(
        url, file := folder.with_name("download"), progress, checksum=checksum, parse=parse
    )
    if (kind := file_kind(file)) in ("zip", "tar"):
        unpack(file, folder, name=url)
    else:
        file.rename(folder / f"weights.{kind}")
    return find_weights(folder, name=url)


def _download_beside(url: str, path: Path, progress: OnProgress, parse: _Fill) -> None:
    """Download a missing options file or vocabulary from beside the weights, if it is there."""
    parts = urlsplit(url)
    weights = PurePosixPath(parts.path)
    for name in dict.fromkeys((companion_name(weights, path.stem, path.suffix), path.name)):
        if not path.exists():
            beside = parts._replace(path=str(weights.with_name(name))).geturl()
            with suppress(NotFoundError):
                download_file(beside, path, progress, parse=parse)


def _parse_model(folder: Path, url: str, options: Path | None) -> None:
    with reporting_as(folder, url), collected_warnings(), open_local(folder, url, options) as model:
        for _ in model.tensors.values():  # reading a tensor checks it
            pass


def _parse_hdf5(path: Path) -> None:
    if not is_intact(path):
        raise ModelError(f"{path}: the file is truncated or damaged")


def _parse_options(path: Path) -> None:
    if "encoder" not in read_json(path, "a model's options"):  # as ELMoForManyLangs's have
        read_options(path, {})


def _parse_vocabulary(weights: Path, dataset: str, path: Path) -> None:
    with open_datasets(weights) as datasets:
        n_words = datasets.n_rows(dataset)
    if (n_found := len(read_vocabulary(path, n_words))) != n_words:
        raise ModelError(f"{path} has {n_found:,} words, and the model has {n_words:,}")
