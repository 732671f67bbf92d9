"""A user's CSV or Excel table, with a row for each image or each whole slide."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from histofuse.cohort.feature_files import has_feature_name
from histofuse.cohort.labels import MOST_CLASSES
from histofuse.cohort.layouts.found import Found, passed_over
from histofuse.cohort.layouts.slide_table import lists_slides, tiles_of
from histofuse.cohort.names import PARTS, PLAINLY_POSITIVE, folded, one_spelling, without_zero_decimals
from histofuse.cohort.options import COLUMNS, MPP_RANGE, NO_BAGS, DataOptions, magnification_name
from histofuse.cohort.tables import Table, read_table
from histofuse.errors import OptionError
from histofuse.images.ref import ImageRef

T = TypeVar("T")

_KNOWN_LABELS = PLAINLY_POSITIVE | {"benign", "normal"}
_SCALE = re.compile(r"([0-9]*[.,]?[0-9]+(?:e[-+]?[0-9]+)?) ?(?:[uμ]m(?:/px)?)?")


def read(path: Path, options: DataOptions) -> Found:
    bags = [] if options.bag in (None, NO_BAGS) else [str(options.bag)]
    table = read_table(path, ["path", *bags], COLUMNS[1:], options.columns)
    table.filled("path")
    table, files, notes = _each_file_once(table)
    columns = _columns(table, options)
    if bags:
        columns["bag"] = one_spelling(table.filled(bags[0]))
    if not (features := _lists_features(table, files, options)) and lists_slides(table, files, options):
        return tiles_of(table, files, columns, options, notes)
    if "label" not in table.columns:
        read_table(path, ["path", "label"], COLUMNS[2:], options.columns)  # for its error
    table.filled("label")
    images = [ImageRef(file) for file in files]
    if features:
        return Found("features", images, columns | {"bag": columns["path"]}, notes=notes)
    return Found("table", images, columns, notes=notes, cells=table.columns)


def _lists_features(table: Table, files: Sequence[str], options: DataOptions) -> bool:
    others = {at: table.columns["path"][at] for at, file in enumerate(files) if not has_feature_name(file)}
    if len(others) == len(files):
        return False
    table.refuse("of images among feature files", others, "Give the feature files a table of their own.")
    if options.bag:
        raise OptionError("each file of features is one bag already. Leave --bag out.")
    return True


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
    _refuse_misspelt(table, columns["diagnosis"])
    if "patient" in given and options.patient_pattern is None:
        columns["patient"] = table.filled("patient")
    if "subtype" in given and options.target == "subtype":
        columns["subtype"] = _labels(table.filled("subtype"))
    if "magnification" in given:
        columns["magnification"] = _parsed(table, "magnification", magnification_name, "", "Write it as 40 or 40X.")
    if "mpp" in given:
        fix = f"Give microns a pixel, from {MPP_RANGE[0]:g} to {MPP_RANGE[1]:g}, or leave the cell empty."
        columns["mpp"] = _parsed(table, "mpp", _microns, math.nan, fix)
    if any(folded(cell) in PARTS for cell in set(given.get("split", ()))):  # fold numbers, say, are not ours to read
        columns["official"] = parts_of(table)
    return columns


def parts_of(table: Table) -> list[str]:
    """The `split` column as "train", "valid", "test" or empty."""
    return _parsed(table, "split", lambda cell: PARTS.get(folded(cell)), "", "Write train, valid or test.")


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
