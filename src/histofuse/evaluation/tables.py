"""Out-of-fold answers become the parts of metrics.json. A score that cannot be estimated is None."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from histofuse.arrays import Mask, Vector
from histofuse.dataset.bags import BagDataset
from histofuse.evaluation.out_of_fold import OutOfFold, magnifications_of
from histofuse.metrics.intervals import Estimate, Resampled
from histofuse.metrics.outcomes import Outcomes
from histofuse.metrics.scores import TITLES
from histofuse.model.answers import OK, UNCERTAIN, UNFAMILIAR
from histofuse.model.bags import tile_table
from histofuse.model.patients import patient_probabilities

Json = dict[str, Any]

_SHARE_WITH_ONE_LABEL = 0.9  # below this the labels are of regions, and a patient has no one diagnosis


def plain(estimates: Mapping[str, Estimate]) -> Json:
    return {name: asdict(estimate) for name, estimate in estimates.items()}


def number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def scores_of(scored: Resampled) -> Json:
    confusion = scored.total.confusion[0].astype(int).tolist()
    return {"patients": scored.patients, "scores": plain(scored.estimates()), "confusion": confusion}


def predictions(tested: OutOfFold, split: str) -> dict[str, Vector]:
    table, trials = tested.dataset.cohort.table.iloc[tested.rows], [result.trial for result in tested.results]
    return {
        **{name: table[name].to_numpy(dtype=object) for name in ("path", "patient", "label")},
        "repeat": tested.of_each_row([trial.fold.repeat for trial in trials]),
        "fold": tested.of_each_row([trial.fold.fold for trial in trials]),
        **tested.answers().columns(tested.dataset.cohort.classes),
        "split": np.full(len(table), split, dtype=object),
    }


def without_context(tested: OutOfFold, outcomes: Outcomes) -> Json | None:
    """Score each tile by its own probabilities, where its neighbours counted too."""
    if (own := tested.answers().own) is None:
        return None
    return scores_of(Resampled(replace(outcomes, probabilities=own, predicted=tested.last.decide(own))))


def tiles(tested: OutOfFold) -> dict[str, Vector] | None:
    """Give the columns of tiles.csv: the evidence of every tile of every tested bag."""
    if not isinstance(dataset := tested.dataset, BagDataset):
        return None
    evidence = [own for result in tested.results for own in result.evidence]
    listed = [dataset.store.tiles(bag) for bag in dataset.bags[tested.rows]]
    columns = tile_table(
        dataset.cohort.table["path"].iloc[tested.rows].tolist(), listed, evidence, dataset.cohort.classes
    )
    for name in ("repeat", "fold"):
        of_bags = tested.of_each_row([getattr(result.trial.fold, name) for result in tested.results])
        columns[name] = np.repeat(of_bags, list(map(len, evidence)))
    return columns


def by_class(scored: Resampled, classes: tuple[str, ...], trained: Vector) -> Json:
    """`trained` says of each class whether any model that was tested on it had also been trained on it."""
    return {
        name: {
            "patients": int(patients),
            "scores": plain(estimates if known else dict.fromkeys(estimates, Estimate(None))),
        }
        for name, patients, estimates, known in zip(
            classes, scored.class_patients, scored.class_estimates(), trained, strict=True
        )
    }


def trained_classes(tested: OutOfFold) -> Vector:
    targets, known = tested.dataset.targets, np.zeros(len(tested.dataset.cohort.classes), dtype=bool)
    for result in tested.results:
        known[np.intersect1d(targets[result.trial.fold.train], targets[result.trial.test])] = True
    return known


def by_fold(tested: OutOfFold, outcomes: Outcomes) -> Json:
    folds = {(result.trial.fold.repeat, result.trial.fold.fold): result.trial.fold for result in tested.results}
    places = tested.of_each_row([(result.trial.fold.repeat, result.trial.fold.fold) for result in tested.results])
    rows, values = [], []
    for place, fold in folds.items():
        own = replace(outcomes.take((places == place).all(axis=1)), crossed=False)
        scored = Resampled(own)
        values.append(scored.values)
        counts = {"shared_patients": fold.shared_patients, "shared_images": fold.shared_images}
        rows.append({"repeat": fold.repeat, "fold": fold.fold, "images": len(own), **counts, **scores_of(scored)})
    frame = pd.DataFrame(values, columns=list(TITLES))
    summary = {"mean": frame.mean(), "deviation": frame.std()}
    return {"folds": rows} | {kind: {name: number(row[name]) for name in TITLES} for kind, row in summary.items()}


def by_magnification(tested: OutOfFold, outcomes: Outcomes) -> Json:
    cohort, rows = tested.dataset.cohort, tested.rows
    column = cohort.table["magnification"].to_numpy()[rows]
    return {
        name: {"images": len(np.unique(rows[own])), **scores_of(Resampled(outcomes.take(own)))}
        for name in magnifications_of(cohort)
        if (own := column == name).any()
    }


def by_patient(tested: OutOfFold, outcomes: Outcomes) -> Json:
    """Each patient's share of right images and, where that means something, the answer for their mean probability."""
    cohort = tested.dataset.cohort
    table = cohort.table.iloc[tested.rows].assign(right=outcomes.right).groupby("patient", sort=True)
    frame = table.agg(labels=("label", "unique"), images=("path", "nunique"), score=("right", "mean"))
    single = (frame["labels"].map(len) == 1).to_numpy()
    repeats = tested.of_each_row([result.trial.fold.repeat for result in tested.results])
    # A patient is answered once a repeat: a mean over repeats would score an ensemble that `train` does not make.
    _, first, case = np.unique(
        outcomes.patients * (repeats.max() + 1) + repeats, return_index=True, return_inverse=True
    )
    probabilities = patient_probabilities(tested.answers(), case)
    members = pd.crosstab(cohort.table["diagnosis"], cohort.table["label"]).reindex(columns=cohort.classes) > 0
    predicted = tested.last.decide(probabilities, members.to_numpy())
    each = replace(outcomes.take(first), predicted=predicted, probabilities=probabilities)
    _, earliest, patient = np.unique(each.patients, return_index=True, return_inverse=True)
    answers = predicted[earliest]
    diagnosed = single & (single.mean() >= _SHARE_WITH_ONE_LABEL)
    rows = [
        {
            "patient": name,
            "labels": sorted(labels),
            "images": int(images),
            "score": float(score),
            "diagnosis": cohort.classes[answer] if has_diagnosis else None,
        }
        for (name, labels, images, score), answer, has_diagnosis in zip(
            frame.itertuples(), answers, diagnosed, strict=True
        )
    ]
    if not diagnosed.any():
        return {"patients": rows, "diagnosis": None}
    return {"patients": rows, "diagnosis": scores_of(Resampled(each.take(diagnosed[patient])))}


def by_status(status: Vector, outcomes: Outcomes) -> Json:
    return {name: _share_and_accuracy(status == name, outcomes) for name in (OK, UNCERTAIN, UNFAMILIAR)}


def ok_by_answer(status: Vector, outcomes: Outcomes, classes: tuple[str, ...]) -> Json:
    return {
        name: _share_and_accuracy((status == OK) & (outcomes.predicted == label), outcomes)
        for label, name in enumerate(classes)
    }


def _share_and_accuracy(rows: Mask, outcomes: Outcomes) -> Json:
    accuracy = Resampled(outcomes.take(rows)).estimates()["image_accuracy"] if rows.any() else Estimate(None)
    return {"share": float(rows.mean()), "image_accuracy": asdict(accuracy)}


def majority_outcomes(tested: OutOfFold, outcomes: Outcomes) -> Outcomes:
    """Always the commonest training class. It is one class for all folds, or it would fall below chance."""
    trained = np.concatenate([result.trial.train for result in tested.results])
    commonest = np.bincount(tested.dataset.targets[trained]).argmax()
    even = np.full_like(outcomes.probabilities, 1 / outcomes.classes)
    return replace(outcomes, predicted=np.full(len(outcomes), commonest), probabilities=even, crossed=False)


def by_model(tested: OutOfFold) -> list[Json]:
    """Each trial's thresholds and, for a network, its training."""
    rows = []
    for result in tested.results:
        trial = result.trial
        place = {"repeat": trial.fold.repeat, "fold": trial.fold.fold, "magnification": trial.magnification}
        least = [None if isinstance(limit, str) else limit for limit in result.trust.limits]
        trust = asdict(result.trust) | {
            "least_confidence": least,
            "error_rate_reached": any(least),
            "promise": result.trust.promise(tested.dataset.cohort.classes),
        }
        context = result.context and {name: getattr(result.context, name) for name in ("width", "own", "around")}
        rows.append(place | {"prevalence": result.prevalence, "context": context} | trust | result.notes)
    return rows
