"""The energy of wavelet detail at each scale, by PyWavelets."""

import numpy as np
import pywt
from numpy.typing import NDArray

from histofuse.arrays import Image, Matrix, Vector
from histofuse.descriptors.inputs import check_image

_LEVELS = 5
_SMALL = 2**17  # up to this many values, channels go through together to save calls; above, apart to save memory
_WAVELET = pywt.Wavelet("coif5")
NAMES = tuple(f"level_{level + 1}.energy" for level in range(_LEVELS))


def wavelet(image: Image) -> Vector:
    """5 values for each channel of an 8-bit (rows, columns[, 3]) image, finest first.

    Each is the mean square of the coefficients in a level's three detail bands, with the edges mirrored.
    """
    check_image(image)
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    groups = [planes] if image.size <= _SMALL else planes[:, None]
    return np.concatenate([_detail_energies(group) for group in groups], axis=None)


def _detail_energies(planes: NDArray[np.uint8]) -> Matrix:
    # Single precision halves the memory. Detail ignores a constant, and without one a flat image gives exactly 0.
    smooth = np.subtract(planes, planes[:, :1, :1], dtype=np.float32, order="C")
    energies = np.empty((len(planes), _LEVELS))
    for level in range(_LEVELS):
        low, high = pywt.dwt(smooth, _WAVELET, axis=2)
        smooth, squares = pywt.dwt(low, _WAVELET, axis=1)
        squares *= squares
        del low
        for band in pywt.dwt(high, _WAVELET, axis=1):
            squares += band * band
        energies[:, level] = squares.sum(axis=(1, 2), dtype=np.float64) / (3 * squares[0].size)
    return energies
