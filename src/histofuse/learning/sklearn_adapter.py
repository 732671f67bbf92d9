"""Make a user's scikit-learn classifier a learner. Only clones of it are fitted."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.errors import OptionError
from histofuse.learning.bags import Bags, MeanScorer
from histofuse.learning.base import InnerFolds, Learner
from histofuse.progress import check_cancelled

_LEAST_PROBABILITY = 0.005  # a tree's probability of 0 is not infinite evidence
_WIDEST_SCORES = 3.0  # their root mean square: calibration expects scores that are roughly log-odds


@dataclass(frozen=True)
class ClassifierScorer:
    """Scores rows with a fitted classifier, by the finest answer that it gives."""

    classifier: Any
    scale: float = 1.0

    def __call__(self, rows: Matrix) -> Matrix:
        classifier, binary = self.classifier, len(self.classifier.classes_) == 2
        has_probabilities = hasattr(classifier, "predict_proba")
        if hasattr(classifier, "decision_function") and (binary or not has_probabilities):
            scores = np.asarray(classifier.decision_function(rows), dtype=float).reshape(len(rows), -1)
        elif has_probabilities:
            scores = np.log(np.asarray(classifier.predict_proba(rows), dtype=float) + _LEAST_PROBABILITY)
        else:
            scores = (classifier.predict(rows)[:, None] == classifier.classes_).astype(float)
        if not np.isfinite(scores).all():
            raise OptionError(
                f"{type(classifier).__name__} gave scores that are not numbers. Check it on these features."
            )
        if scores.shape[1] > 1:
            scores = scores[:, 1:] - scores[:, :1] if binary else scores - scores.mean(axis=1, keepdims=True)
        return self.scale * scores


class AdaptedClassifier(Learner):
    """Fits a clone of `classifier` to each inner fold, and one to all the rows."""

    def __init__(self, classifier: Any, seed: int = 0) -> None:
        self.classifier, self.seed = classifier, seed

    def _fit(self, X: Matrix, targets: Indices, weights: Vector, held_out: InnerFolds) -> Any:
        for train, test in held_out:
            self.held_out_scores_[test] = self._fitted(X[train], targets[train], weights[train])(X[test])
        scored = self.held_out_scores_[np.isfinite(self.held_out_scores_)]
        scale = _WIDEST_SCORES / max(_WIDEST_SCORES, np.sqrt(np.mean(scored**2)) if len(scored) else 0)
        self.held_out_scores_ *= scale
        return replace(self._fitted(X, targets, weights), scale=scale)

    def _fitted(self, X: Matrix, targets: Indices, weights: Vector) -> ClassifierScorer:
        check_cancelled()
        classifier = clone(self.classifier)
        for name, value in classifier.get_params().items():
            setting = name.rpartition("__")[2]
            if setting == "random_state" and value is None:  # so that a run repeats
                classifier.set_params(**{name: self.seed % 2**32})
            elif setting == "decision_function_shape":  # a score for each class, and not for each pair
                classifier.set_params(**{name: "ovr"})
        keyword = weight_keyword(classifier)
        classifier.fit(X, targets, **({keyword: weights} if keyword else {}))
        return ClassifierScorer(classifier)


def weight_keyword(classifier: Any) -> str | None:
    """Name the keyword by which its `fit` takes the weights of the rows, if there is one."""
    if not isinstance(classifier, Pipeline):
        inner = [own for own in classifier.get_params().values() if hasattr(own, "fit")]  # which it would hand them to
        return "sample_weight" if all(has_fit_parameter(own, "sample_weight") for own in [classifier, *inner]) else None
    name, last = classifier.steps[-1]
    keyword = None if get_config()["enable_metadata_routing"] else weight_keyword(last)
    return keyword and f"{name}__{keyword}"


class _MeanTileScorer(MeanScorer):
    def tile_scores(self, tiles: Matrix) -> Matrix:
        """Score each tile as a bag that held it alone: the classifier may have no gradient."""
        return self.scorer(tiles)


class AdaptedBagClassifier:
    """Shows each bag to a classifier as the mean of its tiles."""

    def __init__(self, learner: AdaptedClassifier) -> None:
        self.learner = learner

    def fit(self, bags: Bags, targets: Indices, weights: Vector, held_out: InnerFolds = ()) -> Self:
        fitted: Any = self.learner.fit(bags.means, targets, weights, held_out)
        self.scorer_, self.held_out_scores_ = _MeanTileScorer(fitted.scorer_), fitted.held_out_scores_
        self.notes_ = {"pooling": "mean"}
        return self
