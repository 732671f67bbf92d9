"""The definition of each score. NaN means that it cannot be estimated."""

import numpy as np

from histofuse.arrays import Matrix, Vector
from histofuse.metrics.tally import Tally

TITLES = {
    "balanced_patient_accuracy": "Balanced patient accuracy",
    "patient_accuracy": "Patient accuracy",
    "image_accuracy": "Image accuracy",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "NPV",
    "false_positive_rate": "False-positive rate",
    "f1": "F1",
    "mcc": "MCC",
    "brier": "Brier score",
}
HEADLINE = "balanced_patient_accuracy"
NOT_SHARES = ("auc", "mcc", "brier")  # shown as plain numbers, not percentages


def titles_for(ids: str, unit: str) -> dict[str, str]:
    """Name the scores that are worth showing. Unless `ids` stand for patients, none of them speaks of patients."""
    titles = TITLES | {"image_accuracy": f"{unit.capitalize()} accuracy"}
    if ids != "patient":
        titles[HEADLINE] = "Balanced accuracy"
        del titles["patient_accuracy"]
    return titles


def class_scores(total: Tally) -> dict[str, Matrix]:
    """Each class against the rest, as (resamples, classes)."""
    confusion = total.confusion
    hits = np.diagonal(confusion, axis1=1, axis2=2)
    actual, called = confusion.sum(axis=2), confusion.sum(axis=1)
    everything = actual.sum(axis=1, keepdims=True)
    rejected = everything - actual - called + hits
    outside, inside = total.ranks[:, :, 0], total.ranks[:, :, 1]
    ordered_pairs = (inside * (outside.cumsum(axis=2) - outside / 2)).sum(axis=2)
    return {
        "patient_accuracy": _ratio(total.class_scores[..., 0], total.class_scores[..., 1]),
        "auc": np.broadcast_to(_ratio(ordered_pairs, inside.sum(axis=2) * outside.sum(axis=2)), hits.shape),
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio(rejected, everything - actual),
        "precision": _ratio(hits, called),
        "npv": _ratio(rejected, everything - called),
        "false_positive_rate": _ratio(called - hits, everything - actual),
        "f1": _ratio(2 * hits, actual + called),
    }


def overall_scores(total: Tally) -> dict[str, Vector]:
    """Two classes: scores of the positive one. More: the mean over the classes that were tested."""
    each = class_scores(total)
    actual, called = total.confusion.sum(axis=2), total.confusion.sum(axis=1)
    images, hits = actual.sum(axis=1), np.trace(total.confusion, axis1=1, axis2=2)
    if actual.shape[1] == 2:
        scores = {name: values[:, 1] for name, values in each.items()}
        scores[HEADLINE] = each["patient_accuracy"].mean(axis=1)
    else:
        each["precision"] = np.nan_to_num(each["precision"])  # or never predicting a class would raise the mean
        scores = {name: _mean_of_known(np.where(actual > 0, values, np.nan)) for name, values in each.items()}
        scores[HEADLINE] = scores["patient_accuracy"]
    spreads = (images**2 - (actual**2).sum(axis=1)) * (images**2 - (called**2).sum(axis=1))
    scores |= {
        "patient_accuracy": _ratio(total.patient_scores[:, 0], total.patient_scores[:, 1]),
        "image_accuracy": _ratio(hits, images),
        "mcc": _ratio(hits * images - (actual * called).sum(axis=1), np.sqrt(spreads)),
        "brier": _ratio(total.squared_error, images),
    }
    return {name: scores[name] for name in TITLES}


def _ratio(top: Matrix, bottom: Matrix) -> Matrix:
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def _mean_of_known(values: Matrix) -> Vector:
    return _ratio(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))
