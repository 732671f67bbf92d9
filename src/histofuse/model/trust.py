"""The threshold for an answer, and the confidence below which it is uncertain. Both come from held-out patients."""

from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.errors import OptionError
from histofuse.metrics.intervals import Resampled
from histofuse.metrics.outcomes import Outcomes
from histofuse.metrics.scores import HEADLINE, class_scores

FEWEST_PATIENTS_TO_PROMISE = 20  # of each class
_SMALLEST_SHARE_ANSWERED = 0.1  # an error rate measured on fewer images than this is luck
_LEAST_RECALL_TO_PROMISE = 0.5  # never finding a rare class gives a low error rate too
_CLEAR_OF_CHANCE = 1.2  # an answer this close to a toss-up is always uncertain


@dataclass(frozen=True)
class Trust:
    threshold: float  # of the positive class's probability; unused with more than two classes
    least_confidence: float
    error_rate: float  # that was aimed at
    error_rate_reached: bool
    held_out_patients: int  # of the rarest class; 0 if there were too few to calibrate
    held_out_score: float | None  # balanced patient accuracy on the inner folds
    sensitivity: float | None = None
    held_out_recalls: tuple[float | None, ...] = ()  # the share of each class's images that was called right

    def decide(self, probabilities: Matrix) -> Indices:
        return _decide(probabilities, self.threshold)

    def doubt(self) -> str:
        return f"less than {self.least_confidence:.0%} sure"

    def promise(self, by_patient: bool = True) -> str:
        """What `ok` can be taken to mean, in a sentence."""
        rule = f"An answer less than {self.least_confidence:.0%} sure is marked uncertain."
        if not by_patient:
            return f"{rule} Patients were ignored, so that is too trusting for new ones, and no rate is promised."
        if not self.held_out_patients:
            return f"There were too few patients to calibrate the probabilities, so no error rate is promised. {rule}"
        if not self.error_rate_reached:
            return f"{rule} No confidence kept held-out errors under {self.error_rate:.0%}, so no rate is promised."
        if self.held_out_patients < FEWEST_PATIENTS_TO_PROMISE:
            return (
                f"{rule} The rarest class had {self.held_out_patients} held-out patients, too few to promise an "
                f"error rate: that takes {FEWEST_PATIENTS_TO_PROMISE}."
            )
        if any(recall is not None and recall < _LEAST_RECALL_TO_PROMISE for recall in self.held_out_recalls):
            return f"{rule} It missed most of one class, so an answer marked ok does not rule that class out."
        return f"{rule} On held-out patients, at most {self.error_rate:.0%} of the other answers were wrong."


@dataclass(frozen=True)
class HeldOut:
    """Probabilities of training images from fits that had not seen their patients."""

    probabilities: Matrix
    targets: Indices
    patients: Indices
    weights: Vector


def fit_trust(held_out: HeldOut | None, error_rate: float, sensitivity: float | None) -> Trust:
    if held_out is None:
        if sensitivity:
            raise OptionError("--sensitivity needs held-out patients. Give at least 3 patients of each class.")
        return Trust(0.5, 1 - error_rate, error_rate, False, 0, None)
    probabilities, targets, weights = held_out.probabilities, held_out.targets, held_out.weights
    threshold = (
        _threshold_for(sensitivity, probabilities[targets == 1, 1], weights[targets == 1]) if sensitivity else 0.5
    )
    outcomes = Outcomes(targets, _decide(probabilities, threshold), probabilities, held_out.patients)
    least = _least_confidence(outcomes, weights, error_rate)
    scored = Resampled(outcomes)
    patients = int(scored.class_patients[scored.class_patients > 0].min())
    recalls = class_scores(scored.total)["sensitivity"][0].tolist()
    # On few patients a low cut-off is often luck. If confidences were even, 1 - 2 × rate would give the rate.
    floor = 1 - 2 * error_rate if patients < FEWEST_PATIENTS_TO_PROMISE else 0
    return Trust(
        threshold,
        max(1 - error_rate if least is None else least, floor, _CLEAR_OF_CHANCE / outcomes.classes),
        error_rate,
        least is not None,
        patients,
        scored.values[HEADLINE],
        sensitivity,
        tuple(None if np.isnan(recall) else recall for recall in recalls),
    )


def _decide(probabilities: Matrix, threshold: float) -> Indices:
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] >= threshold).astype(np.intp)
    return np.asarray(probabilities.argmax(axis=1))


def _threshold_for(sensitivity: float, positives: Vector, weights: Vector) -> float:
    """The highest threshold that finds that share of the positive images, counted plainly and by training weight."""
    order = np.argsort(-positives)
    found = np.minimum(np.cumsum(weights[order]) / weights.sum(), np.arange(1, len(order) + 1) / len(order))
    return float(positives[order[np.searchsorted(found, sensitivity - 1e-9)]])


def _least_confidence(outcomes: Outcomes, weights: Vector, error_rate: float) -> float | None:
    order = np.argsort(-outcomes.confidence, kind="stable")
    confidence, answered = outcomes.confidence[order], np.cumsum(weights[order])
    errors = np.cumsum((weights * ~outcomes.right)[order]) / answered
    ends_a_tie = np.r_[np.diff(confidence) < 0, True]
    usable = np.flatnonzero(ends_a_tie & (errors <= error_rate) & (answered >= _SMALLEST_SHARE_ANSWERED * answered[-1]))
    return float(confidence[usable[-1]]) if len(usable) else None
