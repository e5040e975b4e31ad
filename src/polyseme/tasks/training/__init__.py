"""Training a task model."""

from polyseme.errors.extras import import_extra

import_extra("torch", extra="torch", purpose="Training a task model")
