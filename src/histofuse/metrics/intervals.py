"""95% intervals that allow for which patients were tested, and for which were trained on.

Resampling whole patients gives a score's variance over test patients. In cross-validation each pair of patients meets
twice, once on each side of a fit, and a chance likeness between them moves both their answers the same way. Where
there is nothing to learn, that about doubles the variance. So it is doubled here.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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
_TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """A score and its interval. None where it cannot be estimated."""

    value: float | None
    low: float | None = None
    high: float | None = None


class _Support(NamedTuple):
    """What the patients behind a score can show."""

    freedom: float  # degrees of freedom of its variance
    spotless: float  # the exact binomial bound under a score of 100%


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
        ranges = {"mcc": (-1, 1), "brier": (0, min(self._outcomes.classes - 1, 2))}
        return {
            name: self._estimate(
                value, self._draws[name], self._fewest, self._supports[name], *ranges.get(name, (0, 1))
            )
            for name, value in self.values.items()
        }

    def class_estimates(self) -> list[dict[str, Estimate]]:
        values, draws = class_scores(self.total), class_scores(self._resamples)
        return [
            {
                name: self._estimate(
                    values[name][0, label], draws[name][:, label], patients, self._support(self._counts[name][:, label])
                )
                for name in values
            }
            for label, patients in enumerate(self._counts["sensitivity"][0])
        ]

    def minus(self, other: "Resampled", name: str) -> Estimate:
        """Estimate the paired difference in one score."""
        value, draws = self.values[name] - other.values[name], self._draws[name] - other._draws[name]
        if (margin := self._margin(draws, self._fewest, self._supports[name])) is None:
            return Estimate(None if np.isnan(value) else value)
        return Estimate(value, max(value - margin, -1), min(value + margin, 1))

    def _estimate(
        self, value: float, draws: Vector, patients: int, support: _Support, least: float = 0, most: float = 1
    ) -> Estimate:
        """Give a Wilson interval, on the sample size that has this variance, which bends away from the range's ends."""
        if np.isnan(value) or (margin := self._margin(draws, patients, support)) is None:
            return Estimate(None if np.isnan(value) else float(value))
        span = most - least
        low = high = share = np.clip((value - least) / span, 0, 1)
        if varies := 0 < share < 1 and margin > 1e-9:
            pull = (margin / span) ** 2 / (share * (1 - share))
            reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
            low, high = (share + pull / 2 + np.array([-reach, reach])) / (1 + pull)
        if varies or share in (0, 1):  # no record is surer than a spotless one
            low, high = min(low, support.spotless), max(high, 1 - support.spotless)
        return Estimate(float(value), float(min(least + span * low, value)), float(max(least + span * high, value)))

    def _margin(self, draws: Vector, patients: int, support: _Support) -> float | None:
        from scipy.special import stdtrit

        defined = draws[np.isfinite(draws)]
        if patients < FEWEST_PATIENTS or len(defined) < (1 - _MOST_UNDEFINED) * len(draws):
            return None
        unbiased = defined.var() * (support.freedom + 1) / support.freedom
        return float(stdtrit(support.freedom, 1 - _TAIL) * np.sqrt(unbiased * (2 if self._outcomes.crossed else 1)))

    @cached_property
    def _units(self) -> Indices:
        """The independent unit of each patient, counted from 0."""
        if (groups := self._outcomes.groups) is None:
            return np.arange(self.patients)
        lowest = np.full(self.patients, groups.max())
        np.minimum.at(lowest, self._outcomes.patients, groups)
        return np.unique(lowest, return_inverse=True)[1]

    @cached_property
    def _unit_count(self) -> int:
        return int(self._units.max()) + 1

    @property
    def _fewest(self) -> int:
        """The patients that an overall score rests on: of two classes, those of the rarer."""
        inside = self._counts["sensitivity"][0]
        return int(inside[inside > 0].min()) if self._outcomes.classes == 2 else self._unit_count

    @cached_property
    def _counts(self) -> dict[str, Indices]:
        """For each score of each class, the patients in each of its denominators, as (denominators, classes)."""

        def with_and_without(labels: Indices) -> Indices:
            has = np.zeros((self._unit_count, self._outcomes.classes), dtype=bool)
            has[self._units[self._outcomes.patients], labels] = True
            return np.array([has.sum(axis=0), (has.sum(axis=1, keepdims=True) > has).sum(axis=0)])

        truth, called = with_and_without(self._outcomes.truth), with_and_without(self._outcomes.predicted)
        return {
            **dict.fromkeys(("patient_accuracy", "sensitivity"), truth[:1]),
            **dict.fromkeys(("specificity", "false_positive_rate"), truth[1:]),
            **dict.fromkeys(("auc", "f1"), truth),
            "precision": called[:1],
            "npv": called[1:],
        }

    @cached_property
    def _supports(self) -> dict[str, _Support]:
        tested, binary = self.class_patients > 0, self._outcomes.classes == 2
        inside = self._counts["sensitivity"][0, tested]
        return {
            **{
                name: self._support(own[:, 1]) if binary else self._support(own.min(axis=0)[tested], averaged=True)
                for name, own in self._counts.items()
            },
            **dict.fromkeys(("patient_accuracy", "image_accuracy", "brier"), self._support(np.r_[self._unit_count])),
            HEADLINE: self._support(inside, averaged=True),
            "mcc": self._support(inside),
        }

    def _support(self, counts: Indices, averaged: bool = False) -> _Support:
        """Join the parts of a score, each with so many patients, by Welch's formula for equal variances."""
        spotless = _spotless(counts if averaged else counts.min(keepdims=True))
        counts = np.maximum(counts, 2)
        freedom = np.sum(1 / counts) ** 2 / np.sum(1 / (counts**2.0 * (counts - 1)))
        return _Support(max(min(freedom, self._unit_count - 1), 1), spotless)

    @cached_property
    def _resamples(self) -> Tally:
        random = np.random.default_rng(0)
        clusters = min(self._unit_count, _MOST_CLUSTERS)
        parts = tally(self._outcomes, random.permutation(self._unit_count)[self._units] % clusters, _RANK_BINS)
        drawn = random.integers(clusters, size=(RESAMPLES, clusters)) + clusters * np.arange(RESAMPLES)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=RESAMPLES * clusters)
        return parts.combined(counts.reshape(RESAMPLES, clusters).astype(float))

    @cached_property
    def _draws(self) -> dict[str, Vector]:
        return overall_scores(self._resamples)


def _spotless(counts: Indices) -> float:
    """Find the lowest mean of some true shares under which all of so many patients each could well be right."""
    some = np.sort(counts[counts > 0])
    for uncertain in range(len(some), 0, -1):  # the likeliest shares follow the counts, until they reach 1
        own = some[:uncertain]
        shares = own * np.exp((np.log(_TAIL) - own @ np.log(own)) / own.sum())
        if shares[-1] <= 1:
            return float((shares.sum() + len(some) - uncertain) / len(counts))
    return 0
