"""A cohort, its features and its folds: what `evaluate` and `compare` both start from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from histofuse.arrays import Indices
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.groups import joined, require_patients, shared_patients
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.names import counted
from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.cohort.splits import Fold, keeps_copies_together, split_cohort
from histofuse.cohort.tables import FRAME_NAME
from histofuse.dataset.bags import given_features, training_dataset
from histofuse.dataset.dataset import Dataset
from histofuse.errors import OptionError, SplitError, listing
from histofuse.evaluation.out_of_fold import OutOfFold, Trial, out_of_fold, require_magnifications, trials_of
from histofuse.extraction.blocks import PROFILE
from histofuse.extraction.options import Compute
from histofuse.images.ref import View
from histofuse.method.adapting import adapted
from histofuse.method.method import Method, methods_for
from histofuse.recipe import Recipe, load_recipe

COLOUR_ONLY = "colour-only"


@dataclass(frozen=True)
class Protocol:
    """How test images are chosen. `test` is a second cohort, which takes the place of `split`."""

    split: SplitOptions
    by_magnification: bool = False
    test: str | Path | None = None

    @property
    def ignores_patients(self) -> bool:
        return self.split.split == "image" or self.split.by == "image"

    def describe(self, id_kind: str, group: str | None, units: str) -> str:
        """In words, for data whose ids are of `Dataset.id_kind` and whose rows are `units`, such as "images"."""
        split = self.split
        draws = f", drawn {split.repeats} times" if split.repeats > 1 else ""
        whole = "whole patients" if id_kind == "patient" else units
        whole = f"whole values of {group}" if group else whole
        unit = {"specimen": "slide folders", "image": units, None: whole}[split.by]
        ignored = ", with patients ignored" if id_kind == "patient" else ""
        words = {
            "patient": f"{split.folds} folds of {whole}{draws}",
            "holdout": f"{split.test_share:.0%} of {unit} held out{draws}",
            "official": "the given split" if split.files else "the data's own split",
            "image": f"{split.folds} folds of {units}{ignored}{draws}",
        }[split.split]
        words = "a second cohort" if self.test else words
        return f"{words}, and a model for each magnification" if self.by_magnification else words


@dataclass(frozen=True)
class Experiment:
    dataset: Dataset
    protocol: Protocol
    folds: list[Fold]
    trials: list[Trial]

    @classmethod
    def of(cls, dataset: Dataset, protocol: Protocol) -> "Experiment":
        cohort = dataset.cohort
        ids = cohort.table["patient"]
        has_ids = (ids[cohort.table["official"] == "train"] if protocol.test else ids).ne("").all()
        dataset = replace(dataset, by_patient=bool(has_ids) and not protocol.ignores_patients)
        if dataset.ids_are_batches and not protocol.test and protocol.split.split != "official":
            # Keeping batches whole would protect no one, and a few overlapping fields would join them all.
            cohort = replace(cohort, table=cohort.table.assign(patient=cohort.table["path"]))
        together = not protocol.test and keeps_copies_together(cohort, protocol.split)
        folds = _folds(cohort, protocol, dataset.linking_copies if together else dataset.copies)
        return cls(dataset, protocol, folds, trials_of(dataset, folds, protocol.by_magnification))

    def describe(self) -> str:
        return self.protocol.describe(self.dataset.id_kind, self.dataset.cohort.group, f"{self.dataset.unit}s")

    @property
    def label(self) -> str:
        """For each row of predictions.csv, which may travel without the report."""
        split = "second cohort" if self.protocol.test else self.protocol.split.split
        if split == "patient" and self.dataset.id_kind != "patient":
            split = "image"
        return f"{split}, synthetic" if self.dataset.cohort.synthetic else split

    def run(self, method: Method, views: Sequence[View] = ()) -> OutOfFold:
        return out_of_fold(method, self.dataset, self.trials, self.protocol.split.seed, views)

    def warnings(self) -> list[str]:
        """What must stand beside any score from it."""
        synthetic = "The images are SYNTHETIC. This shows that the software runs, and nothing about real tissue."
        lines, classes = [synthetic] * self.dataset.cohort.synthetic + self.leaks(), self.dataset.cohort.classes
        tested = {label for trial in self.trials for label in set(self.dataset.targets[trial.test].tolist())}
        if untested := [name for label, name in enumerate(classes) if label not in tested]:
            lines.append(f"No image of {', '.join(untested)} was tested, so the scores say nothing of that.")
        return lines

    def leaks(self) -> list[str]:
        dataset = self.dataset
        patients = max(fold.shared_patients for fold in self.folds)
        images = max(fold.shared_images for fold in self.folds)
        lines = dataset.doubts_about_ids()
        if dataset.ids_are_batches:
            lines.append("One person may be on both sides of the split, so these scores say nothing of new patients.")
        elif self.protocol.ignores_patients:
            lines.append("Patients were ignored in the split, so these scores are too high for new patients.")
        elif not dataset.cohort.has_patients:
            lines.append("There are no patient ids, so nothing shows that the test patients were new.")
        if patients or images or self.protocol.split.split in ("image", "official"):
            shared = [counted(patients, "patient")] * (dataset.id_kind == "patient") + [copied_images(images)]
            lines.append(f"On both sides of a split{', at most' * (len(self.folds) > 1)}: {' and '.join(shared)}.")
        return lines

    def notes(self) -> list[str]:
        warned = self.leaks()
        lines = [line for line in self.dataset.notes() if line not in warned]
        if untested := sum(len(fold.test) for fold in self.folds) - sum(len(trial.test) for trial in self.trials):
            lines.append(f"{counted(untested, 'test image')} had no model: their magnification had one training class.")
        return lines


def prepare(
    data: str | Path | pd.DataFrame,
    recipes: Sequence[Recipe],
    options: DataOptions,
    protocol: Protocol,
    compute: Compute,
    views: Sequence[View] = (),
    *,
    test: str | Path | pd.DataFrame | None = None,
    features: Any = None,
) -> tuple[Experiment, list[Method], Method | None]:
    """The experiment, a method for each recipe, and the colour baseline if there are pixels.

    `test` is a second cohort to score on, and `features` the user's own matrix for the rows of `data`.
    """
    if test is not None:
        protocol = replace(protocol, test=FRAME_NAME if isinstance(test, pd.DataFrame) else test)
    cohort = first = load_cohort(data, options, features=features)
    if protocol.test:
        if features is not None:
            raise OptionError(
                "the second cohort would have no features. Put both in one table, with train or test in a column "
                "`split`, and pass split='official'."
            )
        if protocol.split.split not in ("patient", "image") or protocol.split.repeats > 1:
            raise OptionError("--test scores on the second cohort once. Leave out --split and --repeats.")
        second = load_cohort(protocol.test if test is None else test, options, classes=first.classes)
        if (first.layout == "slides") != (second.layout == "slides") and not options.tile:
            raise OptionError(
                "one cohort is of slides and the other of images. Give the images' side in pixels with --tile, "
                "so that the slides are cut alike."
            )
        if (first.has_bags, first.has_pixels) != (second.has_bags, second.has_pixels):
            raise OptionError(
                f"{first.name} and {second.name} are not of one kind. Give images, bags or feature files for both. "
                "With --bag none, each tile of a slide takes its label."
            )
        cohort = joined(first, second)
        if not protocol.ignores_patients:
            require_patients(first)
    if protocol.by_magnification:
        require_magnifications(cohort)
    if views and (cohort.features is not None or not cohort.has_pixels):
        raise OptionError("--stress changes pixels, and these features came with the data. Leave it out.")
    _folds(cohort.of_bags(), protocol, None)  # refuse what can be refused before the long work
    given = given_features(cohort)
    recipes = [adapted(recipe, given, cohort.has_bags) for recipe in recipes]
    planned = methods_for(recipes + [load_recipe(COLOUR_ONLY)] * cohort.has_pixels, first.images, compute)
    methods, colour = planned[: len(recipes)], planned[-1] if cohort.has_pixels else None
    blocks = [block for method in planned for block in method.training_blocks()]
    stressed = [
        block.seen_as(view) for block in [PROFILE, *blocks] if block.cached and not block.view for view in views
    ]
    return Experiment.of(training_dataset(cohort, blocks + stressed, compute), protocol), methods, colour


def copied_images(images: int) -> str:
    return f"{counted(images, 'identical image')} or near {'copy' if images == 1 else 'copies'}"


def _folds(cohort: Cohort, protocol: Protocol, pictures: Indices | None) -> list[Fold]:
    if not protocol.test:
        return split_cohort(cohort, protocol.split, pictures)
    (fold,) = split_cohort(cohort, SplitOptions("official"), pictures)
    if fold.shared_patients or fold.shared_images:
        shared = shared_patients(cohort, fold.train, fold.test)
        raise SplitError(
            f"the test cohort shares {counted(fold.shared_patients, 'patient')} and "
            f"{copied_images(fold.shared_images)} with the training cohort.\n"
            + (f"{listing(shared)}\n" if shared else "")
            + "Remove them from one of the two. If equal ids are different people, give them different ids."
        )
    return [fold]
