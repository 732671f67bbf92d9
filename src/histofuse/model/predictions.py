"""A model's answers for named images, and for their patients."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from histofuse.arrays import Vector
from histofuse.metrics.outcomes import mean_by
from histofuse.model.answers import OK, UNCERTAIN, UNFAMILIAR, UNREADABLE, Answers
from histofuse.model.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Predictions:
    """`table` has a row for each input. `patient_table` has one for each patient, if patients were given."""

    model: Model
    paths: list[str]
    patients: list[str] | None
    answers: Answers

    @cached_property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())

    @cached_property
    def patient_table(self) -> "pd.DataFrame | None":
        import pandas as pd

        return pd.DataFrame(self.patient_columns()) if self.patients else None

    @property
    def unreadable(self) -> list[dict[str, str]]:
        rows = np.flatnonzero(self.answers.status == UNREADABLE)
        return [{"path": self.paths[row], "reason": self.answers.reason[row]} for row in rows]

    def columns(self) -> dict[str, Vector]:
        given = {"path": self.paths} | ({"patient": self.patients} if self.patients else {})
        named = {name: np.array(column, dtype=object) for name, column in given.items()}
        return named | self.answers.columns(self.model.card.classes)

    def patient_columns(self) -> dict[str, Vector]:
        """The mean probability of each patient's familiar images or, if they have none, of the readable ones."""
        names, patient = np.unique(np.array(self.patients, dtype=object), return_inverse=True)
        head, status = self.model.fitted.head, self.answers.status
        readable = status != UNREADABLE
        familiar = readable & (status != UNFAMILIAR)
        images, read, known = (
            np.bincount(patient, rows, len(names)).astype(int) for rows in (None, readable, familiar)
        )
        used = np.where(known[patient] > 0, familiar, readable)
        probabilities = mean_by(patient, np.nan_to_num(self.answers.probabilities), used)
        answers = Answers(
            probabilities, head.decide(probabilities), np.full(len(names), OK, object), np.full(len(names), "", object)
        )
        doubtful = head.confidence(probabilities, answers.predicted) < head.trust.least_confidence
        answers.status[doubtful], answers.reason[doubtful] = UNCERTAIN, head.trust.doubt()
        strange = 2 * known < read
        answers.status[strange], answers.reason[strange] = UNFAMILIAR, "most of their images are unfamiliar"
        answers.mark_unreadable(dict.fromkeys(np.flatnonzero(read == 0).tolist(), "none of their images can be read"))
        counts = {"patient": names, "images": images, "images_used": np.bincount(patient, used).astype(int)}
        return counts | answers.columns(self.model.card.classes)
