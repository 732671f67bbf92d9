"""Scores in plain words. A sentence says what was measured, and gives no cause."""

from histofuse.cohort.names import counted
from histofuse.evaluation.experiment import Experiment
from histofuse.evaluation.records import EstimateRecord
from histofuse.metrics.intervals import Estimate, Resampled
from histofuse.metrics.scores import HEADLINE


def headline(experiment: Experiment, name: str, scored: Resampled, images: int) -> str:
    """Say on whom a recipe was tested, how it scored, and what that score averages."""
    estimates, where = scored.estimates(), _tested_on(experiment, scored.patients, images)
    plain, units = estimates["image_accuracy"], f"{experiment.dataset.unit}s"
    if estimates[HEADLINE].value is None:
        return (
            f"On {where}, all of one class, {name} called {plain.value:.0%} of the {units} rightly ({_range(plain)})."
        )
    averaged = f"the share of each class's {units} that it called rightly, averaged over the classes"
    if experiment.dataset.id_kind == "patient":
        averaged = (
            f"the share of a patient's {units} that it called rightly, averaged over patients and then over classes"
        )
    return (
        f"On {where}, {name} scored {estimates[HEADLINE].value:.0%} ({_range(estimates[HEADLINE])}). "
        f"That is {averaged}. Of all the {units}, {plain.value:.0%} were right."
    )


def _tested_on(experiment: Experiment, patients: int, images: int) -> str:
    dataset = experiment.dataset
    tested = counted(images, f"synthetic {dataset.unit}" if dataset.cohort.synthetic else dataset.unit)
    shared = any(fold.shared_patients or fold.shared_images for fold in experiment.folds)
    if shared or experiment.protocol.ignores_patients or dataset.id_kind in ("none", "batch"):
        return f"{tested} of people whom it may have seen in training"
    if dataset.id_kind == "image":
        return f"{tested} held out from training"
    return f"{counted(patients, 'patient')} that it had not seen ({tested})"


def _range(estimate: Estimate) -> str:
    if estimate.low is None:
        return "too few for an interval"
    return f"95% interval {estimate.low:.0%} to {estimate.high:.0%}"


def against_colour(scored: Resampled, colour: Resampled | None, is_colour: bool) -> str:
    """State the gap to the colour baseline, in the headline score and in AUC."""
    if not colour:
        return "There are features and no pixels, so it cannot be compared with mean colour alone."
    if is_colour:
        return "It is the colour baseline itself."
    ahead, auc = scored.minus(colour, HEADLINE), scored.minus(colour, "auc")
    if ahead.value is None or ahead.low is None or ahead.high is None:
        return "There are too few patients to tell whether it is ahead of mean colour alone."
    place = "ahead of" if ahead.low > 0 else "behind" if ahead.high < 0 else "not clearly ahead of"
    value, low, high = (f"{100 * share:+.1f}" for share in (ahead.value, ahead.low, ahead.high))
    verdict = f"It is {place} mean colour alone on that score ({value} points, 95% interval {low} to {high})."
    if auc.low is None:
        return verdict
    return (
        f"{verdict} Its AUC is {scored.values['auc']:.2f} against {colour.values['auc']:.2f} "
        f"({auc.value:+.2f}, 95% interval {auc.low:+.2f} to {auc.high:+.2f})."
    )


def gap(difference: Estimate) -> str:
    if difference.high is None:
        return "unknown"
    return "real" if difference.high < 0 else "within noise"


def nested(estimate: EstimateRecord | None) -> str:
    if not estimate or estimate["value"] is None:
        return "There is no nested estimate: that needs more patients of each class, and recipes of one stage."
    interval = "" if estimate["low"] is None else f" (95% interval {estimate['low']:.0%} to {estimate['high']:.0%})"
    return f"The fair estimate, choosing the recipe in each training fold, is {estimate['value']:.0%}{interval}."
