"""One score for a slide, from a model of tiles."""

import numpy as np

from histofuse.arrays import Mask, Matrix, Vector

PEAK_TILES = 3  # one tile alone is too often an artefact, and more would drown a small focus


def peak(probabilities: Matrix, familiar: Mask) -> Vector:
    """Average each column's highest probabilities among the familiar tiles. NaN where there are none."""
    if not familiar.any():
        return np.full(probabilities.shape[1:], np.nan)
    return np.asarray(np.sort(probabilities[familiar], axis=0)[-PEAK_TILES:].mean(axis=0))
