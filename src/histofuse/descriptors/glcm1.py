"""Co-occurrence statistics in one direction."""

from histofuse.arrays import Image, Vector
from histofuse.descriptors.cooccurrence import OFFSETS, cooccurrence_statistics, statistic_names

NAMES = statistic_names(OFFSETS[:1])


def glcm1(image: Image, *, convention: str = "standard") -> Vector:
    """22 values for each channel of an 8-bit (rows, columns[, 3]) image, from each pixel and the one to its right."""
    return cooccurrence_statistics(image, OFFSETS[:1], convention).ravel()
