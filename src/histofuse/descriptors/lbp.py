"""Local binary patterns (Ojala et al. 2002)."""

from histofuse.arrays import Image, Vector
from histofuse.descriptors.inputs import is_paper
from histofuse.descriptors.patterns import CIRCLE, SQUARE, pattern_shares

NAMES = tuple(f"pattern_{code:08b}" for code in range(256))


def lbp(image: Image, *, convention: str = "standard") -> Vector:
    """The shares of the 256 patterns of 8 neighbours, for each channel of an 8-bit (rows, columns[, 3]) image.

    The standard interpolates a circle of radius 1 about every pixel. The paper takes each whole 3 × 3 window.
    """
    paper = is_paper(convention)
    return pattern_shares(image, SQUARE if paper else CIRCLE, border=not paper).ravel()
