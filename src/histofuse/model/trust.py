"""The rule that turns probabilities into an answer, and the rule by which the model abstains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.metrics.bounds import CONFIDENCE, patients_needed

Obstacle = Literal["ignored", "few", "mixed", "wrong", "misses", "unmeasured"]

_OBSTACLES: dict[Obstacle, str] = {
    "ignored": "patients were ignored in training, so nothing shows an error rate on new ones",
    "few": "showing an error rate of {rate} takes {needed} held-out patients of each class",
    "mixed": "few held-out patients had images of one class only, so nothing shows an error rate for a diagnosis",
    "wrong": "held-out patients do not show that at most {rate} of such answers are wrong",
    "misses": "held-out patients do not show that at most {rate} of each other class gets this answer",
    "unmeasured": "the model file holds no bound on its errors; training it again gives one",
}


@dataclass(frozen=True)
class Trust:
    """What held-out patients showed. A limit is the probability from which an answer is `ok`, or why it never is."""

    threshold: float  # of the positive class's probability; unused with more than two classes
    error_rate: float
    limits: tuple[float | Obstacle, ...]  # for each class
    patient_limits: tuple[float | Obstacle, ...]  # the same for a patient's mean probability
    held_out_patients: int = 0  # of the rarest class; 0 if there were too few to calibrate
    held_out_score: float | None = None  # balanced patient accuracy on the inner folds
    held_out_recalls: tuple[float | None, ...] = ()  # the share of each class's images that was called right
    sensitivity: float | None = None  # that was asked for
    sensitivity_shown: float | None = None  # its lower bound at `threshold`

    def doubts(self, probabilities: Matrix, predicted: Indices, of_patients: bool = False) -> Vector:
        """Say why each answer is uncertain. The text is empty for one that can be relied on."""
        limits = self.patient_limits if of_patients else self.limits
        least = np.array([np.inf if isinstance(limit, str) else limit for limit in limits])
        reasons = np.array([self._doubt(limit) for limit in limits], dtype=object)
        return np.where(probabilities[np.arange(len(predicted)), predicted] >= least[predicted], "", reasons[predicted])

    def reasons(self) -> set[str]:
        """List all that `doubts` can say of an image."""
        return {self._doubt(limit) for limit in self.limits}

    def promise(self, classes: Sequence[str]) -> str:
        """Say what `ok` can be taken to mean."""
        limits = dict(zip(classes, self.limits, strict=True))
        earned = [
            f"'{name}' from {percent(limit)} sure" for name, limit in limits.items() if not isinstance(limit, str)
        ]
        never: dict[str, list[str]] = {}
        for name, limit in limits.items():
            if isinstance(limit, str):
                never.setdefault(self._doubt(limit), []).append(f"'{name}'")
        if not earned and len(never) == 1:
            return f"No answer is marked ok: {next(iter(never))}."
        lines = [f"An answer of {' or '.join(names)} is never ok: {why}." for why, names in never.items()]
        rate = percent(self.error_rate)
        shown = (
            f"An answer is marked ok if it is {', or '.join(earned)}. By a {CONFIDENCE:.0%} bound over held-out "
            f"patients, at most {rate} of such answers are wrong where the classes are as common as in training, "
            f"and at most {rate} of any other class gets one."
        )
        return " ".join([shown] * bool(earned) + lines)

    def _doubt(self, limit: float | Obstacle) -> str:
        if isinstance(limit, str):
            return _OBSTACLES[limit].format(rate=percent(self.error_rate), needed=patients_needed(self.error_rate))
        return f"less than {percent(limit)} sure"


def decide(probabilities: Matrix, threshold: float, members: Matrix | None = None) -> Indices:
    """Choose a class for each row. With `members`, which marks the subtypes of each diagnosis, the diagnosis first."""
    if members is not None:
        return np.asarray((probabilities * members[decide(probabilities @ members.T, threshold)]).argmax(axis=1))
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] >= threshold).astype(np.intp)
    return np.asarray(probabilities.argmax(axis=1))


def percent(share: float) -> str:
    return f"{100 * share:.5g}%"
