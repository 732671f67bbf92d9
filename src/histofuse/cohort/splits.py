"""A cohort becomes folds of training and test rows, each checked for what its two sides share."""

from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Indices, Vector
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.folds import grouped_folds, grouped_holdout, groups_of_each_class
from histofuse.cohort.groups import joined, linked_groups, overlap, require_patients, shared_groups
from histofuse.cohort.names import counted
from histofuse.cohort.official import official_splits
from histofuse.cohort.options import SplitOptions
from histofuse.errors import OptionError, SplitError, listing

__all__ = ["Fold", "grouped_folds", "joined", "linked_groups", "overlap", "require_patients", "split_cohort"]


@dataclass(frozen=True)
class Fold:
    repeat: int  # from 1
    fold: int  # from 1
    train: Indices
    test: Indices
    shared_patients: int  # patients on both sides
    shared_images: int  # test images that have an identical or near copy in training


def split_cohort(cohort: Cohort, options: SplitOptions, pictures: Vector | None = None) -> list[Fold]:
    """The folds of every repeat. `pictures` has an integer for each image, equal for copies."""
    whole_patients = options.split in ("patient", "holdout") and options.by is None
    if cohort.group and not whole_patients and options.split != "official":
        raise OptionError(
            f"--group holds out whole values of {cohort.group}, and a split of images cannot. Leave one out."
        )
    together = keeps_copies_together(cohort, options)
    if options.split == "official":
        repeats = [[sides] for sides in official_splits(cohort, options.files)]
    else:
        unit = "patient" if whole_patients else options.by or "image"
        repeats = _drawn(cohort, options, unit, linked_groups(cohort, pictures if together else None, by=unit))
    folds = [
        Fold(repeat, fold, train, test, *overlap(cohort, train, test, pictures))
        for repeat, divisions in enumerate(repeats, start=1)
        for fold, (train, test) in enumerate(divisions, start=1)
    ]
    targets = cohort.targets
    for fold in folds:
        if shared := shared_groups(cohort, fold.train, fold.test):
            raise SplitError(
                f"the given split has {_values(len(shared), cohort)} on both sides\n{listing(shared)}\n"
                "Move each to one side, or leave --group out."
            )
        if (whole_patients and fold.shared_patients) or (together and fold.shared_images):
            raise SplitError(
                f"fold {fold.fold} has {counted(fold.shared_patients, 'patient')} and "
                f"{counted(fold.shared_images, 'copied image')} on both sides. Report this fault in histofuse."
            )
        if np.ptp(targets[fold.train]) == 0:
            raise SplitError(
                f"a fold of {cohort.name} would train on '{cohort.classes[targets[fold.train[0]]]}' alone. "
                "Give more patients of the other classes."
            )
    return folds


def keeps_copies_together(cohort: Cohort, options: SplitOptions) -> bool:
    """Every drawn split does, unless it is a paper's own or ignores the patients that the data has."""
    ignores_patients = options.split == "image" and cohort.has_patients and not cohort.table["patient"].is_unique
    return options.split != "official" and options.by is None and not ignores_patients


def _drawn(cohort: Cohort, options: SplitOptions, unit: str, groups: Indices) -> list[list[tuple[Indices, Indices]]]:
    targets = cohort.targets
    _require_enough(cohort, options, unit, groups)
    # A pair, not a sum: repeat 2 of seed 0 must not be repeat 1 of seed 1.
    seeds = [(options.seed, repeat) for repeat in range(options.repeats)]
    if options.split != "holdout":
        return [grouped_folds(targets, groups, options.folds, seed) for seed in seeds]
    draws = [grouped_holdout(targets, groups, options.test_share, seed) for seed in seeds]
    if not len(draws[0][1]):
        raise SplitError(f"no class of {cohort.name} has a second {unit} to hold out. Give more {unit}s.")
    return [[draw] for draw in draws]


def _require_enough(cohort: Cohort, options: SplitOptions, unit: str, groups: Indices) -> None:
    """Two classes must both be in every fold. Of more classes, a rare one may be absent from some."""
    targets = cohort.targets
    present = np.unique(targets)
    if len(present) < 2:
        raise SplitError(f"the usable images of {cohort.name} are not of two classes. Give images of another class.")
    if len(cohort.classes) == 2:
        counts = groups_of_each_class(targets, groups)
        count = int(counts.min())
        rarest = f" with '{cohort.classes[present[counts.argmin()]]}' images"
    else:
        count, rarest = int(groups.max()) + 1, ""
    if count >= (2 if options.split == "holdout" else options.folds):
        return
    need = "a holdout split" if options.split == "holdout" else f"{options.folds} folds"
    if cohort.group:
        raise _too_few_groups(cohort, groups, count, f"{rarest}, too few for {need}")
    has = counted(count, unit) + rarest
    if unit == "patient" and groups.max() + 1 < cohort.table["patient"].nunique():
        has += " (patients who share an identical image or a near copy, or nearly an id, count as one)"
    elif unit == "image" and groups.max() + 1 < len(cohort):
        has += " (copies count as one)"
    if count >= 2:
        fix = f"Pass --folds {count}" + (", or --split holdout." if unit == "patient" else ".")
    else:
        fix = f"Give at least 2 {unit}s of each class"
        fix += "." if unit == "image" else ", or pass --split image, whose scores will be too high for new patients."
    raise SplitError(f"{cohort.name} has {has}, too few for {need}. {fix}")


def _too_few_groups(cohort: Cohort, groups: Indices, count: int, problem: str) -> SplitError:
    joined_up = [", ".join(sorted(own)) for own in cohort.table["group"].groupby(groups).unique() if len(own) > 1]
    why = f" Those that share a patient or a copied image count as one\n{listing(joined_up)}\n" if joined_up else " "
    fix = f"Pass --folds {count}" if count >= 2 else "Give each class in at least two of them"
    return SplitError(f"{cohort.name} has {_values(count, cohort)}{problem}.{why}{fix}, or leave --group out.")


def _values(count: int, cohort: Cohort) -> str:
    return f"{counted(count, 'value')} of {cohort.group}"
