"""The pages of `evaluate` and `compare`."""

from histofuse.evaluation.comparison import Comparison
from histofuse.evaluation.evaluation import Evaluation
from histofuse.metrics.scores import HEADLINE, TITLES
from histofuse.reports import charts
from histofuse.reports.pages import render

_ROC_AXES = "False-positive rate", "Sensitivity"


def evaluation_page(evaluation: Evaluation, command: str) -> str:
    curves = evaluation.curves
    figures = {
        "roc": charts.unit_square(curves["roc"], *_ROC_AXES, diagonal=True),
        "precision_recall": charts.unit_square(curves["precision_recall"], "Sensitivity (recall)", "Precision"),
        "reliability": charts.unit_square(
            curves["reliability"], "Stated probability", "How often it was true", diagonal=True, marked=True
        ),
        "coverage": charts.unit_square(curves["coverage"], "Share answered, the surest first", "Image accuracy"),
    }
    if histories := [model["history"] for model in evaluation.metrics["models"] if "history" in model]:
        figures |= {
            "loss": charts.epochs(histories, {"loss": "training", "validation_loss": "validation"}, "Cross-entropy"),
            "accuracy": charts.epochs(histories, {"validation_accuracy": "validation"}, "Accuracy"),
            "gradient": charts.epochs(histories, {"gradient": "last batch"}, "Norm of the gradient"),
            "errors": charts.histogram(evaluation.errors.ravel(), "Target minus output, on test images"),
        }
    return render("evaluation", m=evaluation.metrics, figures=figures, mistakes=evaluation.mistakes, command=command)


def comparison_page(comparison: Comparison, command: str) -> str:
    metrics = comparison.metrics
    ranking, classes = metrics["ranking"], metrics["data"]["classes"]
    scores = {"": [row["scores"][HEADLINE] for row in ranking]}
    figures = {"scores": charts.intervals([row["name"] for row in ranking], scores, f"{TITLES[HEADLINE]}, %")}
    if comparison.roc:
        figures["roc"] = charts.unit_square(comparison.roc, *_ROC_AXES, diagonal=True)
    maps = {
        own.title: {
            "t-SNE by label": charts.scatter(own.points, own.targets, "t-SNE, by label", classes),
            "t-SNE by patient": metrics["data"]["patients"]
            and charts.scatter(own.points, own.patients, "t-SNE, by patient"),
            "Features by class": own.names and charts.boxes(own.names, own.values, own.targets, classes),
        }
        for own in comparison.maps
    }
    return render("comparison", m=metrics, figures=figures, maps=maps, command=command)
