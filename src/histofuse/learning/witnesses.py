"""Learn to score tiles from the labels of their bags, by finding the tiles that bear a label out: its witnesses."""

import numpy as np

from histofuse.arrays import ROWS_AT_A_TIME, Matrix
from histofuse.learning.tile_sample import TileSample

_ROUNDS = 12
_TEMPERATURE = 0.5  # in standard deviations of the tiles' scores
_STEP = 0.5  # how far the targets move in a round
_BALANCING_STEPS = 5
_FINAL_RIDGE = 3.0


class WitnessRegression:
    """Ridge regressions on the same tiles, one for each column of `costs`, which is (bags, fits).

    A bag's cost is shared among its tiles. A fit learns nothing from a bag whose cost is zero.
    """

    def __init__(self, sample: TileSample, costs: Matrix) -> None:
        self._sample, self._costs = sample, costs
        self._tile_costs = sample.spread(costs / sample.sizes[:, None]).astype(np.float32)
        self._centres = (self._tile_costs.T @ sample.tiles) / costs.sum(axis=0)[:, None]
        self._scatters = np.array([self._scatter(fit) for fit in range(costs.shape[1])])

    def _scatter(self, fit: int) -> Matrix:
        rows, width = np.flatnonzero(self._tile_costs[:, fit]), self._sample.tiles.shape[1]
        scatter = np.zeros((width, width))
        for start in range(0, len(rows), ROWS_AT_A_TIME):
            piece = rows[start : start + ROWS_AT_A_TIME]
            centred = self._sample.tiles[piece] - self._centres[fit].astype(np.float32)
            centred *= np.sqrt(self._tile_costs[piece, fit, None])
            scatter += centred.T @ centred
        return scatter

    def slopes(self, positive: Matrix, share: float) -> Matrix:
        """Slopes, as (width, fits), that score `share` of the tiles of each `positive` bag above all other tiles.

        As in mi-SVM (Andrews et al. 2002), tiles first inherit their bag's label, and are labelled again after each
        fit. Here the labels are soft, move halfway, and add up to the same share of every positive bag.
        """
        sample = self._sample
        rows = sample.spread(positive)
        own = TileSample(sample.tiles[:0], sample.sizes[positive])
        targets = np.zeros(self._tile_costs.shape, dtype=np.float32)
        if not rows.any():
            return self._solved(targets, self._inverses(1.0))
        targets[rows] = share
        inverses = self._inverses(1.0)
        for _ in range(_ROUNDS):
            scores = (sample.tiles @ self._solved(targets, inverses))[rows]
            targets[rows] += _STEP * (_memberships(scores / _TEMPERATURE, own, share) - targets[rows])
        return self._solved(targets, self._inverses(_FINAL_RIDGE))

    def _inverses(self, ridge: float) -> Matrix:
        return np.linalg.inv(self._scatters + ridge * np.eye(self._scatters.shape[1]))

    def _solved(self, targets: Matrix, inverses: Matrix) -> Matrix:
        """The ridge solutions, scaled to give the training tiles' scores a standard deviation of 1."""
        weighted, totals = self._tile_costs * targets, self._costs.sum(axis=0)
        moments = weighted.T @ self._sample.tiles - weighted.sum(axis=0, dtype=float)[:, None] * self._centres
        slopes = (inverses @ moments[:, :, None])[:, :, 0]
        variances = ((self._scatters @ slopes[:, :, None])[:, :, 0] * slopes).sum(axis=1) / totals
        return np.asarray(slopes.T / np.sqrt(np.maximum(variances, 1e-12)), dtype=np.float32)


def _memberships(logits: Matrix, bags: TileSample, share: float) -> Matrix:
    """The sigmoid of the logits, shifted in each bag so that its mean there is `share`."""
    odds = np.exp(np.maximum(logits - bags.spread(np.maximum.reduceat(logits, bags.starts, axis=0)), -60))
    wanted = (share * bags.sizes[:, None]).astype(np.float32)
    memberships = odds
    for _ in range(_BALANCING_STEPS):
        odds *= bags.spread(wanted / bags.sums(memberships))
        memberships = odds / (1 + odds)
    return memberships
