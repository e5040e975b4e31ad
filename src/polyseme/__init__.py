"""Contextual word vectors from any ELMo checkpoint (Peters et al. 2018)."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi are imported on first use, so that nothing waits for NumPy or PyTorch.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
_PACKAGES = ("analysis", "classify", "nn", "pipelines", "pretrain", "tasks")
__all__ = [name for name in _names if name not in _PACKAGES]  # some of those need an extra


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
