"""The labelled images that look most like another, to the model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix
from histofuse.cohort.layouts.slide_table import USUAL_TILE
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions
from histofuse.errors import OptionError
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.model.dataset import Dataset, extract_dataset
from histofuse.model.model import Model

SHOWN = 6


class Neighbour(NamedTuple):
    image: ImageRef
    path: str
    patient: str
    label: str
    distance: float  # as a share of the median distance to the reference images


@dataclass(frozen=True)
class Reference:
    dataset: Dataset
    vectors: Matrix
    negative: Mask

    @classmethod
    def of(cls, model: Model, data: str | Path, options: DataOptions, compute: Compute) -> "Reference":
        """For a model of subtypes, the negative class is the benign diagnosis."""
        classes = model.card.classes
        cohort = load_cohort(data, replace(options, target=model.card.target), classes=classes)
        side = min(model.card.image_shape)
        if cohort.layout == "slides" and not options.tile and side != USUAL_TILE:
            raise OptionError(f"{cohort.name} lists slides. Pass --tile {side}, to cut them like the model's images.")
        fitted = model.for_work(compute, len(cohort)).fitted
        dataset = extract_dataset(cohort, fitted.blocks, replace(compute, skip_unreadable=True))
        vectors = [fitted.embedded(piece) for piece in dataset.pieces(fitted.blocks, np.arange(len(dataset.cohort)))]
        table = dataset.cohort.table
        negative = table["label"] == classes[0] if len(classes) == 2 else table["diagnosis"].str.casefold() == "benign"
        return cls(dataset, np.vstack(vectors), negative.to_numpy())

    def nearest(self, vector: Matrix, fingerprint: int) -> tuple[list[Neighbour], Neighbour | None]:
        """The nearest few, and the nearest of the negative class. The image itself is passed over."""
        cohort = self.dataset.cohort
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors) - 2 * self.vectors @ vector + vector @ vector
        distances = np.sqrt(np.maximum(squares, 0))
        distances /= np.median(distances) or 1
        order = np.argsort(distances, kind="stable")
        order = order[self.dataset.fingerprints[order] != fingerprint]

        def listed(rows: Indices) -> list[Neighbour]:
            table = cohort.table
            return [
                Neighbour(
                    cohort.images[row],
                    table["path"][row],
                    table["patient"][row],
                    table["label"][row],
                    float(distances[row]),
                )
                for row in rows
            ]

        negatives = order[self.negative[order]]
        return listed(order[:SHOWN]), next(iter(listed(negatives[:1])), None)
