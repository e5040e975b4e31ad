"""The errors for binary files that can't be read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from polyseme.errors import ModelError, PolysemeError


@contextmanager
def reporting_damage(
    path: object,
    expected: str,
    *,
    kind: type[PolysemeError] = ModelError,
    fix: str = "Copy or download it again.",
    failure: str | None = None,
) -> Iterator[None]:
    """Turn whatever a parser raises into a message. A damaged file can make it raise anything.

    Args:
        expected: what the file should be, such as "an HDF5 file".
        kind: the error to raise.
        failure: how to begin the message if the system refuses, in place of "Can't read PATH".
    """
    try:
        yield
    except (PolysemeError, MemoryError, Warning):
        raise
    except BlockingIOError as error:
        raise kind(f"Can't read {path} while another program is writing it.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # h5py's own strerror is a paragraph
            failure = failure or f"Can't read {error.filename or path}"
            raise kind(f"{failure}: {os.strerror(error.errno)}.") from error
        raise kind(
            f"{path} is truncated or damaged, or is not {expected} ({error!s:.200}). {fix}"
        ) from error


@contextmanager
def reporting_as(temporary: object, name: object) -> Iterator[None]:
    """Make errors name the archive or address that a temporary file or folder came from."""
    try:
        yield
    except ModelError as error:
        error.args = (str(error).replace(str(temporary), str(name)),)
        raise
