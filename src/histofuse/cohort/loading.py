"""A folder or a table becomes a cohort."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from histofuse.cohort.cohort import Cohort
from histofuse.cohort.labels import ordered_classes, relabelled_like
from histofuse.cohort.layouts import breakhis, folders, idc, pcam, pcam_hdf5, roboflow, table
from histofuse.cohort.layouts.found import Found, files_under
from histofuse.cohort.names import (
    counted,
    one_spelling,
    patients_by_pattern,
    perhaps_one_patient,
    printable,
    surely_one_patient,
)
from histofuse.cohort.options import NO_BAGS, DataOptions, magnification_name
from histofuse.cohort.people import people_in_names, people_of
from histofuse.cohort.places import places_of
from histofuse.cohort.sheets import is_table
from histofuse.cohort.tables import FRAME_NAME
from histofuse.errors import DataError, OptionError, listing
from histofuse.images.ref import ImageRef
from histofuse.images.synthetic import SYNTHETIC_MARKER
from histofuse.storage import user_path

__all__ = ["load_cohort", "relabelled_like"]

_WHAT_DATA_IS = (
    "Give a BreaKHis, PCam or IDC folder, folders of class/image or class/patient/image, "
    "or a CSV or Excel table with the columns path, label and patient."
)
_DEFAULTS = DataOptions()


def load_cohort(
    data: str | Path | pd.DataFrame,
    options: DataOptions = _DEFAULTS,
    *,
    classes: Sequence[str] | None = None,
    features: Any = None,
) -> Cohort:
    """List the labelled images of a folder or a table, without decoding any.

    For a second cohort to test on, pass the first's `classes`: it then needs no positive class, and may have one class.
    `features` is the user's own matrix, with a row for each row of a table, which then needs no paths.
    """
    if isinstance(data, pd.DataFrame):
        name, found = FRAME_NAME, table.read(data, options, features, classes is not None)
    else:
        name, found = _found_at(user_path(data), options, features, classes is not None)
    cohort = _assembled(name, found, options)
    if "origin" in found.columns:  # so that nothing drawn at random depends on the order of a table's rows
        cohort = cohort.take(np.array(sorted(range(len(cohort)), key=lambda row: _order(found.images[row]))))
    if options.magnification is not None:
        cohort = _at_magnification(cohort, magnification_name(options.magnification))
    cohort = replace(cohort, classes=tuple(cohort.table["label"].unique()))
    if classes is not None:
        return relabelled_like(cohort, classes)
    return replace(cohort, classes=ordered_classes(cohort, options.positive))


def _order(image: ImageRef) -> tuple[str, int, tuple[int, ...]]:
    return image.path, image.row or 0, (image.region.y, image.region.x) if image.region else ()


def _found_at(path: Path, options: DataOptions, features: Any, is_second: bool) -> tuple[str, Found]:
    try:
        if not path.exists():
            raise DataError(f"{printable(path)} does not exist. {_WHAT_DATA_IS}")
        path = path.resolve() if path.is_dir() else path.absolute()
        if is_table(path):
            return printable(path.name), table.read(path, options, features, is_second)
        if features is not None:
            raise OptionError(f"features go with the rows of a table, and {printable(path.name)} is none. Give one.")
        if options.group and not is_second:
            raise OptionError(
                f"--group names a column, and {printable(path.name)} is no table. List the images in one."
            )
        folder = path if path.is_dir() else path.parent
        return printable(path.name), replace(_found_in(path, options), folder=str(folder))
    except OSError as error:
        raise DataError(f"cannot read {error.filename or path}: {error.strerror}. Check its permissions.") from error


def _found_in(path: Path, options: DataOptions) -> Found:
    if found := pcam_hdf5.read(path):
        return found
    if not path.is_dir():
        raise DataError(
            f"{printable(path.name)} is neither a folder nor a table. Unpack it if it is an archive. {_WHAT_DATA_IS}"
        )
    if found := pcam.read(path):
        return found
    files = files_under(path)
    if not files:
        raise DataError(f"{printable(path)} holds no images. {_WHAT_DATA_IS}")
    return roboflow.read(files) or breakhis.read(files) or idc.read(files) or folders.read(files, options)


def _assembled(name: str, found: Found, options: DataOptions) -> Cohort:
    given, notes = found.columns, list(found.notes)
    if options.target not in given:
        raise OptionError(
            f"{name} has no subtypes. Use BreaKHis or a table with a subtype column, or learn the diagnosis alone."
        )
    blank = [""] * len(found.images)
    patients = given.get("patient", blank)
    if options.patient_pattern is not None:
        patients = patients_by_pattern((image.path for image in found.images), options.patient_pattern)
    elif (found.layout == "folders" or "patient" not in given) and (named := _named_patients(found, patients)):
        patients = named
        notes.append(f"The patients come from the file names, such as {named[0]} from {given['path'][0]}.")
    spelt = one_spelling(patients, surely_one_patient)
    people = people_of(spelt, given["path"])
    notes += _notes_on_ids(set(patients), dict(zip(spelt, people, strict=True)))
    mpp = np.array(given.get("mpp", [math.nan] * len(blank)), dtype=float)
    if options.mpp is not None:
        if np.any(~np.isnan(mpp) & (mpp != options.mpp)):
            notes.append(f"--mpp {options.mpp:g} was not applied to images whose scale the data gives.")
        mpp[np.isnan(mpp)] = options.mpp
    columns = {
        "path": given["path"],
        "origin": given.get("origin", blank),
        "label": one_spelling(given[options.target]),
        "diagnosis": one_spelling(given["diagnosis"]),
        "patient": people,
        "specimen": given.get("specimen", spelt),
        "magnification": given.get("magnification", blank),
        "mpp": mpp,
        "site": given.get("site", blank),
        "group": given.get("group", blank),
        "official": given.get("official", blank),
        "bag": given.get("bag", blank),
        "slide_label": given.get("slide_label", blank),
        **places_of(found.images, found.cells)._asdict(),
    }
    meanings = dict(found.meanings) if options.target == "diagnosis" else {}
    cohort = Cohort(
        name,
        found.layout,
        found.images,
        pd.DataFrame(columns),
        classes=(),
        has_patients=all(spelt),
        meanings=meanings,
        synthetic=bool(found.folder) and (Path(found.folder) / SYNTHETIC_MARKER).exists(),
        notes=tuple(notes),
        features=found.features,
        has_pixels=found.has_pixels,
        group=options.group if "group" in given else None,
        headings=options.columns,
        folders=(found.folder,) if found.folder else (),
    )
    if cohort.has_bags:
        _require_whole_bags(cohort)
    elif options.bag not in (None, NO_BAGS):
        raise OptionError(f"--bag names a column, and {name} is no table. List the images in one.")
    return cohort


def _named_patients(found: Found, folders: Sequence[str]) -> list[str] | None:
    """Give the patients in a public set's file names, unless the folders say the same."""
    named = people_in_names(image.path for image in found.images)
    return None if named is None or named == people_of(folders, found.columns["path"]) else named


def _require_whole_bags(cohort: Cohort) -> None:
    for column, words in (("label", "label"), ("patient", "patient"), ("official", "split"), ("group", cohort.group)):
        values = cohort.table.drop_duplicates(["bag", column])
        if len(mixed := values[values.duplicated("bag", keep=False)]):
            lines = [f"{bag}  {', '.join(own)}" for bag, own in mixed.groupby("bag")[column]]
            raise DataError(
                f"a bag has one {words}, and these of {cohort.name} have several\n{listing(lines)}\n"
                f"Give every row of a bag the same {words}, or name another column with --bag."
            )


def _notes_on_ids(given: set[str], person: dict[str, str]) -> Iterator[str]:
    kept = set(person.values())
    if joined := len(given) - len(person):
        yield f"Patient ids that differ only in case, spacing, dashes or a final .0 were joined: {joined:,} in all."
    if len(kept) < len(person):
        name = min(name for name in person if name != person[name])
        yield f"The {len(person):,} ids name {counted(len(kept), 'patient')}: {name} is of {person[name]}, for one."
    first: dict[str, str] = {}
    for name in sorted(kept):
        if (other := first.setdefault(perhaps_one_patient(name), name)) != name:
            yield f"Ids such as {other} and {name} count as two patients. If they are one, no drawn split parts them."
            return


def _at_magnification(cohort: Cohort, magnification: str | None) -> Cohort:
    column = cohort.table["magnification"]
    rows = np.flatnonzero(column == magnification)
    if not len(rows):
        known = sorted(filter(None, column.unique()), key=lambda name: float(name[:-1]))
        fix = f"It has {', '.join(known)}." if known else "Add a magnification column, or leave --magnification out."
        raise OptionError(f"{cohort.name} has no images at {magnification}. {fix}")
    return cohort.take(rows)
