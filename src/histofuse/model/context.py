"""A tile's neighbours on the slide adjust its probabilities."""

from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Matrix, Vector
from histofuse.cohort.places import Places
from histofuse.model.trust import Trust

_REACH = 2.5  # widths of the Gaussian
_TILES_AT_A_TIME = 20_000


@dataclass(frozen=True)
class Context:
    """A tile's log-odds lose `own` of themselves and gain `around` of its neighbours', as far as it has any."""

    width: float  # of the Gaussian, in tiles
    own: float
    around: float
    trust: Trust  # of the answers that result

    def probabilities(self, logits: Matrix, around: Matrix, company: Vector) -> Matrix:
        return blended(logits, around, company, self.own, self.around)


def log_odds(probabilities: Matrix) -> Matrix:
    logs = np.log(np.maximum(probabilities, 1e-12))
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def blended(logits: Matrix, around: Matrix, company: Vector, less: float, more: float) -> Matrix:
    mixed = logits + company[:, None] * (more * around - less * logits)
    odds = np.exp(mixed - mixed.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def surroundings(logits: Matrix, places: Places, width: float) -> tuple[Matrix, Vector]:
    """Give the Gaussian mean of each tile's neighbours, and their share of the Gaussian's weight, its own included."""
    from scipy.spatial import KDTree

    around, weight = np.zeros_like(logits), np.zeros(len(logits))
    rows = np.flatnonzero(places.known & np.isfinite(logits).all(axis=1))
    if len(rows):
        slides = np.unique(places.slide[rows], return_inverse=True)[1]
        points = np.column_stack([places.x[rows] / places.side[rows], places.y[rows] / places.side[rows], 100 * slides])
        tree = KDTree(points)
        for start in range(0, len(rows), _TILES_AT_A_TIME):
            piece = slice(start, start + _TILES_AT_A_TIME)
            near = KDTree(points[piece]).sparse_distance_matrix(tree, _REACH * width, output_type="coo_matrix")
            near.data = np.exp(-((near.data / width) ** 2) / 2) * (near.data > 0)
            around[rows[piece]], weight[rows[piece]] = near @ logits[rows], near @ np.ones(len(rows))
    around /= np.maximum(weight, 1e-12)[:, None]
    weight = np.minimum(weight, 2 * np.pi * width**2 - 1)  # overlapping tiles are no more company than a full grid
    return around, weight / (weight + 1)
