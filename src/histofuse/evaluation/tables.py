"""Out-of-fold answers become the parts of metrics.json. A score that cannot be estimated is None."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from histofuse.arrays import Mask, Vector
from histofuse.cohort.polarity import positive_classes
from histofuse.dataset.bags import BagDataset
from histofuse.evaluation.out_of_fold import OutOfFold, Result, magnifications_of
from histofuse.evaluation.records import (
    ByFold,
    ByPatient,
    BySlide,
    ClassScores,
    EstimateRecord,
    FoldScores,
    ModelRecord,
    PatientRecord,
    Scored,
    ScoredImages,
    SlideRecord,
    StatusRecord,
    estimate_record,
)
from histofuse.metrics.intervals import Estimate, Resampled
from histofuse.metrics.outcomes import Outcomes
from histofuse.metrics.scores import TITLES
from histofuse.model.answers import OK, UNCERTAIN, UNFAMILIAR
from histofuse.model.bags import tile_table
from histofuse.model.patients import patient_probabilities
from histofuse.model.regions import peak

_SHARE_WITH_ONE_LABEL = 0.9  # below this the labels are of regions, and a patient has no one diagnosis


def plain(estimates: Mapping[str, Estimate]) -> dict[str, EstimateRecord]:
    return {name: estimate_record(estimate) for name, estimate in estimates.items()}


def number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def scores_of(scored: Resampled) -> Scored:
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


def without_context(tested: OutOfFold, outcomes: Outcomes) -> Scored | None:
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


def by_class(scored: Resampled, classes: tuple[str, ...], trained: Vector) -> dict[str, ClassScores]:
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


def by_fold(tested: OutOfFold, outcomes: Outcomes) -> ByFold:
    folds = {(result.trial.fold.repeat, result.trial.fold.fold): result.trial.fold for result in tested.results}
    places = tested.of_each_row([(result.trial.fold.repeat, result.trial.fold.fold) for result in tested.results])
    rows: list[FoldScores] = []
    values = []
    for place, fold in folds.items():
        own = replace(outcomes.take((places == place).all(axis=1)), crossed=False)
        scored = Resampled(own)
        values.append(scored.values)
        rows.append(
            {
                "repeat": fold.repeat,
                "fold": fold.fold,
                "images": len(own),
                "shared_patients": fold.shared_patients,
                "shared_images": fold.shared_images,
                **scores_of(scored),
            }
        )
    frame = pd.DataFrame(values, columns=list(TITLES))
    mean, deviation = ({name: number(row[name]) for name in TITLES} for row in (frame.mean(), frame.std()))
    return {"folds": rows, "mean": mean, "deviation": deviation}


def by_magnification(tested: OutOfFold, outcomes: Outcomes) -> dict[str, ScoredImages]:
    cohort, rows = tested.dataset.cohort, tested.rows
    column = cohort.table["magnification"].to_numpy()[rows]
    return {
        name: {"images": len(np.unique(rows[own])), **scores_of(Resampled(outcomes.take(own)))}
        for name in magnifications_of(cohort)
        if (own := column == name).any()
    }


def by_patient(tested: OutOfFold, outcomes: Outcomes) -> ByPatient:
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
    rows: list[PatientRecord] = [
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


def by_slide(tested: OutOfFold, outcomes: Outcomes) -> BySlide | None:
    """Score slides that were cut into labelled tiles by their peak, as `slide` reports it."""
    cohort, answers = tested.dataset.cohort, tested.answers()
    positive = positive_classes(cohort.classes, cohort.diagnoses)
    if cohort.layout != "slides" or cohort.has_bags or not positive:
        return None
    table, finding = (
        cohort.table.iloc[tested.rows],
        answers.probabilities[:, np.isin(cohort.classes, positive)].sum(axis=1),
    )
    holds = (table["label"].isin(positive) | table["slide_label"].isin(positive)).to_numpy()
    repeats = tested.of_each_row([result.trial.fold.repeat for result in tested.results])
    slides = list(table.groupby([repeats, "slide"]).indices.values())
    # A slide with no familiar tile shows no finding.
    peaks = np.nan_to_num([peak(finding[rows], answers.familiar[rows]) for rows in slides])
    truth, first = np.array([holds[rows].any() for rows in slides]), np.array([rows[0] for rows in slides])
    each = replace(
        outcomes.take(first),
        truth=truth * 1,
        predicted=(peaks >= 0.5) * 1,
        probabilities=np.column_stack([1 - peaks, peaks]),
    )
    rows: list[SlideRecord] = [
        {"slide": table["path"].iloc[row].rpartition("@")[0], "positive": bool(own), "peak": float(score)}
        for row, own, score in zip(first, truth, peaks, strict=True)
        if repeats[row] == 1
    ]
    return {"slides": rows, "auc": estimate_record(Resampled(each).estimates()["auc"])}


def by_status(status: Vector, outcomes: Outcomes) -> dict[str, StatusRecord]:
    return {name: _share_and_accuracy(status == name, outcomes) for name in (OK, UNCERTAIN, UNFAMILIAR)}


def ok_by_answer(status: Vector, outcomes: Outcomes, classes: tuple[str, ...]) -> dict[str, StatusRecord]:
    return {
        name: _share_and_accuracy((status == OK) & (outcomes.predicted == label), outcomes)
        for label, name in enumerate(classes)
    }


def _share_and_accuracy(rows: Mask, outcomes: Outcomes) -> StatusRecord:
    accuracy = Resampled(outcomes.take(rows)).estimates()["image_accuracy"] if rows.any() else Estimate(None)
    return {"share": float(rows.mean()), "image_accuracy": estimate_record(accuracy)}


def majority_outcomes(tested: OutOfFold, outcomes: Outcomes) -> Outcomes:
    """Always the commonest training class. It is one class for all folds, or it would fall below chance."""
    trained = np.concatenate([result.trial.train for result in tested.results])
    commonest = np.bincount(tested.dataset.targets[trained]).argmax()
    even = np.full_like(outcomes.probabilities, 1 / outcomes.classes)
    return replace(outcomes, predicted=np.full(len(outcomes), commonest), probabilities=even, crossed=False)


def by_model(tested: OutOfFold) -> list[ModelRecord]:
    """Record each trial's thresholds and, for a network, its training."""

    def record(result: Result) -> ModelRecord:
        trial, context = result.trial, result.context
        trust = result.trust
        least = [None if isinstance(limit, str) else limit for limit in trust.limits]
        return {
            "repeat": trial.fold.repeat,
            "fold": trial.fold.fold,
            "magnification": trial.magnification,
            "prevalence": result.prevalence,
            "context": {"width": context.width, "own": context.own, "around": context.around} if context else None,
            "threshold": trust.threshold,
            "error_rate": trust.error_rate,
            "error_rate_reached": any(least),
            "least_confidence": least,
            "held_out_patients": trust.held_out_patients,
            "held_out_score": trust.held_out_score,
            "held_out_recalls": list(trust.held_out_recalls),
            "sensitivity": trust.sensitivity,
            "promise": trust.promise(tested.dataset.cohort.classes),
            **result.notes,
        }

    return list(map(record, tested.results))
