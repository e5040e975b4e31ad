"""Training a biLM, from nothing, from another model or from teachers."""

from polyseme.errors.extras import import_extra

import_extra("torch", extra="torch", purpose="Training")

from polyseme.pretrain.run import pretrain  # noqa: E402

__all__ = ["pretrain"]
