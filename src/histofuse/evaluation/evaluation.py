"""One recipe's out-of-fold answers, scored."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from histofuse.arrays import Vector
from histofuse.cohort.bags import Tiles
from histofuse.dataset.bags import BagDataset
from histofuse.encoders.devices import Hardware
from histofuse.evaluation import sentences, tables
from histofuse.evaluation.experiment import COLOUR_ONLY, Experiment
from histofuse.evaluation.out_of_fold import OutOfFold
from histofuse.evaluation.records import EvaluationMetrics, ModelRecord, RunContext, Stressed, estimate_record
from histofuse.images.ref import ImageRef, View
from histofuse.learning.weighting import sample_weights
from histofuse.method.method import Method
from histofuse.metrics import curves
from histofuse.metrics.curves import Curve
from histofuse.metrics.intervals import Resampled
from histofuse.metrics.outcomes import Outcomes
from histofuse.metrics.scores import HEADLINE
from histofuse.model.answers import UNFAMILIAR
from histofuse.model.model import POOLINGS
from histofuse.model.versions import versions

STRESSES = (View("restained"), View("blurred"), View("recompressed"))
_MISTAKES_SHOWN, _MISTAKES_OF_A_PATIENT = 12, 2


class Mistake(NamedTuple):
    image: ImageRef
    path: str
    patient: str
    label: str
    predicted: str
    confidence: float
    tiles: Tiles | None = None  # of a bag
    evidence: Vector | None = None  # each tile's probability of the positive class or, of more classes, the answer


@dataclass(frozen=True)
class Evaluation:
    """`metrics` is the content of metrics.json, and `predictions` that of predictions.csv."""

    metrics: EvaluationMetrics = field(repr=False)
    columns: dict[str, Vector] = field(repr=False)
    curves: dict[str, dict[str, Curve]] = field(repr=False)  # by chart, then by line
    errors: Vector = field(repr=False)  # the error histogram
    mistakes: list[Mistake] = field(repr=False)
    tile_columns: Callable[[], dict[str, Vector] | None] = field(repr=False)  # of tiles.csv, which can be long

    @cached_property
    def tiles(self) -> pd.DataFrame | None:
        return None if (columns := self.tile_columns()) is None else pd.DataFrame(columns)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns)

    def __repr__(self) -> str:
        return " ".join([self.metrics["summary"], *self.metrics["warnings"]])


def evaluate_method(
    experiment: Experiment, method: Method, colour: Method | None, stresses: Sequence[View] = ()
) -> Evaluation:
    cohort, recipe = experiment.dataset.cohort, method.recipe
    tested = experiment.run(method, stresses)
    outcomes, answers = tested.outcomes(), tested.answers()
    is_colour = bool(colour and recipe == colour.recipe)
    colour_outcomes = None if not colour else outcomes if is_colour else experiment.run(colour).outcomes()
    scored, colour_scored = Resampled(outcomes), Resampled(colour_outcomes) if colour_outcomes else None
    images, trained = len(np.unique(tested.rows)), tables.trained_classes(tested)
    models = tables.by_model(tested)
    metrics: EvaluationMetrics = {
        "summary": sentences.headline(experiment, recipe.name, scored, images),
        "verdict": sentences.against_colour(scored, colour_scored, is_colour),
        **context(experiment, method.hardware),
        "overall": {"images": images, **tables.scores_of(scored)},
        "baselines": {
            "majority": tables.scores_of(Resampled(tables.majority_outcomes(tested, outcomes))),
            COLOUR_ONLY: tables.scores_of(colour_scored) if colour_scored else None,
        },
        "ahead_of_colour": estimate_record(scored.minus(colour_scored, HEADLINE)) if colour_scored else None,
        "without_context": tables.without_context(tested, outcomes),
        "by_class": tables.by_class(scored, cohort.classes, trained),
        "by_fold": tables.by_fold(tested, outcomes),
        "by_magnification": tables.by_magnification(tested, outcomes),
        "by_patient": tables.by_patient(tested, outcomes) if experiment.dataset.id_kind == "patient" else None,
        "by_slide": tables.by_slide(tested, outcomes),
        "by_status": tables.by_status(answers.status, outcomes),
        "ok_by_answer": tables.ok_by_answer(answers.status, outcomes, cohort.classes),
        "stress": {view.kind: _stressed(tested, view, scored) for view in stresses},
        "models": models,
        "recipe": recipe.model_dump(mode="json", exclude_none=True),
        "networks": {name: runner.network.digest for name, runner in method.runners.items()},
    }
    if (strange := metrics["by_status"][UNFAMILIAR]["share"]) > 0.5:
        reason = pd.Series(answers.reason[answers.status == UNFAMILIAR]).mode()[0]
        metrics["warnings"].append(
            f"{strange:.0%} of the test {metrics['data']['unit']}s were unfamiliar, most often because {reason}."
        )
    untrained = np.flatnonzero(~trained & (scored.class_patients > 0))
    metrics["notes"] += _notes(models, [cohort.classes[label] for label in untrained])
    weights = sample_weights(outcomes.truth, outcomes.patients, "classes" if recipe.learner.balances else recipe.equal)
    lines = _curves(outcomes, colour_outcomes, weights, recipe.name, cohort.classes)
    errors = curves.error_histogram(outcomes)
    columns = tables.predictions(tested, experiment.label)
    return Evaluation(metrics, columns, lines, errors, _mistakes(tested, outcomes), partial(tables.tiles, tested))


def context(experiment: Experiment, hardware: Hardware) -> RunContext:
    """The data, split and versions that any figure from an experiment must carry."""
    dataset, protocol = experiment.dataset, experiment.protocol
    split = protocol.split
    return {
        "warnings": experiment.warnings(),
        "notes": experiment.notes(),
        "data": dataset.facts(),
        "split": {
            "split": split.split,
            "folds": split.folds,
            "repeats": split.repeats,
            "seed": split.seed,
            "files": [str(file) for file in split.files],
            "test_share": split.test_share,
            "by": split.by,
            "description": experiment.describe(),
            "by_magnification": protocol.by_magnification,
            "test": str(protocol.test) if protocol.test else None,
            "shared_patients": max(fold.shared_patients for fold in experiment.folds),
            "shared_images": max(fold.shared_images for fold in experiment.folds),
        },
        "run": {
            "device": hardware.device,
            "precision": hardware.precision,
            "from_cache": dataset.from_cache,
            "versions": versions(),
        },
    }


def _notes(models: list[ModelRecord], untrained: list[str]) -> list[str]:
    lines = []
    if solvers := sorted({model.get("solver", "exact") for model in models} - {"exact"}):
        lines.append(f"There were too many images for an exact SVM, so its solver is: {solvers[0]}.")
    if poolings := Counter(model["pooling"] for model in models if "pooling" in model):
        ways = " and ".join(f"by {POOLINGS[name]} in {count}" for name, count in poolings.most_common())
        lines.append(f"A slide was judged {ways} of the {len(models)} models.")
    if uncalibrated := sum(not model["held_out_patients"] for model in models):
        lines.append(
            f"{uncalibrated} of {len(models)} models had too few independent patients to calibrate their probabilities."
        )
    if untrained:
        lines.append(
            f"No model was both trained and tested on {', '.join(untrained)}, so those scores cannot be estimated. "
            "Their test images count as mistakes in the overall scores."
        )
    return lines


def _stressed(tested: OutOfFold, view: View, unstressed: Resampled) -> Stressed:
    scored = Resampled(tested.outcomes(view))
    return {
        **tables.scores_of(scored),
        "change": tables.plain({name: scored.minus(unstressed, name) for name in (HEADLINE, "auc")}),
        "unfamiliar": float(np.mean(tested.answers(view).status == UNFAMILIAR)),
    }


def _curves(
    outcomes: Outcomes, colour: Outcomes | None, weights: Vector, name: str, classes: tuple[str, ...]
) -> dict[str, dict[str, Curve]]:
    if len(classes) == 2:
        lines = {
            line: (own, 1) for line, own in {name: outcomes, COLOUR_ONLY: colour}.items() if own and np.ptp(own.truth)
        }
    else:
        lines = {classes[label]: (outcomes, int(label)) for label in np.unique(outcomes.truth)}
    return {
        "roc": {line: curves.roc_curve(*of) for line, of in lines.items()},
        "precision_recall": {line: curves.precision_recall_curve(*of) for line, of in lines.items()},
        "reliability": {name: curves.reliability_curve(outcomes, weights)},
        "coverage": {name: curves.coverage_curve(outcomes)},
    }


def _mistakes(tested: OutOfFold, outcomes: Outcomes) -> list[Mistake]:
    cohort = tested.dataset.cohort
    columns = {"row": tested.rows, "who": outcomes.patients, "answer": outcomes.predicted, "sure": outcomes.confidence}
    wrong = pd.DataFrame(columns)[~outcomes.right].sort_values("sure", ascending=False, kind="stable")
    shown = wrong.drop_duplicates("row").groupby("who").head(_MISTAKES_OF_A_PATIENT).head(_MISTAKES_SHOWN)
    table, dataset, mistakes = cohort.table, tested.dataset, []
    evidence = [own for result in tested.results for own in result.evidence]
    for at, row, _, answer, sure in shown.itertuples():
        path, patient, label = (table[column][row] for column in ("path", "patient", "label"))
        mistake = Mistake(cohort.images[row], path, patient, label, cohort.classes[answer], sure)
        if isinstance(dataset, BagDataset):
            shown_class = evidence[at][:, 1 if outcomes.classes == 2 else answer]
            mistake = mistake._replace(tiles=dataset.store.tiles(dataset.bags[row]), evidence=shown_class)
        mistakes.append(mistake)
    return mistakes
