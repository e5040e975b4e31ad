"""Every model format, read into one config and one weight container."""

from polyseme.checkpoint.catalogue import CATALOGUE
from polyseme.checkpoint.config import CnnConfig, Config, LstmConfig
from polyseme.checkpoint.container import DIRECTIONS, Checkpoint, Linear
from polyseme.checkpoint.conversion import convert
from polyseme.checkpoint.opening import open_checkpoint
from polyseme.checkpoint.state import State

__all__ = [
    "CATALOGUE",
    "DIRECTIONS",
    "Checkpoint",
    "CnnConfig",
    "Config",
    "Linear",
    "LstmConfig",
    "State",
    "convert",
    "open_checkpoint",
]
