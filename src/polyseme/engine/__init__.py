"""Inference on the CPU: native kernels, and NumPy twins that define them."""

from polyseme.engine.cpu import PRECISIONS, available_threads, choose_isa, instruction_sets
from polyseme.engine.engine import BackEnd, Engine
from polyseme.engine.softmax import Softmax

__all__ = [
    "PRECISIONS",
    "BackEnd",
    "Engine",
    "Softmax",
    "available_threads",
    "choose_isa",
    "instruction_sets",
]
