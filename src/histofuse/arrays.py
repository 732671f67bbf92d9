"""Names for the kinds of array that pass between the layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Image: TypeAlias = NDArray[np.uint8]  # (rows, columns, 3), RGB
Channel: TypeAlias = NDArray[np.uint8]  # (rows, columns)
Vector: TypeAlias = NDArray[Any]
Matrix: TypeAlias = NDArray[Any]  # one row an image
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
