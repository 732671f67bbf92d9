"""Families of identical and nearly identical images, and what each one crosses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from histofuse.arrays import Indices, Matrix
from histofuse.auditing.near_duplicates import THUMBNAIL, near_pairs, signatures
from histofuse.cohort.splits import Fold
from histofuse.extraction import profile
from histofuse.model.dataset import Dataset


def duplicate_families(dataset: Dataset, thumbnails: Matrix, splits: Sequence[Fold]) -> list[dict[str, Any]]:
    """The worst first. Blank images are alike without being copies, so they are listed elsewhere."""
    prints, count = dataset.fingerprints, len(dataset.cohort)
    _, first, picture = np.unique(prints, return_index=True, return_inverse=True)
    known = np.flatnonzero(prints != 0)
    detailed = ~profile.is_blank(dataset.profiles) & (dataset.profiles[:, profile.SHAPE].min(axis=1) >= THUMBNAIL)
    searched = first[detailed[first]]
    links = np.vstack(
        [np.column_stack([known, first[picture[known]]]), searched[near_pairs(signatures(thumbnails[searched]))]]
    )
    family = connected_components(coo_array((np.ones(len(links)), links.T), shape=(count, count)), directed=False)[1]
    rows = np.flatnonzero(np.bincount(family)[family] > 1)
    sides = np.array([_sides(count, fold) for fold in splits]).reshape(len(splits), count)
    table = {name: dataset.cohort.table[name].to_numpy() for name in ("path", "patient", "specimen", "label")}
    families = []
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
                "images": [
                    {"row": int(row), **{name: table[name][row] for name in ("path", "patient", "label")}}
                    for row in own
                ],
            }
        )
    return sorted(families, key=lambda own: -len(own["crosses"]) - len(own["splits"]))


def _sides(count: int, fold: Fold) -> Indices:
    sides = np.zeros(count, dtype=np.int8)
    sides[fold.train], sides[fold.test] = -1, 1
    return sides.astype(np.intp)
