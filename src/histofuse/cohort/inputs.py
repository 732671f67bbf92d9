"""Images to predict or describe, which need no labels. Imports no pandas, so that `predict` starts quickly."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from histofuse.cohort import hdf5
from histofuse.cohort.locating import Locator
from histofuse.cohort.names import patients_by_pattern, printable, row_name, without_zero_decimals
from histofuse.cohort.options import DataOptions
from histofuse.cohort.people import people_of
from histofuse.cohort.places import PLACE_COLUMNS
from histofuse.cohort.references import BOX_COLUMNS, TileCutter, Trained, image_in_memory, images_in
from histofuse.cohort.sheets import is_table
from histofuse.cohort.tables import IN_MEMORY, Source, Table, is_frame, is_picture, read_table
from histofuse.errors import OptionError
from histofuse.images.discovery import find_images
from histofuse.images.ref import ImageRef
from histofuse.progress import log
from histofuse.storage import user_path

Named = list[tuple[ImageRef, str]]

_DEFAULTS = DataOptions()


class Inputs(NamedTuple):
    images: list[ImageRef]
    names: list[str]  # for outputs: as the user gave them
    patients: list[str] | None
    cells: Mapping[str, Sequence[str]] | None = None  # of a table, where they may give places


def as_inputs(given: Any) -> list[Any]:
    """List the paths, DataFrames and single images in an argument, which may be one of them, or a list or a stack."""
    if isinstance(given, str | os.PathLike) or is_frame(given) or hasattr(given, "getexif"):
        return [given]
    if is_picture(given) and np.asarray(given).dtype.kind in "buifc":
        return list(np.asarray(given)) if len(given.shape) == 4 else [given]
    if isinstance(given, bytes | Mapping) or not isinstance(given, Iterable):
        raise OptionError(f"{given!r:.40} is no image. Give paths, a table, or arrays of shape (rows, columns, 3).")
    return [item for part in given for item in as_inputs(part)]


def load_inputs(paths: Any, options: DataOptions = _DEFAULTS, trained: Trained | None = None) -> Inputs:
    """List the images in files, folders, HDF5 files and arrays, in the order given, or in one table of paths.

    A tile such as slide.tif@150,350 is cut like the images of the model whose card is `trained`, else by `options`.
    """
    return list_inputs(paths, options, trained, _images_under)[0]


def load_labels(paths: Any, options: DataOptions, columns: Sequence[str]) -> list[str] | None:
    """Give a label for each image of `load_inputs`, from the first of `columns` that their table has."""
    if (source := _only_table(as_inputs(paths))) is None:
        return None
    headings = [options.columns.get(name, name) for name in columns]  # a renamed one may be another table's alone
    found = read_table(source, ["path"], ["patient", *headings], options.columns, either=["path"]).columns
    return next((list(map(without_zero_decimals, found[heading])) for heading in headings if heading in found), None)


def list_inputs(
    paths: Any,
    options: DataOptions,
    trained: Trained | None,
    under: Callable[[Path], Named],
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> tuple[Inputs, Table | None]:
    """Give the inputs, and their table with these further columns. `under` lists what a file or a folder holds."""
    if not (given := as_inputs(paths)):
        raise OptionError("no images were given. Name image files, folders or a table.")
    table, patients = None, None
    if (source := _only_table(given)) is None:
        named = _named(given, under, TileCutter(options, trained))
        images, names = list(named), list(named.values())
    else:
        optional = ["patient", "mpp", *PLACE_COLUMNS, *BOX_COLUMNS, *optional]
        table = read_table(source, ["path", *required], optional, options.columns, either=["path"])
        for note in table.notes:
            log.warning("%s", note)
        names, images = images_in(table, options, trained)
        if any(table.columns.get("patient", ())) and options.patient_pattern is None:
            patients = table.filled("patient")
    if options.patient_pattern is not None:
        patients = patients_by_pattern((image.path for image in images), options.patient_pattern)
    return Inputs(images, names, patients and people_of(patients, names), table.columns if table else None), table


def _only_table(given: Sequence[Any]) -> "Source | None":
    paths = [user_path(item) for item in given if isinstance(item, str | os.PathLike)]
    tables: list[Source] = [*filter(is_table, paths), *filter(is_frame, given)]
    if tables and len(given) > 1:
        name = printable(tables[0]) if isinstance(tables[0], Path) else "a DataFrame"
        raise OptionError(f"{name} is a table, which must be the only input. List the images in it.")
    return tables[0] if tables else None


def _named(given: Sequence[Any], under: Callable[[Path], Named], cutter: TileCutter) -> dict[ImageRef, str]:
    named, locator = {}, Locator(Path())
    for number, item in enumerate(given):
        if not isinstance(item, str | os.PathLike):
            named[image_in_memory(item, number)] = row_name(IN_MEMORY, number)
        elif os.path.lexists(path := user_path(item)) or not (location := locator.find(str(path))):
            named.update(under(path))
        elif location.corner or location.row is not None:
            named[cutter.image(location)] = printable(path)
        elif len(found := under(Path(location.file))) == 1:
            named[found[0][0]] = printable(path)
        else:
            named.update(found)
    return named


def _images_under(path: Path) -> Named:
    if path.suffix.lower() in hdf5.SUFFIXES and path.is_file():
        file, name = os.path.abspath(path), printable(path)
        return [(ImageRef(file, row), row_name(name, row)) for row in range(hdf5.count_images(path))]
    return [(ImageRef(os.path.abspath(file)), printable(file)) for file in find_images([path])]
