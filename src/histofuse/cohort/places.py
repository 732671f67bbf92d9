"""Where tiles lie on their slides. Imports no pandas, so that `predict` starts quickly."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix, Vector
from histofuse.cohort.names import file_name
from histofuse.images.ref import ImageRef

PLACE_COLUMNS = ("slide", "x", "y")

_IDC_PLACE = re.compile(r"([0-9]+)_idx5_x([0-9]+)_y([0-9]+)_class")
_IDC_SIDE = 50
_GROUPED = re.compile(r"-?(?:[0-9]{0,3}|[1-9][0-9]{0,2}(?:[.,][0-9]{3})+)")
_GROUP_MARK = re.compile(r"[.,](?=.*[.,])")
_NOWHERE = "", np.nan, np.nan, np.nan


class Places(NamedTuple):
    """For each image: its slide, its top left corner, and the width of a tile there. NaN where it has no place."""

    slide: Vector
    x: Vector
    y: Vector
    side: Vector

    def take(self, rows: Indices | Mask) -> "Places":
        return Places(*(column[rows] for column in self))

    @property
    def known(self) -> Mask:
        return np.isfinite(self.x)


def places_of(images: Sequence[ImageRef], columns: Mapping[str, Sequence[str]] | None = None) -> Places:
    """Find each image's place: in its region of a slide, else in a table's `x` and `y`, else in an IDC name."""
    if not any(image.region for image in images[:1]) and (listed := _of_table(columns or {})):
        return listed
    slide, *numbers = zip(*map(_place, images), strict=True) if images else ((),) * 4
    places = Places(np.array(slide, dtype=object), *(np.array(column, dtype=float) for column in numbers))
    # Rounding makes a slide's tiles differ by a pixel, which far from the corner would shift them by whole tiles.
    _, first, slides = np.unique(places.slide, return_index=True, return_inverse=True)
    return places._replace(side=places.side[first][slides])


def coordinates(columns: Sequence[Sequence[str]]) -> Matrix:
    """Read columns of numbers in one unit, with NaN for an empty cell. Raises ValueError for other text.

    1,250 and 1.250 are thousands only if every cell could be written that way.
    """
    cells = ["".join(cell.split()) for column in columns for cell in column]
    if all(map(_GROUPED.fullmatch, cells)):
        cells = [cell.replace(",", "").replace(".", "") for cell in cells]
    plain = [_GROUP_MARK.sub("", cell).replace(",", ".") or "nan" for cell in cells]
    return np.array(plain, dtype=float).reshape(len(columns), -1)


def _place(image: ImageRef) -> tuple[str, float, float, float]:
    if region := image.region:
        return image.path, region.x, region.y, region.width
    match = _IDC_PLACE.search(file_name(image.path))
    return (match[1], float(match[2]), float(match[3]), _IDC_SIDE) if match else _NOWHERE


def _of_table(columns: Mapping[str, Sequence[str]]) -> Places | None:
    """The columns may be in any unit: a tile is as wide as the smallest step between two on one slide."""
    try:
        x, y = coordinates([columns["x"], columns["y"]])
    except (KeyError, ValueError):  # columns of these names may hold anything
        return None
    names = zip(*(columns.get(name, [""] * len(x)) for name in ("patient", "slide")), strict=True)
    slide = np.array(["/".join(filter(None, pair)) for pair in names], dtype=object)
    known = np.isfinite(x) & np.isfinite(y)
    slides = np.unique(slide[known], return_inverse=True)[1]
    if len(np.unique(np.column_stack([slides, x[known], y[known]]), axis=0)) < known.sum():
        return None  # two tiles in one place: the table does not tell their slides apart
    steps = [np.diff(np.unique(np.column_stack([slides, along[known]]), axis=0), axis=0) for along in (x, y)]
    within = np.concatenate([step[step[:, 0] == 0, 1] for step in steps])
    side = np.where(known, within.min() if len(within) else 1, np.nan)
    return Places(slide, np.where(known, x, np.nan), np.where(known, y, np.nan), side)
