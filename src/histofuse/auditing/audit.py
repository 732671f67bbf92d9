"""Every check of a data set."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from histofuse.arrays import Mask
from histofuse.auditing.duplicates import duplicate_families
from histofuse.auditing.findings import findings
from histofuse.auditing.shortcuts import shortcuts
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.groups import shared_patients
from histofuse.cohort.options import SplitOptions
from histofuse.cohort.splits import Fold, split_cohort
from histofuse.dataset.dataset import Dataset, extract_dataset
from histofuse.evaluation.out_of_fold import magnifications_of
from histofuse.extraction import profile
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.method.method import methods_for
from histofuse.model.versions import versions
from histofuse.recipe import load_recipe

Json = dict[str, Any]

_BLUR_DEVIATIONS, _LEAST_BLUR = 3.5, 1.0  # below the median sharpness, at one magnification


@dataclass(frozen=True)
class Audit:
    """`facts` is the content of audit.json. Its `row` numbers index `images`."""

    facts: Json = field(repr=False)
    images: list[ImageRef] = field(repr=False)

    def __repr__(self) -> str:
        return "\n".join(finding["text"] for finding in self.facts["findings"])


def audit_cohort(cohort: Cohort, split: SplitOptions, compute: Compute) -> Audit:
    has_split = bool(split.files) or (cohort.table["official"] == "test").any()
    given = SplitOptions("official", files=split.files)
    if has_split:
        split_cohort(cohort, given)  # refuse a wrong file before the long work
    recipes = [
        load_recipe("colour-only"),
        load_recipe("three-channel", {"learner.most_exact": 4000, "learner.landmarks": 512}),
    ]
    colour, texture = methods_for(recipes, [], compute)
    blocks = [*colour.training_blocks(), *texture.training_blocks()]
    dataset = extract_dataset(cohort, blocks, replace(compute, skip_unreadable=True), keep_conflicts=True)
    splits = split_cohort(dataset.cohort, given, dataset.copies) if has_split else []
    blank = profile.is_blank(dataset.profiles)
    facts: Json = {
        "warnings": ["The images are SYNTHETIC."] * cohort.synthetic,
        "notes": list(cohort.notes),
        "data": dataset.facts() | {"conflicts": []},
        "duplicates": duplicate_families(dataset, splits),
        "splits": [_shared(dataset.cohort, fold) for fold in splits],
        "blank": _listed(dataset, blank),
        "blurred": _listed(dataset, _blurred(dataset) & ~blank),
        "sizes": _sizes(dataset),
        "balance": _balance(dataset),
        "shortcuts": shortcuts(dataset.without_conflicts(), colour, texture, split.seed),
        "versions": versions(),
    }
    return Audit({"findings": findings(facts), **facts}, dataset.cohort.images)


def _listed(dataset: Dataset, chosen: Mask) -> list[Json]:
    table = dataset.cohort.table.loc[chosen, ["path", "patient", "label"]]
    return list(table.reset_index(names="row").to_dict("records"))


def _shared(cohort: Cohort, fold: Fold) -> Json:
    return {
        "split": fold.repeat,
        "train": len(fold.train),
        "test": len(fold.test),
        "patients": shared_patients(cohort, fold.train, fold.test),
        "identical_images": fold.shared_images,
    }


def _blurred(dataset: Dataset) -> Mask:
    """Against the median, so a set that is blurred throughout is not found."""
    table = dataset.cohort.table.assign(sharpness=profile.sharpness(dataset.profiles))
    below = table.groupby("magnification")["sharpness"].transform("median") - table["sharpness"]
    deviation = 1.4826 * below.abs().groupby(table["magnification"]).transform("median")
    return np.asarray(below > np.maximum(_BLUR_DEVIATIONS * deviation, _LEAST_BLUR))


def _sizes(dataset: Dataset) -> list[Json]:
    """The commonest first."""
    rows, columns = dataset.profiles[:, profile.SHAPE].astype(int).T
    sizes = [
        {
            "width": int(width),
            "height": int(height),
            "images": len(own),
            "labels": sorted(own["label"].unique()),
            "patients": sorted(set(own["patient"].unique()) - {""}),
            "example": own["path"].iloc[0],
        }
        for (width, height), own in dataset.cohort.table.groupby([columns, rows])
    ]
    return sorted(sizes, key=lambda size: -size["images"])


def _balance(dataset: Dataset) -> Json:
    cohort, table = dataset.cohort, dataset.cohort.table
    has_patients = cohort.has_patients and not dataset.ids_are_batches

    def images_by(column: str, names: list[str]) -> Json:
        counts = table.groupby([column, "label"]).size().unstack(fill_value=0)
        return dict(counts.reindex(index=names, columns=list(cohort.classes), fill_value=0).to_dict("index"))

    classes = {
        name: {"images": len(own), "patients": own["patient"].nunique() if has_patients else None}
        for name, own in table.groupby("label")
    }
    patients = sorted(table["patient"].unique()) if has_patients else []
    return {
        "classes": classes,
        "by_magnification": images_by("magnification", magnifications_of(cohort)),
        "by_patient": images_by("patient", patients),
    }
