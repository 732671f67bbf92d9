"""A model's answers for named images, and for their patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from histofuse.arrays import Vector
from histofuse.cohort.bags import BagInput
from histofuse.model.answers import UNREADABLE, Answers
from histofuse.model.bags import BagAnswer, tile_table
from histofuse.model.model import Model, numbered
from histofuse.model.patients import images_used, patient_answers

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Predictions:
    """`table` has a row for each input. `patient_table` has one for each patient, if patients were given."""

    model: Model
    paths: list[str]
    patients: list[str] | None
    answers: Answers
    bags: Sequence[BagAnswer] = ()  # for a model of bags: the tiles behind each answer

    @cached_property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())

    @cached_property
    def patient_table(self) -> "pd.DataFrame | None":
        import pandas as pd

        return pd.DataFrame(self.patient_columns()) if self.patients else None

    @cached_property
    def tile_table(self) -> "pd.DataFrame | None":
        import pandas as pd

        return pd.DataFrame(self.tile_columns()) if self.bags else None

    @classmethod
    def of_bags(cls, model: Model, inputs: Sequence[BagInput], bags: Sequence[BagAnswer]) -> "Predictions":
        patients = [bag.patient for bag in inputs] if all(bag.patient for bag in inputs) else None
        answers = model.predictor.in_company(Answers.joined([bag.answer for bag in bags]), numbered(patients))
        return cls(model, [bag.name for bag in inputs], patients, answers, bags)

    def tile_columns(self) -> dict[str, Vector]:
        tiles, evidence = [bag.tiles for bag in self.bags], [bag.evidence for bag in self.bags]
        return tile_table(self.paths, tiles, evidence, self.model.card.classes)

    @property
    def unreadable(self) -> list[dict[str, str]]:
        rows = np.flatnonzero(self.answers.status == UNREADABLE)
        return [{"path": self.paths[row], "reason": self.answers.reason[row]} for row in rows]

    def columns(self) -> dict[str, Vector]:
        given = {"path": self.paths} | ({"patient": self.patients} if self.patients else {})
        named = {name: np.array(column, dtype=object) for name, column in given.items()}
        return named | self.answers.columns(self.model.card.classes)

    def patient_columns(self) -> dict[str, Vector]:
        names, patients = np.unique(np.array(self.patients, dtype=object), return_inverse=True)
        used = np.bincount(patients, images_used(self.answers, patients)).astype(int)
        counts = {"patient": names, "images": np.bincount(patients), "images_used": used}
        return counts | patient_answers(self.model.predictor, self.answers, patients).columns(self.model.card.classes)
