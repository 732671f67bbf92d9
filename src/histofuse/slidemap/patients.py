"""What takes all the slides of a run: their doubts as a whole, and one row for each patient."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from histofuse.arrays import Vector
from histofuse.cohort.bags import BagInput, Tiles
from histofuse.cohort.places import places_of
from histofuse.model.bags import BagAnswer, unreadable_bag
from histofuse.model.model import Model
from histofuse.model.predictions import Predictions
from histofuse.slidemap.mapping import SlideMap, pooled_figures


def across_slides(
    model: Model, maps: Sequence[SlideMap], skipped: Sequence[str]
) -> tuple[list[SlideMap], dict[str, Vector] | None]:
    """Finish a run's maps, and give the columns of patients.csv. `skipped` has the patient of each unopened slide.

    A diagnosis becomes uncertain, as in `predict`, where many slides were unfamiliar. Only such a map is replaced.
    """
    patients = [*(own.patient for own in maps), *skipped]
    if model.card.bags is None:
        return list(maps), _pooled(maps, patients) if all(patients) else None
    classes = len(model.card.classes)
    unopened = unreadable_bag(model, "it does not open").answer
    answers = [own.diagnosis for own in maps if own.diagnosis] + [unopened] * len(skipped)
    bags = [BagAnswer(answer, Tiles([], [], places_of([])), np.empty((0, classes))) for answer in answers]
    predictions = Predictions.of_bags(model, [BagInput("", patient) for patient in patients], bags)
    finished = [
        own
        if predictions.answers.reason[row] == answers[row].reason[0]
        else replace(own, diagnosis=predictions.answers.take(np.array([row])))
        for row, own in enumerate(maps)
    ]
    return finished, predictions.patient_columns() if predictions.patients else None


def _pooled(maps: Sequence[SlideMap], patients: Sequence[str]) -> dict[str, Vector]:
    names, counts = np.unique(np.array(patients, dtype=object), return_counts=True)
    mapped: dict[str, list[SlideMap]] = {name: [] for name in names}
    for own in maps:
        mapped[own.patient].append(own)
    figures = [pooled_figures(own) if own else {} for own in mapped.values()]
    return {"patient": names, "slides": counts, "slides_used": np.array(list(map(len, mapped.values())))} | {
        column: np.array([own.get(column, np.nan) for own in figures]) for column in max(figures, key=len)
    }
