"""Training a biLM, from nothing or from another model."""

from polyseme.errors import import_extra

import_extra("torch", extra="torch", purpose="Training")

from polyseme.pretrain.run import pretrain  # noqa: E402

__all__ = ["pretrain"]
