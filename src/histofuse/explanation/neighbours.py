"""The labelled images that look most like another, to the model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix
from histofuse.cohort.duplicates import UNKNOWN
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.names import perhaps_one_patient
from histofuse.cohort.options import USUAL_TILE, DataOptions
from histofuse.cohort.people import people_of, person_in_name
from histofuse.dataset.dataset import Dataset, extract_dataset
from histofuse.errors import OptionError
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.model.model import Model

SHOWN = 6


class Neighbour(NamedTuple):
    image: ImageRef
    path: str
    patient: str
    label: str
    distance: float  # as a share of the median distance to the reference images


class Comparison(NamedTuple):
    neighbours: list[Neighbour]
    nearest_negative: Neighbour | None = None
    label: str = ""  # of the image's copy in the reference
    other_patients: bool = False  # whether the neighbours are known not to be of the image's own patient


@dataclass(frozen=True)
class Reference:
    dataset: Dataset
    vectors: Matrix
    negative: Mask
    groups: Indices  # equal for one patient's images, and for copies
    rows_of: dict[str, Indices]  # by `perhaps_one_patient`

    @classmethod
    def of(cls, model: Model, data: str | Path, options: DataOptions, compute: Compute) -> "Reference":
        """Load labelled data, and measure it as the model does."""
        classes = model.card.classes
        cohort = load_cohort(data, replace(options, target=model.card.target), classes=classes)
        side = min(model.card.image_shape or [USUAL_TILE])
        if cohort.layout == "slides" and not options.tile and side != USUAL_TILE:
            raise OptionError(f"{cohort.name} lists slides. Pass --tile {side}, to cut them like the model's images.")
        predictor = model.for_work(compute, len(cohort)).predictor
        dataset = extract_dataset(cohort, predictor.blocks, replace(compute, skip_unreadable=True))
        vectors = [
            predictor.embedded(piece) for piece in dataset.pieces(predictor.blocks, np.arange(len(dataset.cohort)))
        ]
        positive = model.card.positive
        negative = ~dataset.cohort.table["label"].isin(positive).to_numpy() & bool(positive)
        rows_of = dataset.cohort.table.groupby(dataset.cohort.table["patient"].map(perhaps_one_patient)).indices
        return cls(dataset, np.vstack(vectors), negative, dataset.groups, rows_of)

    def compared_with(self, vector: Matrix, fingerprint: int, path: str, patient: str) -> Comparison:
        """Find the nearest image of each of a few other patients, and the nearest of a negative class.

        The image's own patient is `patient`, or is in a public set's file name, or is that of its copy here.
        """
        table = self.dataset.cohort.table
        copies = np.flatnonzero((self.dataset.fingerprints == fingerprint) & (fingerprint != UNKNOWN))
        ids = [own for own in (*people_of([patient], [path]), person_in_name(path)) if own]
        own_rows = np.concatenate([copies, *(self.rows_of.get(perhaps_one_patient(own), copies) for own in ids)])
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors) - 2 * self.vectors @ vector + vector @ vector
        distances = np.sqrt(np.maximum(squares, 0))
        distances /= np.median(distances) or 1
        order = np.argsort(distances, kind="stable")
        order = order[~np.isin(self.groups[order], self.groups[own_rows])]
        one_each = order[np.sort(np.unique(self.groups[order], return_index=True)[1])]
        named = self.dataset.id_kind in ("patient", "image")

        def listed(rows: Indices) -> list[Neighbour]:
            return [
                Neighbour(
                    self.dataset.cohort.images[row],
                    table["path"][row],
                    table["patient"][row] if named else "",
                    table["label"][row],
                    float(distances[row]),
                )
                for row in rows
            ]

        return Comparison(
            listed(one_each[:SHOWN]),
            next(iter(listed(order[self.negative[order]][:1])), None),
            table["label"][copies[0]] if len(copies) else "",
            named and bool(ids or len(copies)),
        )
