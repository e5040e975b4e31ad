"""The PyTorch modules that the tasks' networks share."""

from polyseme.errors.extras import import_extra

import_extra("torch", extra="torch", purpose="A task model")
