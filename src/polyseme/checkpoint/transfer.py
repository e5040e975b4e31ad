"""Downloading one file."""

import logging
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from polyseme.errors import ModelError
from polyseme.files.damage import reporting_as
from polyseme.progress import OnProgress, Progress

_TIMEOUT_SECONDS = 30


class NotFoundError(ModelError):
    """The server answered that it has no such file."""


def download_file(
    url: str,
    path: Path,
    progress: OnProgress,
    *,
    checksum: str | None = None,
    parse: Callable[[Path], object] = lambda path: None,
) -> None:
    """The file appears only if it has the checksum, and `parse` raises no ModelError on it."""
    import pooch

    def downloader(url: str, draft: str, _: object) -> None:
        _get(url, draft, progress)
        with reporting_as(draft, url):
            parse(Path(draft))

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.WARNING)  # it would print the address, with any password
    try:
        pooch.retrieve(url, checksum, fname=path.name, path=path.parent, downloader=downloader)
    except ValueError as error:
        raise ModelError(f"{url}: the file fails its checksum ({checksum})") from error
    finally:
        logger.setLevel(level)


def _get(url: str, path: str, progress: OnProgress) -> None:
    import pooch
    import requests

    bar = _ProgressBar(f"Downloading {PurePosixPath(urlsplit(url).path).name}", progress)
    downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 18, timeout=_TIMEOUT_SECONDS)
    try:
        downloader(url, path, None)
    except requests.exceptions.ChunkedEncodingError as error:
        raise ModelError(f"{url}: the connection broke part of the way through") from error
    except requests.RequestException as error:
        if (response := error.response) is None:
            raise ModelError(f"{url}: no connection ({type(error).__name__})") from error
        status = response.status_code
        kind = NotFoundError if status in (403, 404, 410) else ModelError  # S3 says 403
        raise kind(f"{url}: the server answered {status} {response.reason}") from error
    except ValueError as error:  # a host's name or a Content-Length that can't be parsed
        raise ModelError(f"{url}: the address or its answer is invalid ({error})") from error
    with open(path, "rb") as file:
        if file.read(64).lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise NotFoundError(f"{url}: the server sent a web page in place of the file")


class _ProgressBar:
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
