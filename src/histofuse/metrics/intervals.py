"""95% intervals from resampling whole patients."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from histofuse.arrays import Indices, Vector
from histofuse.metrics.outcomes import Outcomes
from histofuse.metrics.scores import HEADLINE, class_scores, overall_scores
from histofuse.metrics.tally import Tally, tally

RESAMPLES = 2000
FEWEST_PATIENTS = 3  # of a class, for an interval
_MOST_CLUSTERS = 500  # more patients than this are resampled in random bundles, which has the same variance
_RANK_BINS = 256
_MOST_UNDEFINED = 0.1


@dataclass(frozen=True)
class Estimate:
    """A score and its interval. None where it cannot be estimated."""

    value: float | None
    low: float | None = None
    high: float | None = None


class Resampled:
    """The scores of some outcomes. Two of these over the same rows share their resamples, so they can be paired."""

    def __init__(self, outcomes: Outcomes) -> None:
        known, patients = np.unique(outcomes.patients, return_inverse=True)
        self._outcomes, self.patients = replace(outcomes, patients=patients), len(known)
        self.total = tally(self._outcomes, np.zeros(self.patients, dtype=np.intp), len(outcomes))
        self.class_patients = self.total.class_scores[0, :, 1].astype(int)

    @cached_property
    def values(self) -> dict[str, float]:
        return {name: float(values[0]) for name, values in overall_scores(self.total).items()}

    def estimates(self) -> dict[str, Estimate]:
        each, tested = self._bounds, self.class_patients > 0
        bounds = {name: own[1] if self._outcomes.classes == 2 else own[tested].mean() for name, own in each.items()}
        bounds |= dict.fromkeys(("patient_accuracy", "image_accuracy", "brier"), _bound(self.patients))
        bounds |= {HEADLINE: each["patient_accuracy"][tested].mean(), "mcc": _bound(self.class_patients[tested].min())}
        return {
            name: _estimate(value, self._draws[name], self._fewest, bounds[name]) for name, value in self.values.items()
        }

    def class_estimates(self) -> list[dict[str, Estimate]]:
        values, draws = class_scores(self.total), class_scores(self._resamples)
        return [
            {
                name: _estimate(values[name][0, label], draws[name][:, label], patients, self._bounds[name][label])
                for name in values
            }
            for label, patients in enumerate(self.class_patients)
        ]

    def minus(self, other: "Resampled", name: str) -> Estimate:
        """The paired difference in one score."""
        differences = self._draws[name] - other._draws[name]
        return _estimate(self.values[name] - other.values[name], differences, self._fewest)

    @property
    def _fewest(self) -> int:
        """The patients that an overall score rests on: of two classes, those of the rarer."""
        return int(self.class_patients[self.class_patients > 0].min()) if self._outcomes.classes == 2 else self.patients

    @cached_property
    def _bounds(self) -> dict[str, Vector]:
        """For each score of each class, how low a spotless one could be, given the patients in its denominator."""

        def with_and_without(labels: Indices) -> tuple[Vector, Vector]:
            has = np.zeros((self.patients, self._outcomes.classes), dtype=bool)
            has[self._outcomes.patients, labels] = True
            return _bound(has.sum(axis=0)), _bound((has.sum(axis=1, keepdims=True) > has).sum(axis=0))

        inside, outside = with_and_without(self._outcomes.truth)
        called, rejected = with_and_without(self._outcomes.predicted)
        return {
            **dict.fromkeys(("patient_accuracy", "sensitivity"), inside),
            **dict.fromkeys(("specificity", "false_positive_rate"), outside),
            **dict.fromkeys(("auc", "f1"), np.minimum(inside, outside)),
            "precision": called,
            "npv": rejected,
        }

    @cached_property
    def _resamples(self) -> Tally:
        random = np.random.default_rng(0)
        clusters = min(self.patients, _MOST_CLUSTERS)
        parts = tally(self._outcomes, random.permutation(self.patients) % clusters, _RANK_BINS)
        drawn = random.integers(clusters, size=(RESAMPLES, clusters)) + clusters * np.arange(RESAMPLES)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=RESAMPLES * clusters)
        return parts.combined(counts.reshape(RESAMPLES, clusters).astype(float))

    @cached_property
    def _draws(self) -> dict[str, Vector]:
        return overall_scores(self._resamples)


def _bound(patients: Any) -> Any:
    """The exact binomial bound under a score of 100%."""
    return np.where(patients > 0, 0.025 ** (1 / np.maximum(patients, 1)), 0)


def _estimate(value: float, draws: Vector, patients: int, bound: float | None = None) -> Estimate:
    if np.isnan(value):
        return Estimate(None)
    defined = draws[np.isfinite(draws)]
    if patients < FEWEST_PATIENTS or len(defined) < (1 - _MOST_UNDEFINED) * len(draws):
        return Estimate(float(value))
    low, high = np.quantile(defined, [0.025, 0.975])
    if bound is not None and low == high and value in (0, 1):  # no resample of a spotless record holds a mistake
        low, high = (bound, 1) if value else (0, 1 - bound)
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))
