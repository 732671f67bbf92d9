"""Scores in plain words."""

from histofuse.cohort.names import counted
from histofuse.evaluation.experiment import Experiment
from histofuse.metrics.intervals import Estimate, Resampled
from histofuse.metrics.scores import HEADLINE


def headline(experiment: Experiment, name: str, scored: Resampled, images: int) -> str:
    cohort, estimates = experiment.dataset.cohort, scored.estimates()
    new = cohort.has_patients and not any(fold.shared_patients for fold in experiment.folds)
    new = new and not experiment.protocol.ignores_patients
    tested = counted(images, "synthetic image" if cohort.synthetic else "image")
    if new:
        where = f"On {counted(scored.patients, 'patient')} that it had not seen ({tested})"
    else:
        where = f"On {tested} of patients that it may have seen in training"
    balanced = estimates[HEADLINE].value is not None
    estimate = estimates[HEADLINE if balanced else "image_accuracy"]
    interval = "too few patients for an interval"
    if estimate.low is not None:
        interval = f"95% interval {estimate.low:.0%} to {estimate.high:.0%}"
    equal = "each class and patient" if cohort.has_patients else "each class"
    counting = f"counting {equal} equally" if balanced else "all of one class"
    return f"{where}, {name} was right {estimate.value:.0%} of the time ({interval}), {counting}."


def against_colour(difference: Estimate, is_colour: bool) -> str:
    if is_colour:
        return "It is the colour baseline itself."
    if difference.value is None or difference.low is None or difference.high is None:
        return "There are too few patients to tell whether it is ahead of mean colour alone."
    value, low, high = (f"{100 * share:+.1f}" for share in (difference.value, difference.low, difference.high))
    gap = f"{value} points, 95% interval {low} to {high}"
    if difference.low > 0:
        return f"It is ahead of mean colour alone ({gap})."
    if difference.high < 0:
        return f"It is behind mean colour alone ({gap})."
    return f"It is not clearly ahead of mean colour alone ({gap}), so it may have learned little but the stain."


def gap(difference: Estimate) -> str:
    if difference.high is None:
        return "unknown"
    return "real" if difference.high < 0 else "within noise"


def nested(estimate: dict[str, float | None] | None) -> str:
    if not estimate or estimate["value"] is None:
        return "There is no nested estimate: that needs more patients of each class, and recipes of one stage."
    interval = "" if estimate["low"] is None else f" (95% interval {estimate['low']:.0%} to {estimate['high']:.0%})"
    return f"The fair estimate, choosing the recipe in each training fold, is {estimate['value']:.0%}{interval}."
