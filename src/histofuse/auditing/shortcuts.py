"""How well the label can be told without looking at tissue, and how much a split of images would flatter."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.auditing.records import Shortcuts
from histofuse.cohort.folds import groups_of_each_class
from histofuse.cohort.options import SplitOptions
from histofuse.dataset.bags import BagDataset
from histofuse.dataset.dataset import Dataset
from histofuse.errors import SplitError
from histofuse.evaluation.experiment import Experiment, Protocol
from histofuse.evaluation.out_of_fold import Trial, outcomes_of
from histofuse.evaluation.records import EstimateRecord, estimate_record
from histofuse.extraction import profile
from histofuse.learning.weighting import sample_weights
from histofuse.method.method import Method
from histofuse.metrics.intervals import Resampled
from histofuse.metrics.outcomes import Outcomes
from histofuse.metrics.scores import HEADLINE

_FOLDS = 5


def shortcuts(dataset: Dataset, colour: Method | None, model: Method, seed: int) -> Shortcuts | None:
    """Score each clue by itself. None where there are too few patients or images for that."""
    has_patients = dataset.id_kind == "patient"
    if len(np.unique(dataset.targets)) < 2:
        return None
    dataset = replace(dataset, by_patient=has_patients)
    folds = int(np.clip(np.sort(groups_of_each_class(dataset.targets, dataset.groups))[-2], 2, _FOLDS))
    by_image = SplitOptions("image", folds, seed=seed)
    try:
        fair = Experiment.of(dataset, Protocol(replace(by_image, split="patient") if has_patients else by_image))
    except SplitError:
        return None
    sizes, sites = _sizes(dataset), dataset.cohort.table["site"]
    found: Shortcuts = {
        "split": fair.describe(),
        "chance": 1 / len(np.unique(dataset.targets)),
        "colour": _headline(fair.run(colour).outcomes()) if colour else None,
        "size": None if sizes is None else _score(fair, partial(_from_size, sizes)),
        "site": _score(fair, partial(_from_site, pd.factorize(sites)[0])) if sites.ne("").any() else None,
        "inflation": None,
    }
    if has_patients and not dataset.cohort.table["patient"].is_unique:
        honest = Resampled(fair.run(model).outcomes())
        flattered = Resampled(Experiment.of(dataset, Protocol(by_image)).run(model).outcomes())
        found["patient_split"] = estimate_record(honest.estimates()[HEADLINE])
        found["image_split"] = estimate_record(flattered.estimates()[HEADLINE])
        found["inflation"] = estimate_record(flattered.minus(honest, HEADLINE))
    return found


def _headline(outcomes: Outcomes) -> EstimateRecord:
    return estimate_record(Resampled(outcomes).estimates()[HEADLINE])


def _sizes(dataset: Dataset) -> Matrix | None:
    if isinstance(dataset, BagDataset):
        return dataset.store.sizes[dataset.bags, None].astype(float)
    return dataset.profiles[:, profile.SHAPE] if dataset.cohort.has_pixels else None


def _score(experiment: Experiment, guess: Callable[[Trial, Indices, Vector], Matrix]) -> EstimateRecord:
    """Score a rule that takes a trial's training labels and weights, and gives a column for each class among them."""
    dataset, answers = experiment.dataset, []
    for trial in experiment.trials:
        targets = dataset.targets[trial.train]
        weights = sample_weights(targets, dataset.patients[trial.train], "patients")
        probabilities = np.zeros((len(trial.test), len(dataset.cohort.classes)))
        # Rounded, so that where the clue says nothing every fold breaks the tie in the same way.
        probabilities[:, np.unique(targets)] = guess(trial, targets, weights).round(1)
        answers.append(probabilities)
    probabilities = np.vstack(answers)
    return _headline(outcomes_of(dataset, experiment.trials, probabilities.argmax(axis=1), probabilities))


def _from_size(sizes: Matrix, trial: Trial, targets: Indices, weights: Vector) -> Matrix:
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(sizes[trial.train], targets, weights)
    return np.asarray(tree.predict_proba(sizes[trial.test]))


def _from_site(sites: Indices, trial: Trial, targets: Indices, weights: Vector) -> Matrix:
    """Give each class's share of the site's training rows. At a site that has none, the classes are even."""
    classes, columns = np.unique(targets, return_inverse=True)
    mass = np.full((sites.max() + 1, len(classes)), 1e-12)
    np.add.at(mass, (sites[trial.train], columns), weights)
    return (mass / mass.sum(axis=1, keepdims=True))[sites[trial.test]]
