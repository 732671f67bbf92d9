"""The 13 statistics of "Textural Features for Image Classification" (Haralick et al. 1973), in its order."""

from histofuse.arrays import Image, Vector
from histofuse.descriptors.cooccurrence import OFFSETS, STATISTICS, cooccurrence_statistics
from histofuse.descriptors.inputs import as_grey

NAMES = (
    "energy",
    "contrast",
    "correlation",
    "sum_of_squares",
    "inverse_difference_moment",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "information_correlation_1",
    "information_correlation_2",
)
_CHOSEN = [STATISTICS.index(name) for name in NAMES]


def haralick(image: Image, *, convention: str = "standard") -> Vector:
    """13 values of the grey form of an 8-bit (rows, columns[, 3]) image, each the mean over four directions."""
    by_direction = cooccurrence_statistics(as_grey(image), OFFSETS, convention)[0]
    return by_direction.sum(axis=0)[_CHOSEN] / len(OFFSETS)
