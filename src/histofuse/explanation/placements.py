"""Tell tissue from position, by showing a network the same tissue in several places.

A vision transformer's tokens carry their position, and a CNN's cells their distance from the border. So the map of one
pass is the sum of a pattern that stays with the frame and one that moves with the tissue.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from histofuse.arrays import Matrix

SIDE = 56  # of a map, in cells
_ROUNDS = 40


class Placement(NamedTuple):
    """A shift, in cells of a map, then a mirror, then quarter turns."""

    down: int
    across: int
    mirrored: bool
    quarters: int

    def of(self, image: np.ndarray) -> np.ndarray:
        """An image or a map, so placed. Its own reflection fills the gap that the shift leaves."""
        shifted = _shifted(image, self.down, self.across, cv2.BORDER_REFLECT)
        return np.ascontiguousarray(np.rot90(shifted[:, ::-1] if self.mirrored else shifted, self.quarters))

    def undone(self, heat: Matrix) -> Matrix:
        """A map of the placed image, laid over the original. What was shifted out of sight is zero."""
        upright = np.rot90(heat, -self.quarters)
        return _shifted(upright[:, ::-1] if self.mirrored else upright, -self.down, -self.across, cv2.BORDER_CONSTANT)


# Each symmetry of a square once. Along each axis the shifts differ modulo 8, to sample a grid of 7 cells evenly.
PLACEMENTS = (
    Placement(0, 0, False, 0),
    Placement(-7, 3, False, 1),
    Placement(4, -4, False, 2),
    Placement(2, 6, False, 3),
    Placement(-5, -7, True, 0),
    Placement(5, 7, True, 1),
    Placement(-2, -6, True, 2),
    Placement(7, -3, True, 3),
)


def stretched(grids: Iterable[Matrix]) -> Matrix:
    """Grids of any shape as (n, SIDE, SIDE) maps."""
    return np.array([cv2.resize(grid.astype(float), (SIDE, SIDE), interpolation=cv2.INTER_LINEAR) for grid in grids])


def tissue_map(maps: Matrix) -> Matrix:
    """The pattern that moves with the tissue, with mean zero, from a (SIDE, SIDE) map for each of PLACEMENTS.

    Fits map = position + placed tissue + a constant, by backfitting.
    """
    sightings = sum(placement.undone(np.ones((SIDE, SIDE))) for placement in PLACEMENTS)
    tissue = np.zeros((SIDE, SIDE))
    for _ in range(_ROUNDS):
        left = maps - np.array([placement.of(tissue) for placement in PLACEMENTS])
        left -= left.mean(axis=(1, 2), keepdims=True)
        left -= left.mean(axis=0)
        tissue += sum(placement.undone(own) for placement, own in zip(PLACEMENTS, left, strict=True)) / sightings
    return tissue - tissue.mean()


def _shifted(array: np.ndarray, down: int, across: int, border: int) -> np.ndarray:
    rows, columns = array.shape[:2]
    down, across = round(down * rows / SIDE), round(across * columns / SIDE)
    padded = cv2.copyMakeBorder(array, max(down, 0), max(-down, 0), max(across, 0), max(-across, 0), border)
    return padded[max(-down, 0) :, max(-across, 0) :][:rows, :columns]
