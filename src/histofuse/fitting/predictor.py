"""Fit a method to some rows of a data set. Nothing here reads any other row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from histofuse.arrays import Indices
from histofuse.dataset.dataset import Dataset
from histofuse.errors import DataError, OptionError
from histofuse.fitting.context import fit_context
from histofuse.fitting.familiarity import fit_familiarity
from histofuse.fitting.stage import fit_stage
from histofuse.fitting.trust import HeldOut, fit_trust, with_limits
from histofuse.learning.notes import FitNotes
from histofuse.learning.weighting import sample_weights
from histofuse.method.method import Method
from histofuse.model.predictor import Predictor
from histofuse.model.stage import SoleClass, Stage
from histofuse.model.trust import Trust


class _Subtypes(NamedTuple):
    stage: Stage | SoleClass
    held_out: HeldOut | None
    rows: Indices  # that it was fitted to


class Fit(NamedTuple):
    predictor: Predictor
    prevalence: list[float]  # of each first-stage class, as weighed in training
    notes: FitNotes  # from the first stage's learner


def fit_predictor(
    method: Method,
    dataset: Dataset,
    rows: Indices,
    seed: int = 0,
    sensitivity: float | None = None,
    subtype_rows: Indices | None = None,
) -> Fit:
    """Fit the stages, the limits for `ok` and what is familiar.

    In two stages, the subtypes are learned from `subtype_rows`, which may hold more magnifications than `rows`.
    """
    table, classes = dataset.cohort.table, len(dataset.cohort.classes)
    check_sensitivity(sensitivity, classes)
    if len(np.unique(dataset.targets[rows])) < 2:
        raise DataError(f"the usable images of {dataset.cohort.name} are of one class. Give images of another.")
    diagnoses = np.full(len(table), -1)
    diagnoses[rows], names = pd.factorize(table["diagnosis"].iloc[rows], sort=True)
    second: list[_Subtypes] = []
    if method.recipe.two_stage and classes > 2 and len(names) > 1 and not table["label"].equals(table["diagnosis"]):
        first = fit_stage(method, dataset, rows, diagnoses, len(names), seed)
        if (table.iloc[rows].groupby("label")["diagnosis"].nunique() > 1).any():
            raise DataError("a subtype is listed under two diagnoses, so there cannot be two stages. Check the table.")
        pool = rows if subtype_rows is None else subtype_rows
        members = [pool[(table["diagnosis"].iloc[pool] == name).to_numpy()] for name in names]
        second = [_fit_subtypes(method, dataset, own, seed) for own in members]
    else:
        first = fit_stage(method, dataset, rows, dataset.targets, classes, seed)

    def trust_in(held_out: HeldOut | None) -> Trust:
        return fit_trust(held_out, classes, method.recipe.error_rate, sensitivity, dataset.by_patient)

    trust, context = trust_in(first.held_out), None
    if method.recipe.context and (held := first.held_out) and not second and not dataset.cohort.has_bags:
        weights = sample_weights(held.targets, held.patients, method.recipe.equal)
        context = fit_context(held, dataset.cohort.places.take(held.rows), weights, trust_in)
    familiarity = fit_familiarity(method, dataset, rows, first.stage, seed)
    predictor = Predictor(method, classes, first.stage, [own.stage for own in second], trust, familiarity, context)
    if second and dataset.by_patient and first.held_out:
        held_out = _held_out_subtypes(method, dataset, first.held_out, second)
        predictor = replace(predictor, trust=with_limits(trust, held_out, predictor.members))
    return Fit(predictor, first.prevalence, first.notes)


def check_sensitivity(sensitivity: float | None, classes: int) -> None:
    if sensitivity is None:
        return
    if not 0 < sensitivity <= 1:
        raise OptionError(f"--sensitivity is {sensitivity:g}. Give a share up to 1, such as 0.95.")
    if classes != 2:
        raise OptionError(f"--sensitivity needs two classes, and there are {classes}. Leave it out.")


def _fit_subtypes(method: Method, dataset: Dataset, rows: Indices, seed: int) -> _Subtypes:
    if len(present := np.unique(dataset.targets[rows])) == 1:
        return _Subtypes(SoleClass(present.tolist()), None, rows[:0])
    fit = fit_stage(method, dataset, rows, dataset.targets, len(dataset.cohort.classes), seed)
    return _Subtypes(fit.stage, fit.held_out, rows)


def _held_out_subtypes(method: Method, dataset: Dataset, diagnoses: HeldOut, second: list[_Subtypes]) -> HeldOut:
    """Join the stages' probabilities, for the rows that every stage can answer without having seen their patient."""
    rows, classes = diagnoses.rows, len(dataset.cohort.classes)
    within = np.full((len(second), len(rows), classes), np.nan)
    for own, (stage, held_out, trained) in zip(within, second, strict=True):
        if (unseen := ~np.isin(dataset.groups[rows], dataset.groups[trained])).any():
            features = dataset.extract_named(stage.blocks(method), rows[unseen])
            own[unseen] = stage.probabilities(features, unseen.sum(), classes)
        if held_out:
            _, here, there = np.intersect1d(rows, held_out.rows, return_indices=True)
            own[here] = held_out.probabilities[there]
    joint = np.einsum("nd,dnk->nk", diagnoses.probabilities, within)
    known = np.isfinite(joint).all(axis=1)
    return HeldOut(rows[known], joint[known], dataset.targets[rows[known]], diagnoses.patients[known])
