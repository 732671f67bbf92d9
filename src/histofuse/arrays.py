"""The kinds of array that pass between the layers, and NumPy numbers that must not."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Image: TypeAlias = NDArray[np.uint8]  # (rows, columns, 3), RGB
Channel: TypeAlias = NDArray[np.uint8]  # (rows, columns)
Vector: TypeAlias = NDArray[Any]
Matrix: TypeAlias = NDArray[Any]  # one row an image
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

ROWS_AT_A_TIME = 2048  # of a matrix that may be larger than memory


def python_value(value: Any) -> Any:
    """A NumPy number becomes Python's own, which can be saved. Anything else is left as it is."""
    return value.item() if isinstance(value, np.generic) else value
