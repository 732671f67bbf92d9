"""Learn to score tiles from the labels of their bags, by finding the tiles that bear a label out: its witnesses."""

import numpy as np

from histofuse.arrays import ROWS_AT_A_TIME, Mask, Matrix
from histofuse.learning.tile_sample import TileSample
from histofuse.progress import check_cancelled

_ROUNDS = 40
_TEMPERATURE = 0.5  # in standard deviations of the tiles' scores
_STEP = 0.5  # how far the targets move in a round
_PUSH = 0.1  # how far below zero the top tiles of a negative bag are aimed
_BALANCING_STEPS = 10
_WITNESS_WEIGHT = 3.0
_FINAL_COST = 0.4  # more ridge once the witnesses are settled


class WitnessRegression:
    """Ridge regressions on the same tiles, one for each column of `costs`, which is (bags, fits).

    A bag's cost is shared among its tiles. A fit learns nothing from a bag whose cost is zero.
    """

    def __init__(self, sample: TileSample, costs: Matrix) -> None:
        self._sample = sample
        self._ridge = _Ridge(sample.tiles, sample.spread(costs / sample.sizes[:, None]).astype(np.float32))

    def slopes(self, positive: Mask, share: float) -> Matrix:
        """Slopes, as (width, fits), that score `share` of the tiles of each `positive` bag above all other tiles.

        As in mi-SVM (Andrews et al. 2002), tiles first inherit their bag's label, and are labelled again after each
        fit. Here the labels are soft, move halfway, and add up to the same share of every positive bag.
        """
        sample, costs = self._sample, self._ridge.costs
        aims = sample.spread(np.where(positive, 1, -_PUSH).astype(np.float32))[:, None]
        targets = np.broadcast_to(share * np.maximum(aims, 0), costs.shape).copy()
        for _ in range(_ROUNDS):
            check_cancelled()
            logits = sample.tiles @ (self._ridge.slopes(targets) / _TEMPERATURE)
            targets += _STEP * (aims * _memberships(logits, sample, share) - targets)
        # The last fit counts each tile twice: as a witness, which weighs more, and as any other tile.
        witness = np.maximum(targets, 0)
        weights = _WITNESS_WEIGHT * witness + (1 - witness)
        return _Ridge(sample.tiles, _FINAL_COST * costs * weights).slopes(_WITNESS_WEIGHT * witness / weights)


class _Ridge:
    """Weighted ridge regression with an intercept, for each column of `costs`, ready for any targets."""

    def __init__(self, rows: Matrix, costs: Matrix) -> None:
        self.rows, self.costs, width = rows, costs, rows.shape[1]
        self._totals = costs.sum(axis=0, dtype=float)
        self._centres = (costs.T @ rows / self._totals[:, None]).astype(np.float32)
        self._scatters = np.zeros((costs.shape[1], width, width))
        for start in range(0, len(rows), ROWS_AT_A_TIME):
            piece = slice(start, start + ROWS_AT_A_TIME)
            for scatter, centre, own in zip(self._scatters, self._centres, costs[piece].T, strict=True):
                centred = (rows[piece] - centre) * np.sqrt(own)[:, None]
                scatter += centred.T @ centred
        self._inverses = np.linalg.inv(self._scatters + np.eye(width))

    def slopes(self, targets: Matrix) -> Matrix:
        """The solutions, scaled to give the rows' scores a weighted standard deviation of 1."""
        weighted = self.costs * targets
        moments = weighted.T @ self.rows - weighted.sum(axis=0, dtype=float)[:, None] * self._centres
        slopes = self._inverses @ moments[:, :, None]  # (fits, width, 1)
        variances = (self._scatters @ slopes * slopes).sum(axis=(1, 2)) / self._totals
        return np.asarray(slopes[:, :, 0].T / np.sqrt(np.maximum(variances, 1e-12)), dtype=np.float32)


def _memberships(logits: Matrix, sample: TileSample, share: float) -> Matrix:
    """The sigmoid of the logits, shifted in each bag until its mean there is about `share`."""
    odds = np.exp(np.maximum(logits - sample.spread(np.maximum.reduceat(logits, sample.starts, axis=0)), -60))
    wanted = (share * sample.sizes[:, None]).astype(np.float32)
    memberships = odds
    for _ in range(_BALANCING_STEPS):
        odds *= sample.spread(wanted / sample.sums(memberships))
        memberships = odds / (1 + odds)
    return memberships
