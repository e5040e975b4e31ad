"""AllenNLP's ELMo under its own names: the modules of 2.10, and the `ElmoEmbedder` of 0.9."""

import lazy_loader

from polyseme.errors.extras import import_extra

# The names in __init__.pyi are imported on first use, so that `ElmoEmbedder` needs no PyTorch.
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    try:
        return _import(name)
    except ModuleNotFoundError:
        import_extra("torch", extra="torch", purpose=name)  # says how to install it
        raise
