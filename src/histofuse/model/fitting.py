"""Fit a method to some rows of a data set. Nothing here reads any other row."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from histofuse.arrays import Indices
from histofuse.errors import DataError, OptionError
from histofuse.model.dataset import Dataset
from histofuse.model.familiarity import MOST_REFERENCES, Familiarity, fit_familiarity
from histofuse.model.fitted import Fitted, Head, blocks_of, embedded, embedding_blocks
from histofuse.model.method import Method
from histofuse.model.stage_fitting import Stage, fit_stage
from histofuse.model.trust import fit_trust


class Fit(NamedTuple):
    fitted: Fitted
    prevalence: list[float]  # of each first-stage class, as weighed in training
    notes: dict[str, Any]  # from the first stage's learner


def fit_method(
    method: Method,
    dataset: Dataset,
    rows: Indices,
    seed: int = 0,
    sensitivity: float | None = None,
    subtype_rows: Indices | None = None,
) -> Fit:
    """In two stages, the subtypes are learned from `subtype_rows`, which may hold more magnifications than `rows`."""
    table, classes = dataset.cohort.table, len(dataset.cohort.classes)
    check_sensitivity(sensitivity, classes)
    if len(np.unique(dataset.targets[rows])) < 2:
        raise DataError(f"the usable images of {dataset.cohort.name} are of one class. Give images of another.")
    diagnoses = np.full(len(table), -1)
    diagnoses[rows], names = pd.factorize(table["diagnosis"].iloc[rows], sort=True)
    second = []
    if method.recipe.two_stage and classes > 2 and len(names) > 1 and not table["label"].equals(table["diagnosis"]):
        first = fit_stage(method, dataset, rows, diagnoses, len(names), seed)
        if (table.iloc[rows].groupby("label")["diagnosis"].nunique() > 1).any():
            raise DataError("a subtype is listed under two diagnoses, so there cannot be two stages. Check the table.")
        pool = rows if subtype_rows is None else subtype_rows
        members = [pool[(table["diagnosis"].iloc[pool] == name).to_numpy()] for name in names]
        second = [fit_stage(method, dataset, own, dataset.targets, classes, seed).classifier for own in members]
    else:
        first = fit_stage(method, dataset, rows, dataset.targets, classes, seed)
    trust = fit_trust(first.held_out, method.recipe.error_rate, sensitivity)
    head = Head(classes, first.classifier, second, trust, _familiarity(method, dataset, rows, first, seed))
    return Fit(Fitted(method, head), first.prevalence, first.notes)


def check_sensitivity(sensitivity: float | None, classes: int) -> None:
    if sensitivity is None:
        return
    if not 0 < sensitivity <= 1:
        raise OptionError(f"--sensitivity is {sensitivity:g}. Give a share up to 1, such as 0.95.")
    if classes != 2:
        raise OptionError(f"--sensitivity needs two classes, and there are {classes}. Leave it out.")


def _familiarity(method: Method, dataset: Dataset, rows: Indices, stage: Stage, seed: int) -> Familiarity:
    if len(rows) > MOST_REFERENCES:
        rows = np.sort(np.random.default_rng(seed).choice(rows, MOST_REFERENCES, replace=False))
    matrices = dataset.rows_of(embedding_blocks(stage.classifier, blocks_of(method, stage.classifier)), rows)
    vectors = embedded(stage.classifier, [matrix[:] for matrix in matrices])
    return fit_familiarity(dataset.profiles[rows], vectors, dataset.groups[rows])
