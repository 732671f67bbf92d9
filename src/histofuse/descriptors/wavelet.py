"""The energy of wavelet detail at each scale, by PyWavelets."""

import numpy as np
import pywt

from histofuse.arrays import Channel, Image, Vector
from histofuse.descriptors.inputs import check_image

_LEVELS = 5
_WAVELET = pywt.Wavelet("coif5")
NAMES = tuple(f"level_{level + 1}.energy" for level in range(_LEVELS))


def wavelet(image: Image) -> Vector:
    """5 values for each channel of an 8-bit (rows, columns[, 3]) image, finest first.

    Each is the mean square of the coefficients in a level's three detail bands, with the edges mirrored.
    """
    check_image(image)
    return np.array([_detail_energies(channel) for channel in np.atleast_3d(image).transpose(2, 0, 1)]).ravel()


def _detail_energies(channel: Channel) -> list[float]:
    # Single precision halves the memory. Detail ignores a constant, and without one a flat image gives exactly 0.
    smooth = np.subtract(channel, channel[0, 0], dtype=np.float32)
    energies = []
    for _ in range(_LEVELS):
        low, high = pywt.dwt(smooth, _WAVELET, axis=1)
        del smooth
        details = [*pywt.dwt(high, _WAVELET, axis=0)]
        del high
        smooth, across_rows = pywt.dwt(low, _WAVELET, axis=0)
        total = sum(np.einsum("ij,ij", band, band, dtype=np.float64) for band in (*details, across_rows))
        energies.append(total / (3 * smooth.size))
    return energies
