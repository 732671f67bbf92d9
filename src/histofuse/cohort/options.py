"""How to read a cohort and how to divide it. Cheap to import."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from histofuse.errors import OptionError, suggestion

TARGETS = ("diagnosis", "subtype")
COLUMNS = (
    *("path", "label", "patient", "subtype", "site", "magnification", "mpp", "split", "fold", "annotations"),
    *("slide", "x", "y", "width", "height"),
)
NO_BAGS = "none"  # for --bag: each tile of a slide takes its label
SPLITS = ("patient", "holdout", "official", "image")
PAPER_UNITS = ("specimen", "image")
MPP_RANGE = (0.01, 100.0)
TILE_RANGE = (16, 8192)
USUAL_TILE = 256

_MAGNIFICATION = re.compile(r"[x×]? ?([0-9]{1,4}(?:[.,][0-9]{1,2})?) ?(?:[x×](?: oil| dry)?)?", re.IGNORECASE)


def magnification_name(given: str | float) -> str | None:
    """Such as "100X", for 100, "100x" or "x100"; None for anything that is not a magnification."""
    match = _MAGNIFICATION.fullmatch(str(given).strip())
    return f"{float(match[1].replace(',', '.')):g}X" if match else None


def is_one_scale(mpps: Collection[float]) -> bool:
    """Scanners' 20× lenses differ by about a tenth."""
    return max(mpps) <= 1.1 * min(mpps)


def common_scale(mpps: Collection[float]) -> float | None:
    """The middle of scales that count as one. None where there are several, or none."""
    return (min(mpps) + max(mpps)) / 2 if mpps and is_one_scale(mpps) else None


@dataclass(frozen=True)
class DataOptions:
    """How a folder or a table becomes a cohort."""

    target: str = "diagnosis"
    columns: Mapping[str, str] = field(default_factory=dict)  # our name for a column: the table's heading
    patient_pattern: str | None = None
    positive: str | None = None
    magnification: str | float | None = None  # keep only this one
    mpp: float | None = None  # microns a pixel: of images that do not say, or of the tiles to cut from slides
    tile: int | None = None
    bag: str | None = None  # the column whose equal values make a bag, or NO_BAGS
    group: str | None = None  # the column, such as a site, whose whole values are held out

    def __post_init__(self) -> None:
        _require_choice("target", self.target, TARGETS)
        for column in self.columns:
            _require_choice("--column name", column, COLUMNS)
        if self.patient_pattern is not None:
            try:
                re.compile(self.patient_pattern)
            except (re.error, OverflowError) as error:
                raise OptionError(
                    f"--patient-pattern is not a regular expression: {error}. "
                    "For names such as P12_field3.png, use '^([^_]+)_'."
                ) from error
        if self.magnification is not None and magnification_name(self.magnification) is None:
            raise OptionError(f"'{self.magnification}' is not a magnification. Give a number, such as 100.")
        if self.mpp is not None and not MPP_RANGE[0] <= self.mpp <= MPP_RANGE[1]:
            raise OptionError(f"--mpp is {self.mpp}. Give microns a pixel, from {MPP_RANGE[0]:g} to {MPP_RANGE[1]:g}.")
        if self.tile is not None and not TILE_RANGE[0] <= self.tile <= TILE_RANGE[1]:
            raise OptionError(f"--tile is {self.tile}. Give a side of {TILE_RANGE[0]} to {TILE_RANGE[1]} pixels.")


@dataclass(frozen=True)
class SplitOptions:
    """How a cohort is divided into training and test images."""

    split: str = "patient"
    folds: int = 5
    repeats: int = 1
    seed: int = 0
    files: Sequence[str | Path] = ()  # for `official`: one repeat each
    test_share: float = 0.3  # for `holdout`
    by: str | None = None  # for `holdout`: a paper's own unit, in place of the patient

    def __post_init__(self) -> None:
        _require_choice("split", self.split, SPLITS)
        for name, least in (("folds", 2), ("repeats", 1), ("seed", 0)):
            if (value := getattr(self, name)) < least:
                raise OptionError(f"--{name} is {value}. Give {least} or more.")
        if not 0 < self.test_share < 1:
            raise OptionError(f"the test share is {self.test_share}. Give a share between 0 and 1, such as 0.3.")
        if self.files and self.split != "official":
            raise OptionError(f"--split {self.split} does not read --split-file. Pass --split official with it.")
        if self.split == "official" and self.repeats > 1:
            raise OptionError("an official split is fixed, so --repeats would not vary it. Leave --repeats out.")
        if self.by is not None:
            _require_choice("unit", self.by, PAPER_UNITS)
            if self.split != "holdout":
                raise OptionError(f"only a holdout split can be drawn by {self.by}. Use split='holdout'.")


def _require_choice(what: str, given: str, known: Sequence[str]) -> None:
    if given not in known:
        raise OptionError(f"unknown {what} '{given}'. {suggestion(given, known)}")
