"""Identical images that carry different labels."""

import numpy as np

from histofuse.arrays import Indices, Vector
from histofuse.cohort.cohort import Cohort

UNKNOWN = 0  # the fingerprint of a blank or unread image, which is identical to nothing


def without_conflicts(cohort: Cohort, fingerprints: Vector) -> tuple[Indices, list[list[str]]]:
    """The rows to keep, and the paths left out: a sorted list for each image that has more than one label."""
    targets = cohort.targets
    _, first, picture = np.unique(fingerprints, return_index=True, return_inverse=True)
    disputed = np.isin(picture, picture[targets != targets[first][picture]]) & (fingerprints != UNKNOWN)
    groups: dict[int, list[str]] = {}
    for key, path in zip(picture[disputed].tolist(), cohort.table["path"][disputed].tolist(), strict=True):
        groups.setdefault(key, []).append(path)
    return np.flatnonzero(~disputed), sorted(map(sorted, groups.values()))
