"""What a user's mistake raises. Each message says where, what was found and what to do."""


class PolysemeError(Exception):
    """The base of every error that a user can cause and fix."""

    def __str__(self) -> str:
        """A message may quote a huge value. Its start says where, and its end what to do."""
        text = super().__str__()
        return text if len(text) < 2000 else f"{text[:600]} [...] {text[-300:]}"


class UsageError(PolysemeError, ValueError):
    """An argument or option is wrong."""


class MissingExtraError(UsageError, ImportError):
    """An optional dependency isn't installed."""


class DataError(PolysemeError):
    """An input file can't be read."""


class ModelError(PolysemeError):
    """A model can't be found, downloaded or read."""


class NewerFormatError(ModelError):
    """A stored file is whole, but a later polyseme wrote it."""


class OutputError(PolysemeError):
    """An output can't be written."""


class TrainingError(PolysemeError):
    """Training has diverged."""


class ClusterError(PolysemeError):
    """A Dask scheduler or its workers can't be used."""


class PolysemeWarning(UserWarning):
    """The work goes on, but perhaps not as the user expects."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after a checkpoint was saved. The message says how to go on."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
