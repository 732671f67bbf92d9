"""Completed local binary patterns (Guo et al. 2010)."""

from histofuse.arrays import Image, Vector
from histofuse.descriptors.inputs import is_paper
from histofuse.descriptors.patterns import CIRCLE, IMAGE_MEAN, LOCAL_MEAN, pattern_shares, uniform_names

NAMES = tuple(f"{kind}.{label}" for kind in ("sign", "magnitude") for label in uniform_names(8))


def clbp(image: Image, *, convention: str = "standard") -> Vector:
    """20 values for each channel of an 8-bit (rows, columns[, 3]) image: two histograms that each sum to 1.

    They are of the rotation-invariant uniform patterns of the sign, then the magnitude, of 8 differences at radius 1.
    The standard compares a magnitude with the channel's mean magnitude, and the paper with the pixel's own.
    """
    threshold = LOCAL_MEAN if is_paper(convention) else IMAGE_MEAN
    return pattern_shares(image, CIRCLE, border=False, uniform=True, threshold=threshold).ravel()
