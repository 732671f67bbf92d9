"""Labelled images and what is known of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from histofuse.arrays import Indices, Matrix
from histofuse.cohort.places import Places
from histofuse.images.ref import ImageRef


@dataclass(frozen=True)
class Cohort:
    """`table` has a row for each of `images`, a fresh index, and these columns:

    path           the image's name in outputs: relative to the folder, or as the table gave it
    origin         where to look for it in a message, such as "row 17"; empty for a folder
    label          the class to learn: the diagnosis or the subtype, as asked
    diagnosis      the coarse class, whatever the target
    patient        empty when `has_patients` is false
    specimen       BreaKHis's slide folder, which its papers call a patient; elsewhere the patient
    magnification  such as "100X"; empty when unknown
    mpp            microns a pixel; NaN when unknown
    site           where it came from, if a table says; else empty
    group          its value in the column of --group; empty without one
    official       "train", "valid" or "test" where the data brings its own split; else empty
    bag            the name of the bag that it is in; empty in a cohort without bags
    slide_label    the diagnosis of an annotated tile's whole slide; else empty
    slide, x, y, side  its `Places`
    """

    name: str
    layout: str
    images: list[ImageRef]
    table: pd.DataFrame
    classes: tuple[str, ...]  # with two classes: (negative, positive)
    has_patients: bool
    meanings: dict[str, str] = field(default_factory=dict)  # what a label means, where it is known
    synthetic: bool = False
    notes: tuple[str, ...] = ()  # sentences for the user, such as which files were passed over
    features: Matrix | None = None  # the user's own, with a row for each image
    has_pixels: bool = True  # false where there are only features
    group: str | None = None  # the column of --group, whose whole values are held out
    headings: Mapping[str, str] = field(default_factory=dict)  # from --column, for the run's other tables
    folders: tuple[str, ...] = ()  # that the paths count from

    def __len__(self) -> int:
        return len(self.images)

    @property
    def targets(self) -> Indices:
        """Each image's position in `classes`."""
        return np.asarray(pd.Index(self.classes).get_indexer(self.table["label"]), dtype=np.intp)

    @property
    def diagnoses(self) -> dict[str, str]:
        """The diagnosis of each class. Empty unless the classes are subtypes, each of one diagnosis."""
        pairs = self.table[["label", "diagnosis"]].drop_duplicates()
        are_subtypes = pairs["label"].is_unique and not pairs["label"].equals(pairs["diagnosis"])
        return dict(pairs.to_numpy().tolist()) if are_subtypes else {}

    @property
    def places(self) -> Places:
        return Places(*(self.table[name].to_numpy() for name in Places._fields))

    @property
    def has_bags(self) -> bool:
        return bool(len(self) and self.table["bag"].iloc[0])

    @property
    def bag_numbers(self) -> Indices:
        """Each image's row in `of_bags`. A second cohort to test on may reuse the first's names."""
        return np.asarray(self.table.groupby(["official", "bag"]).ngroup(), dtype=np.intp)

    def of_bags(self) -> "Cohort":
        """Give the cohort with a row for each bag, which its first image stands for."""
        if not self.has_bags:
            return self
        first = self.take(np.unique(self.bag_numbers, return_index=True)[1])
        return replace(first, table=first.table.assign(path=first.table["bag"]))

    def take(self, rows: Indices) -> "Cohort":
        """The cohort of these rows, with the same classes."""
        table = self.table.iloc[rows].reset_index(drop=True)
        features = None if self.features is None else self.features[rows]
        return replace(self, images=[self.images[row] for row in rows], table=table, features=features)
