"""The biLM as PyTorch modules, for task models and for training."""

from polyseme.errors.extras import import_extra

import_extra("torch", extra="torch", purpose="polyseme.nn")

from polyseme.nn.bilm import BiLM  # noqa: E402
from polyseme.nn.elmo import Elmo, ScalarMix  # noqa: E402

__all__ = ["BiLM", "Elmo", "ScalarMix"]
