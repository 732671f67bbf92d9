"""Several recipes on the same folds: ranked, with paired differences and a nested estimate for the winner."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from histofuse.arrays import Vector
from histofuse.evaluation import sentences, tables
from histofuse.evaluation.evaluation import context
from histofuse.evaluation.experiment import COLOUR_ONLY, Experiment
from histofuse.evaluation.feature_maps import FeatureMap, feature_maps
from histofuse.evaluation.out_of_fold import OutOfFold
from histofuse.evaluation.records import ComparisonMetrics, Nested, Ranked, estimate_record
from histofuse.extraction.measuring import measure_images
from histofuse.images.reading import read_image
from histofuse.method.method import Method, methods_for
from histofuse.metrics.curves import Curve, roc_curve
from histofuse.metrics.intervals import Estimate, Resampled
from histofuse.metrics.scores import HEADLINE
from histofuse.model.predictor import Predictor
from histofuse.parallel import one_thread_each

_IMAGES_TIMED = 4


@dataclass(frozen=True)
class Comparison:
    """`metrics` is the content of metrics.json, and `table` the ranking, best first."""

    metrics: ComparisonMetrics = field(repr=False)
    columns: dict[str, Vector] = field(repr=False)  # of predictions.csv
    roc: dict[str, Curve] = field(repr=False)
    maps: list[FeatureMap] = field(repr=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "recipe": row["name"],
                **{name: estimate["value"] for name, estimate in row["scores"].items()},
                **{f"from_best_{part}": value for part, value in row["against_best"][HEADLINE].items()},
                "milliseconds_per_image": row["milliseconds_per_image"],
            }
            for row in self.metrics["ranking"]
        )

    def __repr__(self) -> str:
        return " ".join([self.metrics["summary"], *self.metrics["warnings"]])


def compare_methods(
    experiment: Experiment, methods: Sequence[Method], colour: Method | None, pictures: bool
) -> Comparison:
    tested = {method.recipe.name: experiment.run(method) for method in methods}
    scored = {name: Resampled(own.outcomes()) for name, own in tested.items()}
    ranked_by = "image_accuracy" if np.isnan(next(iter(scored.values())).values[HEADLINE]) else HEADLINE
    order = sorted(scored, key=lambda name: -scored[name].values[ranked_by])
    best = scored[order[0]]
    colour_scored = (scored.get(COLOUR_ONLY) or Resampled(experiment.run(colour).outcomes())) if colour else None
    ranking: list[Ranked] = [
        {
            "name": name,
            **tables.scores_of(scored[name]),
            "against_best": tables.plain({score: scored[name].minus(best, score) for score in (HEADLINE, "auc")}),
            "gap": "" if name == order[0] else sentences.gap(scored[name].minus(best, HEADLINE)),
            "ahead_of_colour": estimate_record(
                scored[name].minus(colour_scored, HEADLINE) if colour_scored else Estimate(None)
            ),
            "milliseconds_per_image": milliseconds_per_image(experiment, tested[name].last),
            "recipe": tested[name].last.method.recipe.model_dump(mode="json", exclude_none=True),
        }
        for name in order
    ]
    metrics: ComparisonMetrics = {
        "summary": sentences.headline(experiment, order[0], best, len(np.unique(tested[order[0]].rows))),
        "verdict": sentences.against_colour(best, colour_scored, best is colour_scored),
        **context(experiment, methods[0].hardware),
        "ranking": ranking,
        "nested": (nested := _nested(tested)),
        "nested_summary": sentences.nested(nested["scores"][HEADLINE] if nested else None),
        "baselines": {COLOUR_ONLY: tables.scores_of(colour_scored) if colour_scored else None},
    }
    parts = [
        {"recipe": np.full(len(tested[name].rows), name, object)} | tables.predictions(tested[name], experiment.label)
        for name in order
    ]
    columns = {
        column: np.concatenate([part[column] for part in parts])
        for column in parts[0]
        if all(column in part for part in parts)
    }
    binary = len(experiment.dataset.cohort.classes) == 2
    roc = {name: roc_curve(tested[name].outcomes(), 1) for name in order if binary}
    return Comparison(metrics, columns, roc, feature_maps(experiment.dataset, methods) if pictures else [])


def _nested(tested: dict[str, OutOfFold]) -> Nested | None:
    """In each fold, take the recipe that did best on that fold's inner folds: no test patient has a say."""
    inner = np.array(
        [[(result.context or result).trust.held_out_score for result in own.results] for own in tested.values()],
        dtype=float,
    )
    # In two stages the inner score is of the diagnosis, which says nothing of the subtypes.
    if np.isnan(inner).any() or any(own.last.second for own in tested.values()):
        return None
    chosen = [list(tested)[position] for position in inner.argmax(axis=0)]
    mixed = replace(tested[chosen[0]], results=[tested[name].results[trial] for trial, name in enumerate(chosen)])
    return {**tables.scores_of(Resampled(mixed.outcomes())), "chosen": dict(Counter(chosen).most_common())}


def milliseconds_per_image(experiment: Experiment, predictor: Predictor) -> float | None:
    """From decoded pixels to an answer, on one core, with no cache and no network shared with another recipe."""
    if not experiment.dataset.cohort.has_pixels or experiment.dataset.cohort.features is not None:
        return None
    refs = experiment.dataset.cohort.images
    predictor = replace(
        predictor, method=methods_for([predictor.method.recipe], refs, experiment.dataset.compute.local)[0]
    )
    images = [read_image(ref) for ref in refs[:: max(1, len(refs) // _IMAGES_TIMED)][:_IMAGES_TIMED]]
    answer = predictor.answer_bag if experiment.dataset.cohort.has_bags else predictor.answer
    with one_thread_each():
        answer(measure_images(predictor.blocks, images[:1]))  # loads kernels and networks
        started = time.perf_counter()
        answer(measure_images(predictor.blocks, images))
    return 1000 * (time.perf_counter() - started) / len(images)
