"""Images to predict or describe, which need no labels. Imports no pandas, so that `predict` starts quickly."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from histofuse.cohort import hdf5
from histofuse.cohort.names import (
    patients_by_pattern,
    printable,
    row_name,
    without_zero_decimals,
)
from histofuse.cohort.options import DataOptions
from histofuse.cohort.people import people_of
from histofuse.cohort.places import PLACE_COLUMNS
from histofuse.cohort.sheets import is_table
from histofuse.cohort.tables import read_table
from histofuse.errors import OptionError
from histofuse.images.discovery import find_images
from histofuse.images.ref import ImageRef
from histofuse.storage import user_path

_DEFAULTS = DataOptions()


class Inputs(NamedTuple):
    images: list[ImageRef]
    names: list[str]  # for outputs: as the user gave them
    patients: list[str] | None
    cells: Mapping[str, Sequence[str]] | None = None  # of a table, where they may give places


def load_inputs(paths: Sequence[str | Path], options: DataOptions = _DEFAULTS) -> Inputs:
    """The images in files, folders and HDF5 files, in the order given, or in one table with a `path` column."""
    given = [user_path(path) for path in paths]
    if not given:
        raise OptionError("no images were given. Name image files, folders or a table.")
    if tables := [path for path in given if is_table(path)]:
        if len(given) > 1:
            raise OptionError(
                f"{printable(tables[0])} is a table, which must be the only input. List the images in it."
            )
        inputs = _of_table(tables[0], options)
    else:
        named = {image: name for path in given for image, name in _named_images(path)}
        inputs = Inputs(list(named), list(named.values()), None)
    if options.patient_pattern is None:
        return inputs
    patients = patients_by_pattern((image.path for image in inputs.images), options.patient_pattern)
    return inputs._replace(patients=people_of(patients, inputs.names))


def load_labels(paths: Sequence[str | Path], options: DataOptions, columns: Sequence[str]) -> list[str] | None:
    """A label for each image of `load_inputs`, from the first of `columns` that their table has."""
    if not is_table(path := user_path(paths[0])):
        return None
    headings = [options.columns.get(name, name) for name in columns]  # a renamed one may be another table's alone
    found = read_table(path, ["path"], ["patient", *headings], options.columns).columns
    return next((list(map(without_zero_decimals, found[heading])) for heading in headings if heading in found), None)


def _of_table(path: Path, options: DataOptions) -> Inputs:
    table = read_table(path, ["path"], ["patient", *PLACE_COLUMNS], options.columns)
    names = table.filled("path")
    has_patients = any(table.columns.get("patient", ())) and options.patient_pattern is None
    patients = people_of(table.filled("patient"), names) if has_patients else None
    return Inputs([ImageRef(file) for file in table.files("path")], names, patients, table.columns)


def _named_images(path: Path) -> list[tuple[ImageRef, str]]:
    if path.suffix.lower() in hdf5.SUFFIXES and path.is_file():
        file, name = os.path.abspath(path), printable(path)
        return [(ImageRef(file, row), row_name(name, row)) for row in range(hdf5.count_images(path))]
    return [(ImageRef(os.path.abspath(file)), printable(file)) for file in find_images([path])]
