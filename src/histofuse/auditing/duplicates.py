"""Families of identical and nearly identical images, and what each one crosses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from histofuse.arrays import Indices
from histofuse.auditing.records import Family, ListedImage
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.splits import Fold
from histofuse.dataset.dataset import Dataset


def duplicate_families(dataset: Dataset, splits: Sequence[Fold]) -> list[Family]:
    """List the sets of copies, the worst first. Blank images are alike without being copies, and are not here."""
    prints, family, count = dataset.fingerprints, dataset.copies, len(dataset.cohort)
    rows = np.flatnonzero(np.bincount(family)[family] > 1)
    sides = np.array([_sides(count, fold) for fold in splits]).reshape(len(splits), count)
    table = {name: dataset.cohort.table[name].to_numpy() for name in ("patient", "specimen", "label")}
    listed = dict(zip(rows.tolist(), listed_images(dataset.cohort, rows), strict=True))
    families: list[Family] = []
    for members in pd.Series(rows).groupby(family[rows]).indices.values():
        own = rows[members]
        crosses = [f"{name}s" for name in ("label", "patient", "specimen") if len(set(table[name][own])) > 1]
        if "patients" in crosses and "specimens" in crosses:
            crosses.remove("specimens")
        families.append(
            {
                "exact": len(set(prints[own])) == 1,
                "crosses": crosses,
                "splits": [fold.repeat for fold, side in zip(splits, sides[:, own], strict=True) if np.ptp(side) == 2],
                "images": [listed[row] for row in own.tolist()],
            }
        )
    return sorted(families, key=lambda own: -len(own["crosses"]) - len(own["splits"]))


def listed_images(cohort: Cohort, rows: Indices) -> list[ListedImage]:
    cells = cohort.table.loc[rows, ["path", "patient", "label"]].itertuples()
    return [ListedImage(row=row, path=path, patient=patient, label=label) for row, path, patient, label in cells]


def _sides(count: int, fold: Fold) -> Indices:
    sides = np.zeros(count, dtype=np.int8)
    sides[fold.train], sides[fold.test] = -1, 1
    return sides.astype(np.intp)
