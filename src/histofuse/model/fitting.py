"""Fit a method to some rows of a data set. Nothing here reads any other row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from histofuse.arrays import Indices, Matrix
from histofuse.errors import DataError, OptionError
from histofuse.model.dataset import Dataset
from histofuse.model.familiarity import MOST_REFERENCES, Familiarity, fit_familiarity, with_shares
from histofuse.model.fitted import Fitted, Head, blocks_of, embedded, embedding_blocks
from histofuse.model.method import Method
from histofuse.model.stage_fitting import Stage, fit_stage
from histofuse.model.trust_fitting import HeldOut, fit_trust, with_limits

_MOST_CHECKED = 3000  # training images whose familiarity is measured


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
    second: list[Stage] = []
    if method.recipe.two_stage and classes > 2 and len(names) > 1 and not table["label"].equals(table["diagnosis"]):
        first = fit_stage(method, dataset, rows, diagnoses, len(names), seed)
        if (table.iloc[rows].groupby("label")["diagnosis"].nunique() > 1).any():
            raise DataError("a subtype is listed under two diagnoses, so there cannot be two stages. Check the table.")
        pool = rows if subtype_rows is None else subtype_rows
        members = [pool[(table["diagnosis"].iloc[pool] == name).to_numpy()] for name in names]
        second = [fit_stage(method, dataset, own, dataset.targets, classes, seed) for own in members]
    else:
        first = fit_stage(method, dataset, rows, dataset.targets, classes, seed)
    trust = fit_trust(first.held_out, classes, method.recipe.error_rate, sensitivity, dataset.by_patient)
    subtypes = [stage.classifier for stage in second]
    head = Head(classes, first.classifier, subtypes, trust, _familiarity(method, dataset, rows, first, seed))
    if second and dataset.by_patient and first.held_out:
        held_out = _held_out_subtypes(method, dataset, first.held_out, second, members)
        head = replace(head, trust=with_limits(trust, held_out, head.members))
    return Fit(Fitted(method, head), first.prevalence, first.notes)


def check_sensitivity(sensitivity: float | None, classes: int) -> None:
    if sensitivity is None:
        return
    if not 0 < sensitivity <= 1:
        raise OptionError(f"--sensitivity is {sensitivity:g}. Give a share up to 1, such as 0.95.")
    if classes != 2:
        raise OptionError(f"--sensitivity needs two classes, and there are {classes}. Leave it out.")


def _held_out_subtypes(
    method: Method, dataset: Dataset, diagnoses: HeldOut, second: list[Stage], members: list[Indices]
) -> HeldOut:
    """Join the stages' probabilities, for the rows that every stage can answer without having seen their patient."""
    rows, classes = diagnoses.rows, len(dataset.cohort.classes)
    within = np.full((len(second), len(rows), classes), np.nan)
    for own, stage, trained in zip(within, second, members, strict=True):
        blocks = blocks_of(method, stage.classifier)
        unseen = ~np.isin(dataset.groups[rows], dataset.groups[trained]) | (not blocks)
        if unseen.any():
            matrices = dataset.rows_of(list(blocks.values()), rows[unseen])
            features = {name: matrix[:] for name, matrix in zip(blocks, matrices, strict=True)}
            own[unseen] = stage.classifier.probabilities(features, unseen.sum(), classes)
        if stage.held_out:
            _, here, there = np.intersect1d(rows, stage.held_out.rows, return_indices=True)
            own[here] = stage.held_out.probabilities[there]
    joint = np.einsum("nd,dnk->nk", diagnoses.probabilities, within)
    known = np.isfinite(joint).all(axis=1)
    return HeldOut(rows[known], joint[known], dataset.targets[rows[known]], diagnoses.patients[known])


def _familiarity(method: Method, dataset: Dataset, rows: Indices, stage: Stage, seed: int) -> Familiarity:
    blocks = embedding_blocks(stage.classifier, blocks_of(method, stage.classifier))

    def described(rows: Indices) -> tuple[Matrix, Matrix, Indices]:
        vectors = embedded(stage.classifier, [matrix[:] for matrix in dataset.rows_of(blocks, rows)])
        return dataset.profiles[rows], vectors, dataset.groups[rows]

    def sample(most: int) -> Indices:
        return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False)) if len(rows) > most else rows

    references = described(sample(MOST_REFERENCES))
    familiarity = fit_familiarity(*references)
    if len(rows) <= MOST_REFERENCES:
        return with_shares(familiarity, [references], references[2])
    checked = sample(_MOST_CHECKED)
    pieces = np.array_split(checked, len(checked) // MOST_REFERENCES)
    return with_shares(familiarity, map(described, pieces), references[2])
