"""The slides in files, folders or one table, each with its patient and its scale."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from histofuse.cohort.cells import scales_of
from histofuse.cohort.inputs import list_inputs
from histofuse.cohort.names import patients_by_pattern
from histofuse.cohort.options import DataOptions
from histofuse.cohort.people import people_of
from histofuse.cohort.sheets import is_table
from histofuse.cohort.tables import is_frame
from histofuse.slidemap.scale import find_slides
from histofuse.storage import user_path

_CARRIED = ("label", "subtype", "site", "split")


class ListedSlide(NamedTuple):
    path: Path
    patient: str = ""
    mpp: float | None = None  # in place of the slide's own
    cells: tuple[tuple[str, str], ...] = ()  # of its row in a table, by heading: those that training reads


class Listing(NamedTuple):
    slides: list[ListedSlide]
    skipped: list[ListedSlide]
    unreadable: list[dict[str, str]]  # why each was skipped
    from_table: bool


def list_slides(
    given: Sequence[Any], options: DataOptions, mpp: float | None, skip_unreadable: bool, how: str = "with --mpp"
) -> Listing:
    """List the slides that open, and the others. A table's `mpp` goes before `mpp`; `how` says how to give a scale."""
    if from_table := any(is_frame(own) or is_table(user_path(own)) for own in given):
        listed = _rows(given, options)
        scales = {path: row.mpp for path, row in listed.items() if row.mpp}
        found, unreadable = find_slides(list(listed), mpp, skip_unreadable, scales, "in the table's mpp column")
        skipped = [Path(own["path"]) for own in unreadable]
    else:
        found, unreadable = find_slides(given, mpp, skip_unreadable, how=how)
        skipped, listed = [Path(own["path"]) for own in unreadable], {}
        if options.patient_pattern is not None:
            files = list(map(os.path.abspath, found + skipped))
            patients = people_of(patients_by_pattern(files, options.patient_pattern), files)
            listed = {path: ListedSlide(path, own) for path, own in zip(found + skipped, patients, strict=True)}
    rows = [listed.get(path, ListedSlide(path)) for path in found + skipped]
    rows = [row._replace(mpp=row.mpp or mpp) for row in rows]
    return Listing(rows[: len(found)], rows[len(found) :], unreadable, from_table)


def _rows(given: Sequence[Any], options: DataOptions) -> dict[Path, ListedSlide]:
    inputs, table = list_inputs(given, options, None, lambda _: [], optional=_CARRIED)
    assert table
    rows: dict[Path, ListedSlide] = {}
    patients, others = inputs.patients or [""] * len(inputs.images), {}
    for at, (image, patient, mpp) in enumerate(zip(inputs.images, patients, scales_of(table), strict=True)):
        cells = tuple((name, table.columns[name][at]) for name in _CARRIED if name in table.columns)
        row = ListedSlide(Path(image.path), patient, mpp, cells)
        if rows.setdefault(row.path, row) != row:
            others[at] = inputs.names[at]
    table.refuse("whose slide is listed earlier, with other values", others, "Give each slide one row.")
    return rows
