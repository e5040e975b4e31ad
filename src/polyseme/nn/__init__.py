"""The biLM as PyTorch modules, for task models and for training."""

from polyseme.errors import import_extra

import_extra("torch", extra="torch", purpose="polyseme.nn")

from polyseme.nn.bilm import BiLM, BiLMOutput, Inputs  # noqa: E402
from polyseme.nn.elmo import Elmo, ElmoOutput, ScalarMix  # noqa: E402

__all__ = ["BiLM", "BiLMOutput", "Elmo", "ElmoOutput", "Inputs", "ScalarMix"]
