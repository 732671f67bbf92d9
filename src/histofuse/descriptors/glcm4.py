"""Co-occurrence statistics in four directions."""

from histofuse.arrays import Image, Vector
from histofuse.descriptors.cooccurrence import OFFSETS, cooccurrence_statistics, statistic_names

NAMES = statistic_names(OFFSETS)


def glcm4(image: Image, *, convention: str = "standard") -> Vector:
    """88 values for each channel of an 8-bit (rows, columns[, 3]) image: 22 at each (row, column) offset."""
    return cooccurrence_statistics(image, OFFSETS, convention).ravel()
