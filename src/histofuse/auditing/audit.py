"""Every check of a data set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from histofuse.arrays import Mask
from histofuse.auditing.duplicates import duplicate_families, listed_images
from histofuse.auditing.findings import findings
from histofuse.auditing.records import AuditFacts, Balance, Checks, GivenSplit, Size
from histofuse.auditing.shortcuts import shortcuts
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.groups import overlap, shared_patients
from histofuse.cohort.options import SplitOptions
from histofuse.cohort.splits import Fold, split_cohort
from histofuse.dataset.bags import given_features, training_dataset
from histofuse.dataset.dataset import Dataset, extract_dataset
from histofuse.evaluation.experiment import COLOUR_ONLY
from histofuse.evaluation.out_of_fold import magnifications_of
from histofuse.extraction import profile
from histofuse.extraction.blocks import Block
from histofuse.extraction.options import Compute
from histofuse.images.ref import ImageRef
from histofuse.method.adapting import adapted
from histofuse.method.method import methods_for
from histofuse.model.versions import versions
from histofuse.recipe import load_recipe

_BLUR_DEVIATIONS, _LEAST_BLUR = 3.5, 1.0  # below the median sharpness, at one magnification


@dataclass(frozen=True)
class Audit:
    """`facts` is the content of audit.json. Its `row` numbers index `images`."""

    facts: AuditFacts = field(repr=False)
    images: list[ImageRef] = field(repr=False)

    def __repr__(self) -> str:
        return "\n".join(finding["text"] for finding in self.facts["findings"])


def audit_cohort(cohort: Cohort, split: SplitOptions, compute: Compute) -> Audit:
    """Run every check. With bags, copies and quality are judged by the tile, and the rest by the slide."""
    site_column = cohort.group or "site"
    if cohort.group:  # what a site tells of the label shows only while sites are on both sides
        cohort = replace(cohort, table=cohort.table.assign(site=cohort.table["group"]), group=None)
    has_split = bool(split.files) or (cohort.table["official"] == "test").any()
    given = SplitOptions("official", files=split.files)
    if has_split:
        split_cohort(cohort.of_bags(), given)  # refuse a wrong file before the long work
    quick = load_recipe("three-channel", {"learner.most_exact": 4000, "learner.landmarks": 512})
    recipes = [adapted(quick, given_features(cohort), cohort.has_bags), *[load_recipe(COLOUR_ONLY)] * cohort.has_pixels]
    model, *colour = methods_for(recipes, [], compute)
    blocks = [block for method in (model, *colour) for block in method.training_blocks()]
    dataset, parts = _datasets(cohort, blocks, replace(compute, skip_unreadable=True))
    folds = split_cohort(dataset.cohort, given) if has_split else []
    of_parts = [fold if parts is dataset else _of_tiles(fold, parts.cohort) for fold in folds]
    blank, blurred = _blank_and_blurred(parts)
    checks: Checks = {
        "warnings": ["The images are SYNTHETIC."] * cohort.synthetic,
        "notes": list(cohort.notes),
        "data": dataset.facts(),
        "part": _part_of(cohort),
        "site_column": site_column,
        "duplicates": duplicate_families(parts, of_parts),
        "splits": [_shared(parts, fold, own) for fold, own in zip(folds, of_parts, strict=True)],
        "blank": listed_images(parts.cohort, np.flatnonzero(blank)),
        "blurred": listed_images(parts.cohort, np.flatnonzero(blurred)),
        "sizes": _sizes(parts) if cohort.has_pixels else [],
        "balance": _balance(dataset),
        "shortcuts": shortcuts(dataset.without_conflicts(), next(iter(colour), None), model, split.seed),
        "versions": versions(),
    }
    return Audit({"findings": findings(checks), **checks}, parts.cohort.images)


def _datasets(cohort: Cohort, blocks: Sequence[Block], compute: Compute) -> tuple[Dataset, Dataset]:
    """Give a row for each answer, and a row for each part of one. Copies under two labels stay, to be shown."""
    parts = None if cohort.layout == "features" else extract_dataset(cohort, blocks, compute, keep_conflicts=True)
    if parts and not cohort.has_bags:
        return parts, parts
    # Under one label no two bags conflict, so none is left out.
    alike = cohort.table.assign(label=cohort.classes[0], own_label=cohort.table["label"])
    bags = training_dataset(replace(cohort, table=alike), blocks, compute)
    table = bags.cohort.table.drop(columns="label").rename(columns={"own_label": "label"})
    bags = replace(bags, cohort=replace(bags.cohort, table=table))
    if parts is None:
        return bags, bags
    return replace(bags, ids_are_batches=parts.ids_are_batches), parts


def _part_of(cohort: Cohort) -> str:
    if not cohort.has_pixels:
        return "feature file" if cohort.layout == "features" else "row"
    return "tile" if cohort.has_bags else "image"


def _of_tiles(fold: Fold, tiles: Cohort) -> Fold:
    train, test = (np.flatnonzero(np.isin(tiles.bag_numbers, bags)) for bags in (fold.train, fold.test))
    return replace(fold, train=train, test=test)


def _shared(parts: Dataset, fold: Fold, of_parts: Fold) -> GivenSplit:
    return {
        "split": fold.repeat,
        "train": len(fold.train),
        "test": len(fold.test),
        "patients": shared_patients(parts.cohort, of_parts.train, of_parts.test),
        "identical_images": overlap(parts.cohort, of_parts.train, of_parts.test, parts.copies)[1],
    }


def _blank_and_blurred(dataset: Dataset) -> tuple[Mask, Mask]:
    """Blur is judged against the median, so a set that is blurred throughout is not found."""
    if not dataset.cohort.has_pixels:
        return np.zeros(0, bool), np.zeros(0, bool)
    table = dataset.cohort.table.assign(sharpness=profile.sharpness(dataset.profiles))
    below = table.groupby("magnification")["sharpness"].transform("median") - table["sharpness"]
    deviation = 1.4826 * below.abs().groupby(table["magnification"]).transform("median")
    blank = profile.is_blank(dataset.profiles)
    return blank, np.asarray(below > np.maximum(_BLUR_DEVIATIONS * deviation, _LEAST_BLUR)) & ~blank


def _sizes(dataset: Dataset) -> list[Size]:
    """The commonest first."""
    rows, columns = dataset.profiles[:, profile.SHAPE].astype(int).T
    sizes: list[Size] = [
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


def _balance(dataset: Dataset) -> Balance:
    cohort, table = dataset.cohort, dataset.cohort.table
    has_patients = cohort.has_patients and not dataset.ids_are_batches

    def images_by(column: str, names: list[str]) -> dict[str, dict[str, int]]:
        counts = table.groupby([column, "label"]).size().unstack(fill_value=0)
        return dict(counts.reindex(index=names, columns=list(cohort.classes), fill_value=0).to_dict("index"))

    return {
        "classes": {
            name: {"images": len(own), "patients": own["patient"].nunique() if has_patients else None}
            for name, own in table.groupby("label")
        },
        "by_magnification": images_by("magnification", magnifications_of(cohort)),
        "by_patient": images_by("patient", sorted(table["patient"].unique()) if has_patients else []),
        "by_site": images_by("site", sorted(set(table["site"].unique()) - {""})),
    }
