"""How well the label can be told without looking at tissue, and how much a split of images would flatter."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from histofuse.cohort.folds import groups_of_each_class
from histofuse.cohort.options import SplitOptions
from histofuse.dataset.dataset import Dataset
from histofuse.errors import SplitError
from histofuse.evaluation.experiment import Experiment, Protocol
from histofuse.extraction import profile
from histofuse.learning.weighting import sample_weights
from histofuse.method.method import Method
from histofuse.metrics.intervals import Resampled
from histofuse.metrics.outcomes import Outcomes
from histofuse.metrics.scores import HEADLINE

_FOLDS = 5


def shortcuts(dataset: Dataset, colour: Method, texture: Method, seed: int) -> dict[str, Any] | None:
    """Balanced patient accuracies, or None where there are too few patients or images to estimate them."""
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
    scored = {"colour": Resampled(fair.run(colour).outcomes()), "size": Resampled(_from_size(fair))}
    inflation = None
    if has_patients:
        scored["patient_split"] = Resampled(fair.run(texture).outcomes())
        scored["image_split"] = Resampled(Experiment.of(dataset, Protocol(by_image)).run(texture).outcomes())
        inflation = asdict(scored["image_split"].minus(scored["patient_split"], HEADLINE))
    estimates = {name: asdict(own.estimates()[HEADLINE]) for name, own in scored.items()}
    chance = 1 / len(np.unique(dataset.targets))
    return {"split": fair.describe(), "chance": chance, **estimates, "inflation": inflation}


def _from_size(experiment: Experiment) -> Outcomes:
    """A small tree on width and height."""
    dataset, trials = experiment.dataset, experiment.trials
    shapes, targets = dataset.profiles[:, profile.SHAPE], dataset.targets
    answers = []
    for trial in trials:
        weights = sample_weights(targets[trial.train], dataset.patients[trial.train], "patients")
        tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(
            shapes[trial.train], targets[trial.train], weights
        )
        probabilities = np.zeros((len(trial.test), len(dataset.cohort.classes)))
        # Rounded, so that where size says nothing every fold breaks the tie in the same way.
        probabilities[:, tree.classes_] = tree.predict_proba(shapes[trial.test]).round(1)
        answers.append(probabilities)
    rows, probabilities = np.concatenate([trial.test for trial in trials]), np.vstack(answers)
    return Outcomes(targets[rows], probabilities.argmax(axis=1), probabilities, dataset.patients[rows])
