"""Studying a corpus with a biLM: senses and their change, similar texts, and probes of layers."""

import lazy_loader

# The names in __init__.pyi are imported on first use: `embed --targets` needs no scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
