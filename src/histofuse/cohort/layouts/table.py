"""A user's CSV or Excel table, with a row for each image or each whole slide."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from histofuse.cohort.layouts.found import Found, passed_over
from histofuse.cohort.names import PARTS, folded, one_spelling
from histofuse.cohort.options import COLUMNS, MPP_RANGE, DataOptions, magnification_name
from histofuse.cohort.tables import Table, read_table
from histofuse.errors import DataError, OptionError
from histofuse.images.discovery import has_slide_name, is_slide
from histofuse.images.ref import ImageRef

T = TypeVar("T")

_WHOLE_NUMBER = re.compile(r"([0-9]+)[.,]0+")
_SCALE = re.compile(r"([0-9]*[.,]?[0-9]+(?:e[-+]?[0-9]+)?) ?(?:[uμ]m(?:/px)?)?")


def read(path: Path, options: DataOptions) -> Found:
    table = read_table(path, ["path"], COLUMNS[1:], options.columns)
    if not {"label", "annotations"} & table.columns.keys():
        table = read_table(path, ["path", "label"], COLUMNS[2:], options.columns)  # for its error
    table.filled("path")
    table, files, notes = _each_file_once(table)
    columns = _columns(table, options)
    # Telling a slide from a TIFF image takes a read, which is too slow for every row of a large table.
    recognise = is_slide if is_slide(files[0]) else has_slide_name
    slides = {at: columns["path"][at] for at, file in enumerate(files) if recognise(file)}
    if "annotations" in table.columns or len(slides) == len(files):
        return _tiles(table, files, columns, options, notes)
    table.refuse("of whole slides among ordinary images", slides, "Give the slides a table of their own.")
    table.filled("label")
    return Found("table", [ImageRef(file) for file in files], columns, notes=notes)


def _each_file_once(table: Table) -> tuple[Table, list[str], list[str]]:
    """The table without repeated rows, its files, and a note on the repeats."""
    first: dict[str, int] = {}
    repeats = {
        at: earlier for at, file in enumerate(table.files("path")) if (earlier := first.setdefault(file, at)) != at
    }
    paths = table.columns["path"]
    for column, values in table.columns.items():
        clashes = {
            at: f"{paths[at]}  '{values[at]}' here, '{values[earlier]}' in row {table.rows[earlier]}"
            for at, earlier in repeats.items()
            if column != "path" and folded(values[at]) != folded(values[earlier])
        }
        table.refuse(f"where a file comes again with another {column}", clashes, "Keep one row for each file.")
    if not repeats:
        return table, list(first), []
    columns = {name: [values[at] for at in first.values()] for name, values in table.columns.items()}
    notes = passed_over([f"{paths[at]} in row {table.rows[at]}" for at in repeats], "listed a second time")
    return replace(table, rows=[table.rows[at] for at in first.values()], columns=columns), list(first), notes


def _columns(table: Table, options: DataOptions) -> dict[str, Sequence[Any]]:
    given = table.columns
    columns: dict[str, Sequence[Any]] = {
        "path": given["path"],
        "origin": [f"row {row}" for row in table.rows],
        "diagnosis": _labels(given.get("label", [""] * len(table.rows))),
    }
    if "patient" in given and options.patient_pattern is None:
        columns["patient"] = table.filled("patient")
    if "subtype" in given and options.target == "subtype":
        columns["subtype"] = _labels(table.filled("subtype"))
    if "magnification" in given:
        columns["magnification"] = _parsed(table, "magnification", magnification_name, "", "Write it as 40 or 40X.")
    if "mpp" in given:
        fix = f"Give microns a pixel, from {MPP_RANGE[0]:g} to {MPP_RANGE[1]:g}, or leave the cell empty."
        columns["mpp"] = _parsed(table, "mpp", _microns, math.nan, fix)
    if "split" in given:
        columns["official"] = parts_of(table)
    return columns


def parts_of(table: Table) -> list[str]:
    """The `split` column as "train", "valid", "test" or empty."""
    return _parsed(table, "split", lambda cell: PARTS.get(folded(cell)), "", "Write train, valid or test.")


def _labels(cells: Sequence[str]) -> list[str]:
    # A column of 0 and 1 that once had a gap comes back from pandas as 0.0 and 1.0.
    tidy = {cell: match[1] for cell in set(cells) if (match := _WHOLE_NUMBER.fullmatch(cell))}
    # "benign." beside "benign" is a slip, while "n.o.s." alone is a name.
    present = set(map(folded, set(cells))) - {""}
    tidy |= {cell: bare for cell in set(cells) if (bare := cell.rstrip(".,;")) != cell and folded(bare) in present}
    return one_spelling([tidy.get(cell, cell) for cell in cells])


def _microns(cell: str) -> float | None:
    # No scale is in the thousands, so a comma can only be a decimal mark.
    match = _SCALE.fullmatch(folded(cell)) if len(cell) < 40 else None
    value = float(match[1].replace(",", ".")) if match else math.nan
    return value if MPP_RANGE[0] <= value <= MPP_RANGE[1] else None


def _parsed(table: Table, column: str, parse: Callable[[str], T | None], empty: T, fix: str) -> list[T]:
    cells = table.columns[column]
    values = {cell: value for cell in set(cells) if (value := parse(cell) if cell else empty) is not None}
    strange = {at: f"'{cell}'" for at, cell in enumerate(cells) if cell not in values}
    table.refuse(f"whose {column} cannot be understood", strange, fix)
    return [values[cell] for cell in cells]


def _tiles(
    table: Table, files: Sequence[str], columns: dict[str, Sequence[Any]], options: DataOptions, notes: list[str]
) -> Found:
    from histofuse.cohort.slides import slide_tiles

    if options.mpp is None:
        raise OptionError(
            f"{table.path.name} lists whole slides, which are cut into tiles of {options.tile} pixels. "
            "Give the tiles' microns a pixel with --mpp, such as --mpp 0.5."
        )
    names, labels = columns["path"], columns["diagnosis"]
    drawings = table.files("annotations") if "annotations" in table.columns else [""] * len(files)
    bare = {at: name for at, name in enumerate(names) if not labels[at] and not drawings[at]}
    table.refuse("with no label and no annotations", bare, "Give each slide one or the other.")
    scales = columns.get("mpp", [math.nan] * len(files))
    tiles: list[tuple[int, ImageRef, str]] = []
    failures: dict[int, str] = {}
    for at, file in enumerate(files):
        try:
            cut = slide_tiles(
                Path(file),
                shape=(options.tile, options.tile),
                mpp=options.mpp,
                slide_mpp=None if math.isnan(scales[at]) else scales[at],
                label=labels[at] or None,
                annotations=Path(drawings[at]) if drawings[at] else None,
            )
        except DataError as error:
            failures[at] = str(error)
        else:
            tiles += [(at, image, label) for image, label in cut]
    table.refuse("whose slide cannot be tiled", failures, "Fix them, or delete their rows.")
    of_tiles: dict[str, Sequence[Any]] = {
        **{column: [values[at] for at, _, _ in tiles] for column, values in columns.items()},
        "path": [f"{names[at]}@{image.region.x},{image.region.y}" for at, image, _ in tiles if image.region],
        "diagnosis": [label for _, _, label in tiles],
        "mpp": [options.mpp] * len(tiles),
    }
    return Found("slides", [image for _, image, _ in tiles], of_tiles, notes=notes)
