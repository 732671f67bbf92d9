"""Bags to answer: slides, files of tile features, or images that belong together. Imports no pandas."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from histofuse.arrays import Vector
from histofuse.cohort.feature_files import has_feature_name, read_places
from histofuse.cohort.names import one_spelling, patients_by_pattern, printable, row_name
from histofuse.cohort.options import DataOptions
from histofuse.cohort.people import people_of
from histofuse.cohort.places import PLACE_COLUMNS, Places, places_of
from histofuse.cohort.sheets import is_table
from histofuse.cohort.tables import read_table
from histofuse.errors import DataError, OptionError
from histofuse.images.discovery import is_image_file, is_slide, walk_files
from histofuse.images.ref import ImageRef
from histofuse.storage import user_path


class Tiles(NamedTuple):
    """The tiles of one bag. Those of a feature file have no `images`."""

    names: list[str]
    images: list[ImageRef] | None
    places: Places

    @classmethod
    def of_feature_file(cls, file: str, name: str) -> "Tiles":
        places = read_places(file)
        return cls([row_name(name, row) for row in range(len(places.x))], None, places)

    def columns(self) -> dict[str, Vector]:
        return {"path": np.array(self.names, dtype=object), "x": self.places.x, "y": self.places.y}


class BagInput(NamedTuple):
    """A bag that is one `file`, a slide or its features, or else some ordinary images."""

    name: str
    patient: str
    file: str = ""
    tiles: Tiles | None = None
    mpp: float | None = None  # of the slide, where a table gives it


def load_bags(paths: Sequence[str | Path], options: DataOptions, column: str | None = None) -> list[BagInput]:
    """List the bags in files, folders or one table.

    Ordinary images are joined by `options.bag`, else by the table's `column` if it has one, else by their folder.
    """
    given = [user_path(path) for path in paths]
    if len(given) == 1 and is_table(given[0]):
        optional = ["patient", "mpp", *PLACE_COLUMNS, *filter(None, [column])]
        table = read_table(given[0], ["path", *filter(None, [options.bag])], optional, options.columns)
        names, files, columns = table.filled("path"), table.files("path"), table.columns
        heading = options.bag or (column if column in columns else None)
        if not heading and not all(map(_is_whole_bag, files)):
            raise OptionError(
                f"the model gives one answer for each {column or 'slide'}, and {given[0].name} lists ordinary images. "
                "Name the column that says which belong together, with --bag."
            )
        keys = one_spelling(table.filled(heading)) if heading else names
        patients = table.filled("patient") if any(columns.get("patient", ())) else [""] * len(files)
    else:
        found = dict.fromkeys(file for path in given for file in _files_in(path))
        names, files, columns = list(map(printable, found)), list(map(os.path.abspath, found)), {}
        keys, patients = [os.path.dirname(name) or "." for name in names], [""] * len(files)
    if not files:
        raise DataError("there are no slides, feature files or images there. Name some, or a table of them.")
    if options.patient_pattern is not None:
        patients = patients_by_pattern(files, options.patient_pattern)
    patients = people_of(patients, files)
    whole = list(map(_is_whole_bag, files))
    members = defaultdict(list)
    for row, key in enumerate(keys):
        members[(names[row], files[row]) if whole[row] else (key, "")].append(row)
    images = [ImageRef(file) for file in files]
    places, bags = places_of(images, columns), []
    for (name, file), rows in members.items():
        if len({patients[row] for row in rows}) > 1:
            raise DataError(f"the images of {name} are of several patients. Give each slide a name of its own.")
        tiles = Tiles([names[row] for row in rows], [images[row] for row in rows], places.take(np.array(rows)))
        scale = _microns(columns["mpp"][rows[0]]) if file and "mpp" in columns else None
        bags.append(BagInput(name, patients[rows[0]], file, None if file else tiles, scale))
    return bags


def _is_whole_bag(file: str) -> bool:
    return has_feature_name(file) or is_slide(file)


def _files_in(path: Path) -> list[str]:
    if not path.is_dir():
        return [str(path)]
    return [file for file in walk_files(path) if file.lower().endswith((".h5", ".hdf5")) or is_image_file(file)]


def _microns(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".")) if cell else None
    except ValueError as error:
        raise DataError(f"'{cell}' in the mpp column is no number. Give microns a pixel, such as 0.25.") from error
