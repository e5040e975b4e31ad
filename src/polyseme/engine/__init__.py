"""Inference on the CPU: native kernels, and NumPy twins that define them."""

from polyseme.engine.cpu import PRECISIONS, available_threads, choose_isa, instruction_sets
from polyseme.engine.engine import Engine

__all__ = ["PRECISIONS", "Engine", "available_threads", "choose_isa", "instruction_sets"]
