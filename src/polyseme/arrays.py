"""The type of every array of vectors or weights."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
