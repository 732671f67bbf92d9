"""Whether ids are batches and not people: one person's images are alike, and a batch's are no more so than any."""

import numpy as np
import pandas as pd

from histofuse.arrays import Matrix
from histofuse.cohort.cohort import Cohort

_ALIKE_ANYWAY = ["label", "magnification", "official"]
_LEAST_OF_PEOPLE = 0.1  # an intraclass correlation; those of the public cohorts are 0.16 to 0.55
_BY_CHANCE, _WRONGLY_ACCUSED = 0.001, 0.025


def ids_are_batches(cohort: Cohort, traits: Matrix) -> bool:
    """True only if images of one id are not clearly alike in `traits`, and clearly less alike than a person's.

    This is an analysis of variance of the traits' ranks, by id, within each class and magnification.
    """
    from scipy.special import fdtr, fdtrc

    has_id = (cohort.table["patient"] != "").to_numpy()
    table = cohort.table[has_id]
    stratum, cell = (table.groupby(by).ngroup().to_numpy() for by in (_ALIKE_ANYWAY, [*_ALIKE_ANYWAY, "patient"]))
    sizes = np.bincount(cell)
    across, within = len(sizes) - len(np.unique(stratum)), len(cell) - len(sizes)  # degrees of freedom
    if not across or not within:
        return False
    ranks = pd.DataFrame(traits[has_id]).groupby(stratum).rank(pct=True)
    ranks -= ranks.groupby(stratum).transform("mean")
    residuals = (ranks - ranks.groupby(cell).transform("mean")).to_numpy()
    scatter = residuals.T @ residuals
    if not (spread := np.trace(scatter)):
        return False
    ratio = (np.sum(ranks.to_numpy() ** 2) - spread) / across / (spread / within)
    independent_traits = spread**2 / np.sum(scatter**2)  # Box (1954)
    freedom = across * independent_traits, within * independent_traits
    images_each = (len(cell) - np.sum(sizes[cell] / np.bincount(stratum)[stratum])) / across
    of_people = 1 + images_each * _LEAST_OF_PEOPLE / (1 - _LEAST_OF_PEOPLE)
    return bool(fdtrc(*freedom, ratio) > _BY_CHANCE and fdtr(*freedom, ratio / of_people) < _WRONGLY_ACCUSED)
