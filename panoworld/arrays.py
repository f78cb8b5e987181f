"""Names for the array types that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Pixels = NDArray[np.uint8]
"""RGB, (height, width, 3) or (frames, height, width, 3)."""
