"""Bags to answer: slides, files of tile features, or images that belong together. Imports no pandas."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from histofuse.arrays import Vector
from histofuse.cohort import hdf5
from histofuse.cohort.cells import scales_of
from histofuse.cohort.feature_files import has_feature_name, read_places
from histofuse.cohort.inputs import Named, list_inputs
from histofuse.cohort.names import one_spelling, printable, row_name, without_zero_decimals
from histofuse.cohort.options import NO_BAGS, DataOptions
from histofuse.cohort.places import Places, places_of
from histofuse.cohort.references import Trained, is_feature_row
from histofuse.errors import DataError, OptionError
from histofuse.images.discovery import is_image_file, is_slide, might_be_slide, walk_files
from histofuse.images.ref import ImageRef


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


def load_bags(
    paths: Any, options: DataOptions, column: str | None = None, trained: Trained | None = None
) -> list[BagInput]:
    """List the bags in files, folders, arrays or one table. The other arguments are as for `load_inputs`.

    Images are joined by `options.bag`, else by the table's `column` if it has one. Otherwise tiles and rows are joined
    by their file, and the images that are not in a table by their folder.
    """
    if options.bag == NO_BAGS:
        raise OptionError(f"the model gives one answer for each {column or 'slide'}. Leave --bag {NO_BAGS} out.")
    required, optional = ([name] if name else [] for name in (options.bag, column))
    (images, names, patients, cells), table = list_inputs(paths, options, trained, _files_under, required, optional)
    if options.bag and not table:
        raise OptionError("--bag names a column, and no table was given. List the images in one, or leave it out.")
    # A model that learned from slides takes a plain scan for one, as its training did.
    is_one_bag = cache(lambda file: has_feature_name(file) or (is_slide if column else _may_be_scan)(file))
    whole = [image == ImageRef(image.path) and is_one_bag(image.path) for image in images]
    if table and (heading := options.bag or column) in table.columns:
        keys = one_spelling(list(map(without_zero_decimals, table.filled(heading))))
    elif table and any(image == ImageRef(image.path) and not own for image, own in zip(images, whole, strict=True)):
        raise OptionError(
            f"the model gives one answer for each {column or 'slide'}, and {table.path.name} lists ordinary images. "
            "Name the column that says which belong together, with --bag."
        )
    else:
        keys = list(map(_container, images, names))
    members: dict[tuple[str, str], dict[ImageRef, int]] = defaultdict(dict)
    for row, image in enumerate(images):
        members[("", image.path) if whole[row] else (keys[row], "")].setdefault(image, row)
    people = defaultdict(set)
    for row, patient in enumerate(patients or ()):
        people[images[row].path if whole[row] else keys[row]].add(patient)
    places, scales, bags = places_of(images, cells), scales_of(table) if table else [None] * len(images), []
    for (key, file), own in members.items():
        rows = list(own.values())
        name, patient = key or names[rows[0]], patients[rows[0]] if patients else ""
        if len(people[file or key]) > 1:
            raise DataError(f"the images of {name} are of several patients. Give each slide a name of its own.")
        if file := file or _whole_feature_file(name, list(own)):
            bags.append(BagInput(name, patient, file, mpp=scales[rows[0]]))
        else:
            tiles = Tiles([names[row] for row in rows], list(own), places.take(np.array(rows)))
            bags.append(BagInput(name, patient, tiles=tiles))
    return bags


def _may_be_scan(file: str) -> bool:
    return is_slide(file) or might_be_slide(file)


def _container(image: ImageRef, name: str) -> str:
    """Name the slide of a tile, the file of a row, or the folder of an image."""
    if image.region or image.row is not None:
        return name.rpartition("@" if image.region else "#")[0]
    return os.path.dirname(name) or "."


def _whole_feature_file(name: str, images: Sequence[ImageRef]) -> str:
    """Give the file of features whose rows these are. Empty if they have pixels."""
    if not is_feature_row(images[0]):
        return ""
    file = images[0].path
    if set(images) != {ImageRef(file, row) for row in range(len(read_places(file).x))}:
        raise DataError(f"a file of features is answered whole, and {name} is not all of one. Give the file itself.")
    return file


def _files_under(path: Path) -> Named:
    """A file that is missing is kept, to be reported with those that cannot be read."""
    if not path.is_dir():
        files = [str(path)]
        if not path.exists() and not path.suffix:
            raise DataError(f"{printable(path)} does not exist. Check the path.")
    elif not (files := [own for own in walk_files(path) if own.lower().endswith(hdf5.SUFFIXES) or is_image_file(own)]):
        raise DataError(f"{printable(path)} holds no slides, feature files or images. Name some, or a table of them.")
    return [(ImageRef(os.path.abspath(file)), printable(file)) for file in files]
