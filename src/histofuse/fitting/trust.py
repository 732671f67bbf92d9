"""Choose the threshold, and the limits for `ok`, by one-sided bounds over held-out patients."""

from dataclasses import dataclass, replace

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix, Vector
from histofuse.errors import OptionError
from histofuse.metrics.bounds import CONFIDENCE, patients_needed, upper_bound
from histofuse.metrics.intervals import Resampled
from histofuse.metrics.outcomes import Outcomes, mean_by
from histofuse.metrics.scores import HEADLINE, class_scores
from histofuse.model.trust import Obstacle, Trust, decide

# Whole percentages, and finer steps near certainty, where a model of a rare class puts most of its answers.
_LIMITS = np.r_[np.arange(1, 99) / 100, np.arange(981, 1000, 2) / 1000, np.arange(9991, 10_000, 2) / 10_000]
_CLEAR_OF_CHANCE = 1.2  # an answer this close to a toss-up is always uncertain
_THRESHOLDS_TRIED = 200


@dataclass(frozen=True)
class HeldOut:
    """Probabilities of some rows of a data set, from fits that had not seen their patients."""

    rows: Indices
    probabilities: Matrix
    targets: Indices
    patients: Indices

    def outcomes(self, threshold: float, members: Matrix | None = None) -> Outcomes:
        return Outcomes(self.targets, decide(self.probabilities, threshold, members), self.probabilities, self.patients)

    def of_patients(self) -> "HeldOut":
        """Average each patient's probabilities. A patient with images of several classes has no one answer."""
        names, first, patient = np.unique(self.patients, return_index=True, return_inverse=True)
        single = np.bincount(patient, self.targets != self.targets[first][patient]) == 0
        means = mean_by(patient, self.probabilities)
        return HeldOut(self.rows[first][single], means[single], self.targets[first][single], names[single])


def fit_trust(
    held_out: HeldOut | None, classes: int, error_rate: float, sensitivity: float | None, by_patient: bool = True
) -> Trust:
    """Fit the threshold and the limits. Without `by_patient`, the held-out units are images, which earn no `ok`."""
    never: tuple[Obstacle, ...] = ("few" if by_patient else "ignored",) * classes
    if held_out is None:
        if sensitivity:
            raise OptionError("--sensitivity needs held-out patients. Give at least 3 patients of each class.")
        return Trust(0.5, error_rate, never, never)
    threshold, shown = _threshold_for(sensitivity, held_out) if sensitivity else (0.5, None)
    scored = Resampled(held_out.outcomes(threshold))
    recalls = class_scores(scored.total)["sensitivity"][0].tolist()
    trust = Trust(
        threshold,
        error_rate,
        never,
        never,
        int(scored.class_patients[scored.class_patients > 0].min()),
        scored.values[HEADLINE],
        tuple(None if np.isnan(recall) else recall for recall in recalls),
        sensitivity,
        shown,
    )
    return with_limits(trust, held_out) if by_patient and held_out.probabilities.shape[1] == classes else trust


def with_limits(trust: Trust, held_out: HeldOut, members: Matrix | None = None) -> Trust:
    """Set the limits for `ok`. A patient may have one image, so their limit is never below an image's."""
    images = _limits(held_out.outcomes(trust.threshold, members), trust.error_rate)
    patients = _limits(held_out.of_patients().outcomes(trust.threshold, members), trust.error_rate, at_least=images)
    if patients[0] == "few" != images[0]:
        mixed: Obstacle = "mixed"
        patients = (mixed,) * len(patients)
    return replace(trust, limits=images, patient_limits=patients)


def _limits(
    outcomes: Outcomes, rate: float, at_least: tuple[float | Obstacle, ...] | None = None
) -> tuple[float | Obstacle, ...]:
    classes = range(outcomes.classes)
    of_class = [outcomes.take(outcomes.truth == label) for label in classes]
    if min(len(np.unique(own.patients)) for own in of_class) < patients_needed(rate):
        few: Obstacle = "few"
        return (few,) * len(classes)

    def limit(answer: int, floor: float | Obstacle) -> float | Obstacle:
        if isinstance(floor, str):
            return floor
        tried, given = _LIMITS[np.searchsorted(_LIMITS, floor) :], outcomes.take(outcomes.predicted == answer)
        wrong, answered = (_reaching(tried, given.confidence, given.patients, rows) for rows in (~given.right, True))
        tried = tried[upper_bound(wrong, answered) <= rate]
        if not len(tried):
            return "wrong"
        for other in of_class[:answer] + of_class[answer + 1 :]:
            missed = _reaching(tried, other.confidence, other.patients, other.predicted == answer)
            tried = tried[upper_bound(missed, np.unique(other.patients, return_counts=True)[1][:, None]) <= rate]
        return float(tried[0]) if len(tried) else "misses"

    return tuple(map(limit, classes, at_least or (_CLEAR_OF_CHANCE / len(classes),) * len(classes)))


def _reaching(levels: Vector, values: Vector, patients: Indices, counted: Mask | bool) -> Matrix:
    """Count, as (patients, levels), the `counted` rows whose value is at least each of some rising levels."""
    names, patient = np.unique(patients, return_inverse=True)
    steps = len(levels) + 1
    cells = patient * steps + np.searchsorted(levels, values, side="right")
    counts = np.bincount(cells, np.broadcast_to(counted, len(cells)), len(names) * steps).reshape(-1, steps)
    return counts[:, :0:-1].cumsum(axis=1)[:, ::-1]


def _threshold_for(sensitivity: float, held_out: HeldOut) -> tuple[float, float]:
    """Find the highest threshold whose bound reaches `sensitivity`, and that bound.

    It must hold with images counted equally, and with patients. Too few patients show no such threshold, whatever
    their record. It is then extrapolated from the spread of their log-odds, and the bound says how much is shown.
    """
    positive = held_out.targets == 1
    values, patients = held_out.probabilities[positive, 1], held_out.patients[positive]

    def bounds(thresholds: Vector) -> Vector:
        found = _reaching(np.r_[0, thresholds], values, patients, True)
        images, missed = found[:, :1], found[:, :1] - found[:, 1:]
        return 1 - np.maximum(upper_bound(missed, images), upper_bound(missed / images, np.ones_like(images)))

    tried = np.unique(np.quantile(values, np.linspace(0, 1 - sensitivity, _THRESHOLDS_TRIED), method="lower"))
    shown = bounds(tried)
    threshold = tried[np.flatnonzero(shown >= min(sensitivity, shown[0]))[-1]]
    if shown[0] < sensitivity:
        threshold = min(threshold, _tolerance_limit(values, len(np.unique(patients)), sensitivity))
    return float(threshold), float(bounds(np.r_[threshold])[0])


def _tolerance_limit(probabilities: Vector, patients: int, share: float) -> float:
    """Bound from below the probability that `share` of new images exceed, if their log-odds are normal."""
    from scipy.special import expit, logit, nctdtrit, ndtri

    log_odds, root = logit(np.clip(probabilities, 1e-12, 1 - 1e-12)), np.sqrt(patients)
    deviations = nctdtrit(max(patients - 1, 1), ndtri(min(share, 0.999)) * root, CONFIDENCE) / root
    return float(expit(log_odds.mean() - deviations * log_odds.std()))
