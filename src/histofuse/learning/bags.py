"""Bags of tiles, and what a fitted bag learner comes down to. Scoring needs NumPy alone.

A bag scorer is called on one bag's tiles. Like a scorer of images, it gives a value for each class or, for two
classes, only the second's. `tile_scores` gives the same columns for each tile.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from histofuse.arrays import ROWS_AT_A_TIME, Indices, Matrix, Vector
from histofuse.learning.scorers import KernelScorer, LayeredScorer, rbf_kernel

_PATH_STEPS = 16


class Bags(Protocol):
    """Scaled tiles, bag by bag. A bag may be read from disk at each call, and must not be changed in place."""

    @property
    def sizes(self) -> Indices:
        """The number of tiles in each bag, which is at least 1."""

    @property
    def means(self) -> Matrix:
        """Each bag's mean tile."""

    def __len__(self) -> int: ...

    def __getitem__(self, bag: int) -> Matrix:
        """One bag, as (tiles, width) in float32."""


@dataclass(frozen=True)
class MeanScorer:
    """Scores the mean of a bag's tiles."""

    scorer: KernelScorer | LayeredScorer  # if layered, then linear

    def __call__(self, tiles: Matrix) -> Vector:
        return np.asarray(self.scorer(mean_tile(tiles)[None])[0])

    def tile_scores(self, tiles: Matrix) -> Matrix:
        """Scores that average to the bag's, along the mean gradient between the training centre and the bag.

        These are integrated gradients (Sundararajan et al. 2017). The gradient at the bag itself would vanish for the
        bags most typical of their class.
        """
        scorer, mean = self.scorer, mean_tile(tiles)[None]
        if isinstance(scorer, KernelScorer):
            path = (np.arange(_PATH_STEPS)[:, None] + 0.5) / _PATH_STEPS * (mean - scorer.centre)
            kernel = rbf_kernel(path, scorer.vectors, scorer.gamma)
            pulls = scorer.vectors.T * kernel.sum(axis=0) - path.T @ kernel  # (width, vectors)
            slopes = 2 * scorer.gamma / _PATH_STEPS * pulls @ scorer.coefficients
        else:
            (slopes,) = scorer.weights
        return np.asarray(scorer(mean) + in_pieces(lambda piece: (piece - mean) @ slopes.astype(np.float32), tiles))


@dataclass(frozen=True)
class SoftNormalisation:
    """Moves tiles towards a sphere about the centre, so that odd ones, such as fat or folds, lie no further out.

    Part of each tile's distance is kept: with few features it says as much as the direction does.
    """

    centre: Vector
    radius: float
    softness: float  # 0 puts every tile on the sphere, and 1 moves none

    def __call__(self, tiles: Matrix) -> Matrix:
        centred = tiles - self.centre
        squares = np.einsum("ij,ij->i", centred, centred) / self.radius**2
        centred /= np.sqrt(self.softness + (1 - self.softness) * squares)[:, None]
        return centred


@dataclass(frozen=True)
class TopScorer:
    """Scores each tile, and averages the highest `share` of the scores in each column."""

    normalisation: SoftNormalisation
    scorer: KernelScorer | LayeredScorer
    share: float
    margins: LayeredScorer  # linear, from those averages to the bag's scores

    def __call__(self, tiles: Matrix) -> Vector:
        return np.asarray(self.margins(top_mean(in_pieces(self._scores, tiles), self.share)[None])[0])

    def tile_scores(self, tiles: Matrix) -> Matrix:
        """What a bag would score if it held that tile alone."""
        return self.margins(in_pieces(self._scores, tiles))

    def _scores(self, tiles: Matrix) -> Matrix:
        return self.scorer(self.normalisation(tiles))


@dataclass(frozen=True)
class AttentionScorer:
    """Gated attention (Ilse et al. 2018). Each layer is linear, and its activation is applied here."""

    embedding: LayeredScorer
    gates: LayeredScorer  # the first half of its columns go through tanh, and the second through a sigmoid
    attention: Vector
    head: LayeredScorer

    def __call__(self, tiles: Matrix) -> Vector:
        attention, logits = self._attended(tiles)
        return np.asarray(attention @ logits)

    def tile_scores(self, tiles: Matrix) -> Matrix:
        """Each tile's own logits. The bag's are their mean, weighted by attention."""
        return self._attended(tiles)[1]

    def _attended(self, tiles: Matrix) -> tuple[Vector, Matrix]:
        def heed_and_logits(piece: Matrix) -> Matrix:
            hidden = np.maximum(self.embedding(piece), 0)
            content, gate = gate_activations(self.gates(hidden))
            return np.column_stack([(content * gate) @ self.attention, self.head(hidden)])

        both = in_pieces(heed_and_logits, tiles).astype(float)
        odds = np.exp(both[:, 0] - both[:, 0].max())
        return odds / odds.sum(), both[:, 1:]


BagScorer = MeanScorer | TopScorer | AttentionScorer


def gate_activations(gates: Matrix) -> tuple[Matrix, Matrix]:
    """tanh of the first half of the columns, and the sigmoid of the second."""
    half = gates.shape[1] // 2
    return np.tanh(gates[:, :half]), (1 + np.tanh(gates[:, half:] / 2)) / 2


def mean_tile(tiles: Matrix) -> Vector:
    return np.asarray(tiles.mean(axis=0, dtype=float), dtype=np.float32)


def top_mean(scores: Matrix, share: float) -> Vector:
    """The mean of the highest `share` of each column, and of at least one value."""
    count = max(1, round(share * len(scores)))
    return np.asarray(np.partition(scores, -count, axis=0)[-count:].mean(axis=0))


def in_pieces(function: Callable[[Matrix], Matrix], tiles: Matrix) -> Matrix:
    """Apply `function` to a few tiles at a time, so that its working memory does not grow with the bag."""
    return np.concatenate([function(tiles[row : row + ROWS_AT_A_TIME]) for row in range(0, len(tiles), ROWS_AT_A_TIME)])
