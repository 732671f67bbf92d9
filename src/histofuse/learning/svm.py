"""A support vector machine from a BLAS kernel matrix, which inner folds share."""

from typing import Literal

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn import config_context
from sklearn.svm import SVC

from histofuse.arrays import ROWS_AT_A_TIME, Indices, Matrix, Vector
from histofuse.learning.base import InnerFolds, Learner
from histofuse.learning.primal import fit_primal, nystroem
from histofuse.learning.scorers import KernelScorer, LayeredScorer, Scorer, rbf_kernel
from histofuse.progress import check_cancelled


class KernelSVM(Learner):
    """Classes are learned one against the rest. `gamma="scale"` is 1 / (features × variance), times `gamma_factor`.

    The squared loss makes it a least-squares SVM (Suykens and Vandewalle 1999), solved by one factorisation.
    Past `most_exact` rows the kernel matrix is too large. An RBF kernel is then approximated from `landmarks`
    training rows (Nyström), and either kernel is solved in the primal.
    """

    def __init__(
        self,
        kernel: Literal["rbf", "linear"] = "rbf",
        C: float = 1.0,
        gamma: float | Literal["scale"] = "scale",
        gamma_factor: float = 1.0,
        most_exact: int = 8000,
        landmarks: int = 2048,
        seed: int = 0,
        loss: Literal["hinge", "squared"] = "hinge",
    ) -> None:
        self.kernel, self.C, self.gamma, self.gamma_factor = kernel, C, gamma, gamma_factor
        self.most_exact, self.landmarks, self.seed, self.loss = most_exact, landmarks, seed, loss

    def _fit(self, X: Matrix, targets: Indices, weights: Vector, held_out: InnerFolds) -> Scorer:
        centre = X.mean(axis=0, dtype=float).astype(np.float32)
        gamma = self.gamma_factor * (scaled_gamma(X, centre) if self.gamma == "scale" else float(self.gamma))
        sides = (targets[:, None] == np.arange(len(self.classes_)))[:, -self._columns :]
        if len(X) > self.most_exact:
            return self._fit_approximately(X, centre, gamma, sides, self.C * weights, held_out)
        self.notes_["solver"] = "exact"
        centred = X - centre
        kernel = (rbf_kernel(centred, centred, gamma) if self.kernel == "rbf" else centred @ centred.T).astype(float)
        for train, test in held_out:
            check_cancelled()
            duals, intercepts = self._duals(kernel[np.ix_(train, train)], sides[train], weights[train])
            self.held_out_scores_[test] = kernel[np.ix_(test, train)] @ duals + intercepts
        duals, intercepts = self._duals(kernel, sides, weights)
        if self.kernel == "linear":
            return _linear(centred.T @ duals.astype(np.float32), intercepts, centre)
        support = duals.any(axis=1)
        return KernelScorer(centre, centred[support], gamma, duals[support], intercepts)

    def _duals(self, kernel: Matrix, sides: Matrix, weights: Vector) -> tuple[Matrix, Vector]:
        duals, intercepts = np.zeros(sides.shape), np.zeros(sides.shape[1])
        weighed = np.flatnonzero(weights > 0)  # libsvm numbers its support vectors after dropping the others
        if len(weighed) < len(weights):
            kernel, sides, weights = kernel[np.ix_(weighed, weighed)], sides[weighed], weights[weighed]
        if self.loss == "squared":
            duals[weighed], intercepts = _least_squares(kernel, sides, self.C * weights)
            return duals, intercepts
        for column, side in enumerate(sides.T):
            if side.all() or not side.any():  # a rare class is missing from this inner fold
                intercepts[column] = 1 if side[0] else -1
                continue
            with config_context(assume_finite=True, skip_parameter_validation=True):
                machine = SVC(C=self.C, kernel="precomputed", random_state=0).fit(kernel, side, weights)
            duals[weighed[machine.support_], column], intercepts[column] = machine.dual_coef_[0], machine.intercept_[0]
        return duals, intercepts

    def _fit_approximately(
        self, X: Matrix, centre: Vector, gamma: float, sides: Matrix, costs: Vector, held_out: InnerFolds
    ) -> Scorer:
        if self.kernel == "rbf":
            chosen = np.random.default_rng(self.seed).choice(len(X), min(self.landmarks, len(X)), replace=False)
            landmarks = X[np.sort(chosen)] - centre
            features, whitening = nystroem(X, centre, landmarks, gamma)
            self.notes_["solver"] = f"Nyström, {len(landmarks):,} landmarks"
            if self.loss == "squared":
                # What the landmarks miss of a row is noise in it (FITC: Snelson and Ghahramani 2006).
                costs = costs / (1 + costs * np.maximum(1 - np.einsum("ij,ij->i", features, features), 0))
        else:
            features = X - centre
            self.notes_["solver"] = "linear, in the primal"
        start = None
        for train, test in held_out[:1]:  # one fold of so many rows is enough to calibrate on
            start = fit_primal(features, sides, np.bincount(train, costs[train], len(costs)), self.loss)
            self.held_out_scores_[test] = (features @ start[0])[test] + start[1]
        slopes, intercepts = fit_primal(features, sides, costs, self.loss, start)
        if self.kernel == "linear":
            return _linear(slopes, intercepts, centre)
        return KernelScorer(centre, landmarks, gamma, whitening @ slopes, intercepts)


def _least_squares(kernel: Matrix, sides: Matrix, costs: Vector) -> tuple[Matrix, Vector]:
    system = kernel.copy()
    system[np.diag_indices(len(costs))] += 1 / costs + 1e-6 * kernel.diagonal()  # more than float32's rounding
    factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
    solved = cho_solve(factor, np.column_stack([np.where(sides, 1.0, -1.0), np.ones(len(costs))]), check_finite=False)
    intercepts = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
    return solved[:, :-1] - solved[:, -1:] * intercepts, intercepts


def _linear(slopes: Matrix, intercepts: Vector, centre: Vector) -> LayeredScorer:
    return LayeredScorer([slopes], [intercepts - centre @ slopes])


def scaled_gamma(X: Matrix, centre: Vector) -> float:
    mean = centre.mean()
    parts = (X[start : start + ROWS_AT_A_TIME] - mean for start in range(0, len(X), ROWS_AT_A_TIME))
    spread = sum(float(np.einsum("ij,ij->i", part, part).sum(dtype=float)) for part in parts) / len(X)
    return 1 / spread if spread > 0 else 1.0
