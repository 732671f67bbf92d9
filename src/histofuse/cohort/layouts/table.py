"""A user's CSV file, workbook or DataFrame, with a row for each image, tile, slide or file of features."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from histofuse.arrays import Matrix
from histofuse.cohort.cells import parts_of, scales_of
from histofuse.cohort.feature_files import has_feature_name, one_kind, read_features
from histofuse.cohort.labels import MOST_CLASSES
from histofuse.cohort.layouts.found import Found, passed_over
from histofuse.cohort.layouts.slide_table import lists_slides, tiles_of
from histofuse.cohort.matrices import feature_matrix
from histofuse.cohort.names import (
    PARTS,
    PLAINLY_POSITIVE,
    counted,
    folded,
    one_spelling,
    row_name,
    without_zero_decimals,
)
from histofuse.cohort.options import COLUMNS, NO_BAGS, DataOptions, magnification_name
from histofuse.cohort.references import images_in, is_feature_row
from histofuse.cohort.tables import Source, Table, read_table
from histofuse.errors import DataError, OptionError, UnreadableImageError
from histofuse.images.discovery import is_image_file, is_slide
from histofuse.images.ref import ImageRef

_KNOWN_LABELS = PLAINLY_POSITIVE | {"benign", "normal"}
_OF_DATA = [name for name in COLUMNS if name != "fold"]
_NO_PATH = "features"  # outputs call the rows of a table without paths features#0, features#1 and so on


def read(source: Source, options: DataOptions, features: Any = None, is_second: bool = False) -> Found:
    """Read a table. One that `is_second` in its run need not have the first's headings, or its --group."""
    bags = [] if options.bag in (None, NO_BAGS) else [str(options.bag)]
    groups = [options.group] if options.group else []
    required = ["path" if features is None else "label", *bags, *groups * (not is_second)]
    # A file of splits may be the table that --column means.
    either = COLUMNS if is_second else ("path", "split") if features is None else ("split",)
    table = read_table(source, required, [*_OF_DATA, *groups], options.columns, either)
    matrix = None if features is None else feature_matrix(features, table, source)
    names, images = images_in(table, options) if matrix is None else _beside_features(table, options)
    folder = table.locator.folder if "path" in table.columns else ""
    table = replace(table, columns=table.columns | {"path": names})
    kept, notes = _each_image_once(table, images, matrix)
    if len(kept) < len(images):
        table, images = table.take(kept), [images[at] for at in kept]
        matrix = None if matrix is None else matrix[kept]
    columns, notes = _columns(table, options), [*table.notes, *notes]
    for name, heading in (("bag", options.bag if bags else None), ("group", options.group)):
        if heading in table.columns:
            columns[name] = _ids(table.filled(heading))
    files = [image.path for image in images]
    are_files = matrix is None and all(image == ImageRef(image.path) for image in images)
    are_bags = are_files and _lists_features(table, files, options)
    if are_files and not are_bags and lists_slides(table, files, options):
        return replace(tiles_of(table, files, columns, options, notes), folder=folder)
    if "label" not in table.columns:
        read_table(source, ["path", "label"], _OF_DATA, options.columns, either)  # for its error
    table.filled("label")
    if are_bags:
        columns["bag"] = columns["path"]
        return Found("features", images, columns, notes=notes, has_pixels=False, folder=folder)
    if any(image.region for image in images):
        columns.pop("mpp", None)  # it is the slide's scale, and not the tile's
    found = Found("table", images, columns, notes=notes, cells=table.columns, folder=folder)
    if matrix is not None:
        return _with_features(found, matrix)
    matrix = _rows_of_feature_files(table, images)
    return found if matrix is None else replace(found, features=matrix, has_pixels=False)


def _beside_features(table: Table, options: DataOptions) -> tuple[list[str], list[ImageRef]]:
    """Beside features, paths may be mere names, or those of another machine, or be absent."""
    if not any(table.columns.get("path", ())):
        rows = range(len(table.rows))
        return [row_name(_NO_PATH, row) for row in rows], [ImageRef(_NO_PATH, row) for row in rows]
    names = table.filled("path")
    with suppress(DataError, OptionError):
        return images_in(table, options)
    return names, [ImageRef(name) for name in names]


def _with_features(found: Found, matrix: Matrix) -> Found:
    """The pixels serve the colour baseline, the search for copies and the report, if every row has some."""

    def is_there(image: ImageRef) -> bool:
        is_part = image.region is not None or image.row is not None
        return bool(image.pixels) or (os.path.isfile(image.path) and (is_part or is_image_file(image.path)))

    lacking = [name for name, image in zip(found.columns["path"], found.images, strict=True) if not is_there(image)]
    first, notes = found.images[0], list(found.notes)
    if 0 < len(lacking) < len(found.images):
        notes.append(
            f"No pixels are used, as there is no image for {counted(len(lacking), 'row')}, such as {lacking[0]}."
        )
    has_pixels = not lacking and (first.region is not None or not is_slide(first.path)) and not is_feature_row(first)
    return replace(found, features=matrix, has_pixels=has_pixels, notes=notes)


def _rows_of_feature_files(table: Table, images: Sequence[ImageRef]) -> Matrix | None:
    """Give the features of rows such as slide.h5#12, if the files hold features and not images."""
    if not is_feature_row(images[0]):
        return None
    positions: dict[str, list[int]] = {}
    for at, image in enumerate(images):
        positions.setdefault(image.path, []).append(at)
    rows, kinds, failures = {}, {}, {}
    for file, own in positions.items():
        try:
            values, kinds[file] = read_features(file)
        except UnreadableImageError as error:
            failures[own[0]] = f"{file}  {error}"
            continue
        for at in own:
            if (row := images[at].row) is not None and row < len(values):
                rows[at] = values[row].copy()
            else:
                failures[at] = f"{table.columns['path'][at]}  the file has rows #0 to #{len(values) - 1}"
    table.refuse("whose features cannot be read", failures, "Fix them, or delete the rows.")
    one_kind(kinds)
    return np.array([rows[at] for at in range(len(images))])


def _lists_features(table: Table, files: Sequence[str], options: DataOptions) -> bool:
    others = {at: table.columns["path"][at] for at, file in enumerate(files) if not has_feature_name(file)}
    if len(others) == len(files):
        return False
    table.refuse("of images among feature files", others, "Give the feature files a table of their own.")
    if options.bag:
        raise OptionError("each file of features is one bag already. Leave --bag out.")
    return True


def _each_image_once(table: Table, images: Sequence[ImageRef], matrix: Matrix | None) -> tuple[list[int], list[str]]:
    """Give the positions of the rows that repeat no other, and a note on those that do."""
    first: dict[ImageRef, int] = {}
    repeats = {at: earlier for at, image in enumerate(images) if (earlier := first.setdefault(image, at)) != at}
    paths, fix = table.columns["path"], "Keep one row for each file."
    for column, values in table.columns.items():
        clashes = {
            at: f"{paths[at]}  '{values[at]}' here, '{values[earlier]}' in row {table.rows[earlier]}"
            for at, earlier in repeats.items()
            if column != "path" and folded(values[at]) != folded(values[earlier])
        }
        table.refuse(f"where a file comes again with another {column}", clashes, fix)
    if matrix is not None:
        # One image in two batches may get features that differ by rounding.
        changed = {
            at: paths[at]
            for at, earlier in repeats.items()
            if np.abs(matrix[at] - matrix[earlier]).max() > 1e-3 * np.abs(matrix[earlier]).max()
        }
        table.refuse(
            "where a file comes again with other features", changed, f"{fix} Tiles need paths of their own, or none."
        )
    notes = passed_over([f"{paths[at]} in row {table.rows[at]}" for at in repeats], "listed a second time")
    return list(first.values()), notes


def _columns(table: Table, options: DataOptions) -> dict[str, Sequence[Any]]:
    given = table.columns
    columns: dict[str, Sequence[Any]] = {
        "path": given["path"],
        "origin": [f"row {row}" for row in table.rows],
        "diagnosis": _labels(given.get("label", [""] * len(table.rows))),
    }
    _refuse_misspelt(table, columns["diagnosis"])
    if "patient" in given and options.patient_pattern is None:
        columns["patient"] = table.filled("patient")
    if "subtype" in given and options.target == "subtype":
        columns["subtype"] = _labels(table.filled("subtype"))
    if "site" in given:
        columns["site"] = _ids(given["site"])
    if "magnification" in given:
        columns["magnification"] = table.parsed("magnification", magnification_name, "", "Write it as 40 or 40X.")
    if "mpp" in given:
        columns["mpp"] = [scale or math.nan for scale in scales_of(table)]
    if any(folded(cell) in PARTS for cell in set(given.get("split", ()))):  # fold numbers, say, are not ours to read
        columns["official"] = parts_of(table)
    return columns


def _ids(cells: Sequence[str]) -> list[str]:
    return one_spelling(list(map(without_zero_decimals, cells)))


def _labels(cells: Sequence[str]) -> list[str]:
    tidy = {cell: without_zero_decimals(cell) for cell in set(cells)}
    # "benign." beside "benign" is a slip, while "n.o.s." alone is a name.
    present = set(map(folded, set(cells))) - {""}
    tidy |= {cell: bare for cell in set(cells) if (bare := cell.rstrip(".,;")) != cell and folded(bare) in present}
    return one_spelling([tidy.get(cell, cell) for cell in cells])


def _refuse_misspelt(table: Table, labels: Sequence[str]) -> None:
    """Only beside a word that we know: two other labels, such as typical and atypical, may well be that alike."""
    counts = Counter(labels)
    for right in (label for label, _ in counts.most_common(MOST_CLASSES) if folded(label) in _KNOWN_LABELS):
        alike = [own for own in counts if own != right and own.isalpha() and abs(len(own) - len(right)) <= 1]
        slips = {own for own in alike if get_close_matches(folded(own), [folded(right)], cutoff=0.8)}
        rows = {at: f"'{label}'" for at, label in enumerate(labels) if label in slips} if slips else {}
        table.refuse(f"whose label is nearly '{right}'", rows, "Spell each class in one way.")
