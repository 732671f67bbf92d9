"""The pages of `evaluate` and `compare`."""

from collections.abc import Sequence
from typing import Any

from histofuse.dataset.records import DataFacts
from histofuse.evaluation.comparison import Comparison
from histofuse.evaluation.evaluation import Evaluation
from histofuse.evaluation.feature_maps import FeatureMap
from histofuse.metrics.scores import HEADLINE, titles_for
from histofuse.reports import charts
from histofuse.reports.bag_pictures import bag_picture
from histofuse.reports.pages import render

ROC_AXES = "False-positive rate", "Sensitivity"


def evaluation_page(evaluation: Evaluation, command: str) -> str:
    curves = evaluation.curves
    figures = {
        "roc": charts.unit_square(curves["roc"], *ROC_AXES, diagonal=True),
        "precision_recall": charts.unit_square(curves["precision_recall"], "Sensitivity (recall)", "Precision"),
        "reliability": charts.unit_square(
            curves["reliability"], "Stated probability", "How often it was true", diagonal=True, marked=True
        ),
        "coverage": charts.unit_square(curves["coverage"], "Share answered, the surest first", "Accuracy"),
    }
    if histories := [model["history"] for model in evaluation.metrics["models"] if "history" in model]:
        figures |= training_figures(histories) | {"errors": charts.histogram(evaluation.errors)}
    bags = [
        bag_picture(own.tiles, own.evidence) for own in evaluation.mistakes if own.tiles and own.evidence is not None
    ]
    return render(
        "evaluation", m=evaluation.metrics, figures=figures, mistakes=evaluation.mistakes, bags=bags, command=command
    )


def comparison_page(comparison: Comparison, command: str) -> str:
    metrics = comparison.metrics
    ranking = metrics["ranking"]
    scores = {"": [row["scores"][HEADLINE] for row in ranking]}
    title = titles_for(metrics["data"]["ids"], metrics["data"]["unit"])[HEADLINE]
    figures = {"scores": charts.intervals([row["name"] for row in ranking], scores, f"{title}, %")}
    if comparison.roc:
        figures["roc"] = charts.unit_square(comparison.roc, *ROC_AXES, diagonal=True)
    return render(
        "comparison", m=metrics, figures=figures, maps=map_figures(comparison.maps, metrics["data"]), command=command
    )


def training_figures(histories: Sequence[Any]) -> dict[str, str]:
    return {
        "loss": charts.epochs(histories, {"loss": "training", "validation_loss": "validation"}, "Cross-entropy"),
        "accuracy": charts.epochs(histories, {"validation_accuracy": "validation"}, "Accuracy"),
        "gradient": charts.epochs(histories, {"gradient": "last batch"}, "Norm of the gradient"),
    }


def map_figures(maps: Sequence[FeatureMap], data: DataFacts) -> dict[str, dict[str, object]]:
    return {
        own.title: {
            "t-SNE by label": charts.scatter(own.points, own.targets, "t-SNE, by label", data["classes"]),
            "t-SNE by patient": data["patients"] and charts.scatter(own.points, own.patients, "t-SNE, by patient"),
            "Features by class": own.names and charts.boxes(own.names, own.values, own.targets, data["classes"]),
        }
        for own in maps
    }
