"""Fit one stage: networks, scaling, the learner, and calibration on inner folds of whole patients."""

from typing import Any, NamedTuple

import numpy as np

from histofuse.arrays import ROWS_AT_A_TIME, Indices, Matrix, Vector
from histofuse.cohort.folds import grouped_folds, groups_of_each_class
from histofuse.cohort.polarity import positive_classes
from histofuse.dataset.bags import BagDataset
from histofuse.dataset.dataset import Dataset
from histofuse.encoders.network import Network
from histofuse.fitting.bags import ScaledBags
from histofuse.fitting.trust import HeldOut
from histofuse.learning.base import InnerFolds
from histofuse.learning.calibration import Calibration, fit_calibration
from histofuse.learning.notes import FitNotes
from histofuse.learning.scaling import Scaling, fit_scaling, rows_to_fit
from histofuse.learning.scorers import LogitScorer, NetworkScorer
from histofuse.learning.weighting import sample_weights
from histofuse.method.method import Method, layers_of
from histofuse.model.stage import Stage
from histofuse.recipe.schema import EncoderBlock, Scaled

_INNER_FOLDS = 5
_FEWEST_TO_CALIBRATE = 3  # patients of each of two classes


class StageFit(NamedTuple):
    stage: Stage
    held_out: HeldOut | None
    prevalence: list[float]
    notes: FitNotes


def fit_stage(method: Method, dataset: Dataset, rows: Indices, labels: Indices, classes: int, seed: int) -> StageFit:
    """Fit to `rows`, of two classes or more. `labels` has a class below `classes` for each row of the data set."""
    present, targets = np.unique(labels[rows], return_inverse=True)
    recipe, groups = method.recipe, dataset.groups[rows]
    inner = _inner_folds(targets, groups, seed)

    # Each example is a training image or an augmented copy of one. `origin` says which image.
    copies = _copies(method, dataset, rows)
    origin = np.concatenate([np.flatnonzero(copies > view) for view in range(copies.max())])
    weights = sample_weights(targets[origin], groups[origin], recipe.equal)
    inner_with_copies = [(np.flatnonzero(np.isin(origin, train)), test) for train, test in inner]

    learner: Any
    scalings: dict[str, Scaling] = {}
    networks: dict[str, Network] = {}
    scorer: Any = LogitScorer()
    if isinstance(dataset, BagDataset):
        bags = ScaledBags(method, dataset, rows, seed)
        learner = recipe.learner.bag_estimator(seed).fit(bags, targets, weights, inner)
        scalings, scorer = bags.scalings, learner.scorer_
    elif recipe.learner.takes_pixels:
        learner = recipe.learner.estimator(seed, lambda: dataset.compute.local.hardware)
        (name,) = recipe.features
        learner.fit(dataset.fetch_or_extract([method.block(name)], rows)[0], targets, weights, inner)
        assert isinstance(learner.scorer_, NetworkScorer)
        networks = {name: learner.scorer_.network}
        if recipe.learner.balances:
            weights = weights / np.bincount(targets, weights)[targets]
    else:
        networks = _finetuned(method, dataset, rows, targets, inner, seed)
        if networks:  # the encoder has learned from every inner fold's test rows but the first's
            inner_with_copies = inner_with_copies[:1]
        scalings, examples = _scaled_examples(method, networks, dataset, rows, copies)
        learner = recipe.learner.estimator(seed, lambda: dataset.compute.local.hardware)
        scorer = learner.fit(examples, targets[origin], weights, inner_with_copies).scorer_

    image_weights = np.bincount(origin, weights)
    scores = learner.held_out_scores_[: len(rows)]
    scored = np.isfinite(scores[:, 0])
    calibration = Calibration(recipe.learner.usual_slope, np.zeros(len(present)))
    held_out = None
    if (classes_scored := len(np.unique(targets[scored]))) > 1:
        # A patient's images are neither one observation nor independent ones.
        evidence = np.sqrt(scored.sum() * len(np.unique(groups[scored])))
        calibration = fit_calibration(
            scores[scored],
            targets[scored],
            image_weights[scored],
            evidence=evidence,
            usual_slope=calibration.slope,
            move_boundary=recipe.boundary == "calibrated" and classes_scored == len(present),
        )
        probabilities = np.zeros((scored.sum(), classes))
        probabilities[:, present] = calibration(scores[scored])
        held_out = HeldOut(rows[scored], probabilities, present[targets[scored]], groups[scored])
    prevalence = np.bincount(present[targets], image_weights, classes) / image_weights.sum()
    stage = Stage(present.tolist(), networks, scalings, scorer, calibration)
    return StageFit(stage, held_out, prevalence.tolist(), learner.notes_)


def _inner_folds(targets: Indices, groups: Indices, seed: int) -> InnerFolds:
    patients = np.sort(groups_of_each_class(targets, groups))[-2]  # of the second commonest class
    if patients < _FEWEST_TO_CALIBRATE:
        return []
    folds = grouped_folds(targets, groups, min(_INNER_FOLDS, int(patients)), seed)
    usable = []
    for train, test in folds:
        # A class must not be held out whole: a network trains on one inner fold alone.
        sole = np.isin(groups[test], groups[test][~np.isin(targets[test], targets[train])])
        if not sole.all():
            usable.append((np.union1d(train, test[sole]), test[~sole]))
    return usable


def _copies(method: Method, dataset: Dataset, rows: Indices) -> Indices:
    """Count how often each training image is seen."""
    cohort, augment = dataset.cohort, method.recipe.augment
    if augment.positive == augment.negative:
        return np.full(len(rows), augment.positive)
    positive = cohort.table["label"].iloc[rows].isin(positive_classes(cohort.classes, cohort.diagnoses))
    return np.where(positive, augment.positive, augment.negative)


def _finetuned(
    method: Method, dataset: Dataset, rows: Indices, targets: Indices, inner: InnerFolds, seed: int
) -> dict[str, Network]:
    networks = {}
    for name, settings in method.recipe.features.items():
        if isinstance(settings, EncoderBlock) and settings.finetune:
            from histofuse.learning.pytorch.networks import PixelNetwork

            tuner = PixelNetwork(
                settings.encoder,
                settings.architecture,
                **settings.finetune.model_dump(),
                layers=layers_of(settings),
                seed=seed,
                **vars(dataset.compute.local.hardware),
            )
            pixels: Any = dataset.fetch_or_extract([method.block(name)], rows)[0]
            tuner.fit(pixels, targets, sample_weights(targets, dataset.groups[rows], method.recipe.equal), inner)
            assert isinstance(tuner.scorer_, NetworkScorer)
            networks[name] = tuner.scorer_.network
    return networks


def _scaled_examples(
    method: Method, networks: dict[str, Network], dataset: Dataset, rows: Indices, copies: Vector
) -> tuple[dict[str, Scaling], Matrix]:
    """The images first, then each round of copies. Filled piece by piece, so that no block is held twice."""
    blocks = method.blocks(networks)
    rounds = [
        dataset.fetch_or_extract([block.seen_as(view) for block in blocks.values()], rows[copies > number])
        for number, view in enumerate(method.views[: copies.max()])
    ]
    scalings = {}
    for position, (name, settings) in enumerate(method.recipe.features.items()):
        assert isinstance(settings, Scaled)
        spaced = rows_to_fit(copies.sum(), blocks[name].width)
        sample = np.concatenate([matrices[position][spaced] for matrices in rounds])
        scalings[name] = fit_scaling(sample, settings.scale, settings.pca, settings.weight)
    examples = np.empty((copies.sum(), sum(scaling.width for scaling in scalings.values())), dtype=np.float32)
    filled = 0
    for matrices in rounds:
        for start in range(0, len(matrices[0]), ROWS_AT_A_TIME):
            pieces = [
                scale(matrix[start : start + ROWS_AT_A_TIME])
                for scale, matrix in zip(scalings.values(), matrices, strict=True)
            ]
            np.concatenate(pieces, axis=1, out=examples[filled : filled + len(pieces[0])])
            filled += len(pieces[0])
    return scalings, examples
