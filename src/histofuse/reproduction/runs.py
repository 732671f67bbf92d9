"""One recipe under one protocol, scored and kept in the cache, so that a killed reproduction goes on."""

import json
import time

import numpy as np
import xxhash

from histofuse import __version__
from histofuse.evaluation import tables
from histofuse.evaluation.comparison import milliseconds_per_image
from histofuse.evaluation.experiment import Experiment
from histofuse.evaluation.out_of_fold import magnifications_of
from histofuse.method.method import Method
from histofuse.metrics.curves import error_histogram, roc_curve
from histofuse.metrics.intervals import Resampled
from histofuse.reproduction.records import CachedRun, Measured, PartScores
from histofuse.storage import keep, kept

ALL = "all"
RUN_VERSION = 2  # raise it when a score, an interval or the record changes


def run_once(experiment: Experiment, method: Method) -> CachedRun:
    """Score a recipe, unless the cache holds its scores."""
    key = _key(experiment, method)
    if not (content := kept("reproductions", key)):
        keep("reproductions", key, content := json.dumps(_run(experiment, method)).encode())
    run: CachedRun = json.loads(content)
    return run


def _key(experiment: Experiment, method: Method) -> str:
    dataset = experiment.dataset
    blocks = [block.key for block in method.training_blocks()]
    versions = __version__, RUN_VERSION
    identity = versions, method.recipe.model_dump(exclude={"name"}), blocks, method.hardware, experiment.protocol
    digest = xxhash.xxh3_128(repr((identity, dataset.cohort.classes)).encode() + dataset.fingerprints.tobytes())
    digest.update(dataset.groups.tobytes())
    digest.update(dataset.cohort.table.drop(columns="origin").to_csv().encode())
    return digest.hexdigest()


def _run(experiment: Experiment, method: Method) -> CachedRun:
    started = time.perf_counter()
    tested = experiment.run(method)
    seconds = time.perf_counter() - started
    cohort, outcomes = experiment.dataset.cohort, tested.outcomes()
    magnification = cohort.table["magnification"].to_numpy()[tested.rows]
    repeat = tested.of_each_row([result.trial.fold.repeat for result in tested.results])
    parts: dict[str, PartScores] = {}
    for part, own in {ALL: repeat > 0, **{name: magnification == name for name in magnifications_of(cohort)}}.items():
        if own.any():
            each = [float(outcomes.right[own & (repeat == number)].mean()) for number in np.unique(repeat[own])]
            parts[part] = {**tables.scores_of(Resampled(outcomes.take(own))), "each_repeat": each}
    lines = {"": 1} if outcomes.classes == 2 else {cohort.classes[label]: label for label in np.unique(outcomes.truth)}
    measured: Measured = {
        "roc": {line: [axis.round(3).tolist() for axis in roc_curve(outcomes, label)] for line, label in lines.items()},
        "errors": error_histogram(outcomes).tolist(),
        "models": tables.by_model(tested),
        "seconds_per_image": (milliseconds_per_image(experiment, tested.last) or 0) / 1000,
        "seconds_per_model": seconds / len(tested.results),
    }
    return {"parts": parts, "measured": measured}
