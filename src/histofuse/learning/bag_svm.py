"""An SVM for bags: on the mean of their tiles, or on their top tiles."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.learning.bags import Bags, MeanScorer, TopScorer, mean_tile, top_mean
from histofuse.learning.base import InnerFolds
from histofuse.learning.primal import nystroem
from histofuse.learning.scorers import KernelScorer, LayeredScorer
from histofuse.learning.svm import KernelSVM, _scaled_gamma
from histofuse.learning.tile_sample import sample_tiles, some_tiles
from histofuse.learning.witnesses import WitnessRegression

_SHARES = (0.1, 0.01)
_LANDMARKS = 512
_COMPONENTS = 128
_TILES_COUNTED = 30  # a larger bag weighs no more against the ridge, since its tiles are far from independent


class _Candidate(NamedTuple):
    scorer: MeanScorer | TopScorer
    held_out_scores: Matrix


class BagSVM:
    """Learns from one label a bag. After `fit`: `scorer_`, `notes_` and `held_out_scores_`, as for a `Learner`."""

    def __init__(self, svm: KernelSVM, pooling: Literal["auto", "mean", "top"] = "auto", seed: int = 0) -> None:
        self.svm, self.pooling, self.seed = svm, pooling, seed

    def fit(self, bags: Bags, targets: Indices, weights: Vector, held_out: InnerFolds = ()) -> Self:
        candidates: list[_Candidate] = []
        if self.pooling != "top":
            svm = clone(self.svm).fit(bags.means, targets, weights, held_out)
            candidates.append(_Candidate(MeanScorer(svm.scorer_), svm.held_out_scores_))
        sides = targets[:, None] == np.arange(targets.max() + 1)
        sides = sides[:, 1:] if sides.shape[1] == 2 else sides
        if self.pooling == "top" or (self.pooling == "auto" and held_out):
            candidates += self._top(bags, sides, weights, held_out)
        self.candidates_ = candidates
        aucs = [_auc(candidate.held_out_scores, sides, weights) for candidate in candidates]
        self.scorer_, self.held_out_scores_ = candidates[int(np.argmax([auc or 0 for auc in aucs]))]
        self.notes_: dict[str, Any] = {
            "pooling": _described(self.scorer_),
            "inner_auc": {_described(candidate.scorer): auc for candidate, auc in zip(candidates, aucs, strict=True)},
        }
        return self

    def _top(self, bags: Bags, sides: Matrix, weights: Vector, held_out: InnerFolds) -> list[_Candidate]:
        random = np.random.default_rng(self.seed)
        basis = self._basis(bags, random)
        sample = sample_tiles(bags, random, basis)
        fits = np.column_stack([np.bincount(train, weights[train], len(bags)) for train, _ in held_out] + [weights])
        typical = np.median(bags.sizes)
        regression = WitnessRegression(sample, self.svm.C * min(typical, _TILES_COUNTED) * fits)
        candidates = []
        for share in [share for share in _SHARES if share == _SHARES[0] or share * typical >= 1]:
            slopes = np.stack([regression.slopes(side, share) for side in sides.T], axis=2)  # (width, fits, columns)
            scores = np.tensordot(sample.tiles, slopes, 1)
            pooled = np.array([top_mean(scores[sample.rows(bag)], share) for bag in range(len(bags))])
            margins = [_margins(pooled[:, fit], sides, own) for fit, own in enumerate(fits.T)]
            held_out_scores = np.full(sides.shape, np.nan)
            for fit, (_, test) in enumerate(held_out):
                held_out_scores[test] = margins[fit](pooled[test, fit])
            candidates.append(_Candidate(TopScorer(_joined(basis, slopes[:, -1]), share, margins[-1]), held_out_scores))
        return candidates

    def _basis(self, bags: Bags, random: np.random.Generator) -> KernelScorer | LayeredScorer:
        """The leading principal components of the kernel, from some landmark tiles."""
        chosen = np.sort(random.permutation(len(bags))[:_LANDMARKS])
        each = -(-_LANDMARKS // len(chosen))
        tiles = some_tiles(np.vstack([some_tiles(bags[bag], each, random) for bag in chosen]), _LANDMARKS, random)
        svm, centre = self.svm, mean_tile(tiles)
        if svm.kernel == "linear":
            axes = np.linalg.svd(tiles - centre, full_matrices=False)[2][:_COMPONENTS].T
            return LayeredScorer([axes], [-centre @ axes])
        gamma = svm.gamma_factor * (_scaled_gamma(tiles, centre) if svm.gamma == "scale" else float(svm.gamma))
        axes = nystroem(tiles[:0], centre, tiles - centre, gamma)[1][:, -_COMPONENTS:].astype(np.float32)
        return KernelScorer(centre, tiles - centre, gamma, axes, np.zeros(axes.shape[1], np.float32))


def _joined(basis: KernelScorer | LayeredScorer, slopes: Matrix) -> KernelScorer | LayeredScorer:
    """One scorer that applies `basis` and then `slopes`."""
    if isinstance(basis, KernelScorer):
        return replace(basis, coefficients=basis.coefficients @ slopes, intercepts=basis.intercepts @ slopes)
    return LayeredScorer([basis.weights[0] @ slopes], [basis.biases[0] @ slopes])


def _margins(pooled: Matrix, sides: Matrix, weights: Vector) -> LayeredScorer:
    """The least-squares map from pooled scores to ±1."""
    signs = np.where(sides, 1.0, -1.0)
    centre, balance = np.average(pooled, 0, weights), np.average(signs, 0, weights)
    weighted = (pooled - centre).T * weights
    slopes = np.linalg.solve(weighted @ (pooled - centre) + np.eye(len(centre)), weighted @ (signs - balance))
    return LayeredScorer([slopes], [balance - centre @ slopes])


def _auc(scores: Matrix, sides: Matrix, weights: Vector) -> float | None:
    scored = np.isfinite(scores[:, 0])
    aucs = [
        roc_auc_score(side, column, sample_weight=weights[scored])
        for side, column in zip(sides[scored].T, scores[scored].T, strict=True)
        if side.any() and not side.all()
    ]
    return float(np.mean(aucs)) if aucs else None


def _described(scorer: MeanScorer | TopScorer) -> str:
    return "mean" if isinstance(scorer, MeanScorer) else "top"
