"""What the learners share."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from histofuse.arrays import ROWS_AT_A_TIME, Indices, Matrix, Vector
from histofuse.learning.calibration import logits_of
from histofuse.learning.notes import FitNotes
from histofuse.learning.scorers import Scorer

InnerFolds = Sequence[tuple[Indices, Indices]]


class Learner(ClassifierMixin, BaseEstimator):
    """After `fit`: `scorer_`, `notes_` for the report, and `held_out_scores_`.

    `held_out` lists inner (train, test) rows. A learner scores test rows without having been fitted to them, as many
    as it can afford, and leaves NaN in the rest. Calibration and thresholds are fitted to those scores.
    """

    scorer_: Scorer
    held_out_scores_: Matrix
    notes_: FitNotes

    def fit(self, X: Matrix, y: Vector, sample_weight: Vector | None = None, held_out: InnerFolds = ()) -> Self:
        X, y = self._checked(X, y)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("cannot learn from one class")
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        if weights.shape != targets.shape or not weights.any():
            raise ValueError("sample_weight needs one weight for each row, and not all of them zero")
        self.held_out_scores_ = np.full((len(y), self._columns), np.nan)
        self.notes_ = {}
        self.scorer_ = self._fit(X, targets, weights, held_out)
        return self

    def decision_function(self, X: Matrix) -> Matrix:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float32)
        pieces = [self.scorer_(X[row : row + ROWS_AT_A_TIME]) for row in range(0, len(X), ROWS_AT_A_TIME)]
        logits = logits_of(np.vstack(pieces))
        return logits[:, 1] - logits[:, 0] if self._columns == 1 else logits

    def predict(self, X: Matrix) -> Vector:
        scores = self.decision_function(X)
        return np.asarray(self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)])

    @property
    def _columns(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _checked(self, X: Matrix, y: Vector) -> tuple[Matrix, Vector]:
        X, y = validate_data(self, X, y, dtype=np.float32)
        return X, y

    def _fit(self, X: Matrix, targets: Indices, weights: Vector, held_out: InnerFolds) -> Scorer:
        raise NotImplementedError
