"""Curves through the outcomes, thinned to what a plot can show."""

from typing import NamedTuple

import numpy as np

from histofuse.arrays import Mask, Vector
from histofuse.metrics.outcomes import Outcomes

_MOST_POINTS = 400


class Curve(NamedTuple):
    x: Vector
    y: Vector


def roc_curve(outcomes: Outcomes, label: int) -> Curve:
    """Sensitivity against the false-positive rate, for one class against the rest."""
    hits, called = _sweep(outcomes.probabilities[:, label], outcomes.truth == label)
    false = called - hits
    return Curve(np.r_[0, false / max(false[-1], 1)], np.r_[0, hits / max(hits[-1], 1)])


def precision_recall_curve(outcomes: Outcomes, label: int) -> Curve:
    hits, called = _sweep(outcomes.probabilities[:, label], outcomes.truth == label)
    return Curve(hits / max(hits[-1], 1), hits / called)


def coverage_curve(outcomes: Outcomes) -> Curve:
    """Accuracy against the share of images answered, the most confident first."""
    right, answered = _sweep(outcomes.confidence, outcomes.right)
    return Curve(answered / answered[-1], right / answered)


def reliability_curve(outcomes: Outcomes, weights: Vector, bins: int = 8) -> Curve:
    """How often a probability came true: that of the positive class, or with more classes that of the answer."""
    binary = outcomes.classes == 2
    stated = outcomes.probabilities[:, 1] if binary else outcomes.confidence
    happened = outcomes.truth == 1 if binary else outcomes.right
    parts = np.array_split(np.argsort(stated, kind="stable"), min(bins, len(stated)))
    return Curve(
        *(np.array([np.average(of[part], weights=weights[part]) for part in parts]) for of in (stated, happened))
    )


def error_histogram(outcomes: Outcomes) -> Vector:
    """Counts of target minus probability, over every class, in 20 bins from -1 to 1."""
    return np.histogram(np.eye(outcomes.classes)[outcomes.truth] - outcomes.probabilities, 20, (-1, 1))[0]


def _sweep(score: Vector, wanted: Mask) -> tuple[Vector, Vector]:
    """As the threshold falls through the distinct scores: how many wanted rows are above it, and how many rows."""
    order = np.argsort(-score, kind="stable")
    ends = np.r_[np.flatnonzero(np.diff(score[order])), len(score) - 1]
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, _MOST_POINTS).round().astype(int))]
    return np.cumsum(wanted[order])[ends], ends + 1
