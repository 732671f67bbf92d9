"""An SVM for bags: on the mean of their tiles, or on their top tiles."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.extmath import randomized_svd

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.learning.bags import Bags, MeanScorer, SoftNormalisation, TopScorer, mean_tile, top_mean
from histofuse.learning.base import InnerFolds
from histofuse.learning.notes import FitNotes
from histofuse.learning.scorers import KernelScorer, LayeredScorer, rbf_kernel
from histofuse.learning.svm import KernelSVM, scaled_gamma
from histofuse.learning.tile_sample import sample_tiles, some_tiles
from histofuse.learning.witnesses import WitnessRegression

_SHARES = (0.1, 0.01)  # of a bag that is its top; the smaller is tried where that makes a tile or more
_TILES_COUNTED = 30  # a larger bag weighs no more against the ridge, since its tiles are far from independent
_FEWEST_LANDMARKS, _MOST_LANDMARKS, _KERNEL_VALUES = 1024, 3000, 10_000_000
_COMPONENTS = 128
_FEW_FEATURES = 32  # up to this many, tiles are not normalised
_GAMMA_FACTOR = 2.3  # a focus needs a more local kernel than the SVM of whole images or bags
_MEAN_HANDICAP = 1.25  # on 1 - AUC. In a near tie, which is mostly noise, the top tiles give the better map


class _Candidate(NamedTuple):
    name: str
    scorer: MeanScorer | TopScorer
    held_out_scores: Matrix


class BagSVM:
    """Learns from one label a bag. After `fit`: `scorer_`, `notes_` and `held_out_scores_`, as for a `Learner`.

    With `pooling="mean"`, `svm` is fitted to each bag's mean tile. With "top", a least-squares SVM with the kernel and
    C of `svm` learns to score tiles, and a bag scores the mean of its top tiles. "auto" takes whichever has the better
    AUC on the inner folds, and the mean if there are none.

    Inner fits share the kernel and its principal components, which know no labels.
    """

    def __init__(self, svm: KernelSVM, pooling: Literal["auto", "mean", "top"] = "auto", seed: int = 0) -> None:
        self.svm, self.pooling, self.seed = svm, pooling, seed

    def fit(self, bags: Bags, targets: Indices, weights: Vector, held_out: InnerFolds = ()) -> Self:
        """`targets` count from 0, and `held_out` lists inner (train, test) bags."""
        if len(np.unique(targets)) < 2:
            raise ValueError("cannot learn from one class")
        sides = targets[:, None] == np.arange(targets.max() + 1)
        sides = sides[:, 1:] if sides.shape[1] == 2 else sides
        candidates: list[_Candidate] = []
        if self.pooling != "top":
            svm = clone(self.svm).fit(bags.means, targets, weights, held_out)
            candidates.append(_Candidate("mean", MeanScorer(svm.scorer_), svm.held_out_scores_))
        if self.pooling == "top" or (self.pooling == "auto" and held_out):
            candidates += self._top(bags, sides, weights, held_out)
        aucs = {candidate.name: _auc(candidate.held_out_scores, sides, weights) for candidate in candidates}

        def error(candidate: _Candidate) -> float:
            auc = aucs[candidate.name]
            return 1.0 if auc is None else round(1 - auc, 9) * (_MEAN_HANDICAP if candidate.name == "mean" else 1)

        _, self.scorer_, self.held_out_scores_ = min(candidates, key=error)
        self.notes_: FitNotes = {"pooling": "mean", "inner_auc": aucs}
        if isinstance(self.scorer_, TopScorer):
            self.notes_ |= {"pooling": "top", "top_share": self.scorer_.share}
        return self

    def _top(self, bags: Bags, sides: Matrix, weights: Vector, held_out: InnerFolds) -> list[_Candidate]:
        """A candidate for each share. The inner fits and the last one, on all the bags, are solved side by side."""
        random = np.random.default_rng(self.seed)
        landmarks = _landmarks(bags, random)
        centre = mean_tile(landmarks)
        radius = float(np.sqrt(landmarks.var(axis=0).sum())) or 1.0
        normalisation = SoftNormalisation(centre, radius, min(1.0, _FEW_FEATURES / len(centre)))
        basis = self._principal_components(normalisation(landmarks))
        sample = sample_tiles(bags, random, lambda tiles: basis(normalisation(tiles)))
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
            scorer = TopScorer(normalisation, _joined(basis, slopes[:, -1]), share, margins[-1])
            candidates.append(_Candidate(f"top {share:.0%}", scorer, held_out_scores))
        return candidates

    def _principal_components(self, landmarks: Matrix) -> KernelScorer | LayeredScorer:
        """Kernel PCA. Its lesser components tell patients apart, and would let any tile be learned as a witness."""
        svm, centre = self.svm, mean_tile(landmarks)
        centred = landmarks - centre
        if svm.kernel == "linear":
            axes = randomized_svd(centred, min(_COMPONENTS, *centred.shape), n_iter=2, random_state=self.seed)[2].T
            return LayeredScorer([axes], [-centre @ axes])
        gamma = scaled_gamma(landmarks, centre) if svm.gamma == "scale" else float(svm.gamma)
        gamma *= svm.gamma_factor * _GAMMA_FACTOR
        kernel = rbf_kernel(centred, centred, gamma)
        means = kernel.mean(axis=0)
        kernel -= means
        kernel -= kernel.mean(axis=1, keepdims=True)
        vectors, values, _ = randomized_svd(kernel, min(_COMPONENTS, len(kernel)), n_iter=2, random_state=self.seed)
        axes = (vectors - vectors.mean(axis=0)) / np.sqrt(values + 1e-6 * len(kernel))  # more than float32's rounding
        return KernelScorer(centre, centred, gamma, axes, -means @ axes)


def _landmarks(bags: Bags, random: np.random.Generator) -> Matrix:
    """Random tiles from many bags: all of a small cohort's, and fewer where each costs many kernel values."""
    count = int(np.clip(_KERNEL_VALUES // bags.sizes.sum(), _FEWEST_LANDMARKS, _MOST_LANDMARKS))
    order = random.permutation(len(bags))
    chosen = order[: 1 + np.searchsorted(np.cumsum(np.minimum(bags.sizes[order], _TILES_COUNTED)), 2 * count)]
    each = max(_TILES_COUNTED, count // len(chosen))
    return some_tiles(np.vstack([some_tiles(bags[bag], each, random) for bag in np.sort(chosen)]), count, random)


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
    """The mean AUC of the columns, over the bags that were scored."""
    scored = np.isfinite(scores[:, 0])
    aucs = [
        roc_auc_score(side, column, sample_weight=weights[scored])
        for side, column in zip(sides[scored].T, scores[scored].T, strict=True)
        if side.any() and not side.all()
    ]
    return float(np.mean(aucs)) if aucs else None
