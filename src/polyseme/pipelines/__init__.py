"""Jobs that go from file to file, and the pieces that join ELMo to scikit-learn."""

import lazy_loader

# The names in __init__.pyi are imported on first use: embedding needs no scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
