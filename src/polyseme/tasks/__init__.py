"""Task models on a frozen biLM: train one, load it to predict and to score, and export it.

Each task has a folder. Its `task.py` reads, decodes and scores without PyTorch, and its
`network.py` holds the PyTorch module. A new task is listed in `catalogue.py` and in `module.py`.
"""

import lazy_loader

# The names in __init__.pyi are imported on first use, because training needs PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
