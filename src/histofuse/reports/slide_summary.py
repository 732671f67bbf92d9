"""summary.csv: a row for each slide that was ever mapped into a folder. It also says which slide has which name."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from histofuse.cohort.names import printable
from histofuse.reports.destinations import distinct_stems
from histofuse.reports.files import Columns, as_text, number_text

SUMMARY = "summary.csv"


def output_names(folder: Path, slides: Sequence[Path]) -> list[str]:
    """A slide keeps the name that it had, and takes no other's: two cases may each have an HE.svs."""
    earlier = {row["path"]: _unescaped(row["slide"]) for row in _rows(folder)}
    paths = [printable(os.path.abspath(slide)) for slide in slides]
    fresh = iter(distinct_stems([path for path in paths if path not in earlier], taken=earlier.values()))
    return [earlier.get(path) or next(fresh) for path in paths]


def summary_with(folder: Path, row: Mapping[str, object]) -> Columns:
    """The folder's summary, with this slide's row added or renewed."""
    rows: dict[object, Mapping[str, object]] = {own["path"]: own for own in _rows(folder)}
    rows[row["path"]] = row
    names = dict.fromkeys(name for own in (row, *rows.values()) for name in own)  # models may differ in their classes
    return {name: np.array([_cell(own.get(name, "")) for own in rows.values()], dtype=object) for name in names}


def _rows(folder: Path) -> list[dict[str, str]]:
    if not (folder / SUMMARY).is_file():
        return []
    with (folder / SUMMARY).open(encoding="utf-8", errors="replace", newline="") as file:
        return [row for row in csv.DictReader(file, restkey="", restval="") if row["slide"]]


def _unescaped(cell: str) -> str:
    return Path(cell[1:] if as_text(cell[1:]) == cell else cell).name


def _cell(value: object) -> object:
    return number_text(value) if isinstance(value, float) else value
