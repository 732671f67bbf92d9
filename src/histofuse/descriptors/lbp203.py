"""203 local binary pattern values: fine patterns in each colour, and coarse ones in grey."""

import numpy as np

from histofuse.arrays import Image, Vector
from histofuse.descriptors.inputs import COLOURS, as_grey, as_rgb
from histofuse.descriptors.patterns import CIRCLE, circle, pattern_shares, uniform_names

_WIDE_CIRCLE = circle(24, 3)
# The 58 patterns whose ones form a single arc, in scikit-image's order: by length, then turning clockwise.
_UNIFORM = [0, *(((2**ones - 1) * 257 >> turn) & 255 for ones in range(1, 8) for turn in range(8)), 255]
_OTHERS = np.setdiff1d(np.arange(256), _UNIFORM)
_ORDER = np.concatenate([_UNIFORM, _OTHERS])
_FINE_NAMES = [*(f"pattern_{code:08b}" for code in _UNIFORM), "nonuniform"]
NAMES = (
    *(f"{colour}.{name}" for colour in COLOURS for name in _FINE_NAMES),
    *(f"grey.{name}" for name in uniform_names(24)),
)


def lbp203(image: Image) -> Vector:
    """Four histograms of an 8-bit RGB image, each summing to 1.

    Red, green and blue each have 59 uniform patterns of 8 neighbours at radius 1. Grey has 26 rotation-invariant
    uniform patterns of 24 neighbours at radius 3.
    """
    every_pattern = pattern_shares(as_rgb(image), CIRCLE, border=True)[:, 0]
    fine = np.add.reduceat(every_pattern[:, _ORDER], np.arange(len(_FINE_NAMES)), axis=1)
    coarse = pattern_shares(as_grey(image), _WIDE_CIRCLE, border=True, uniform=True)
    return np.concatenate([fine, coarse], axis=None)
