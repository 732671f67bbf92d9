"""summary.csv: a row for each slide that was ever mapped into a folder. It also says which slide has which name."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from histofuse.cohort.names import printable
from histofuse.reports.destinations import distinct_stems
from histofuse.reports.files import Columns, as_text, number_text

SUMMARY, TILES = "summary.csv", ".tiles.csv"
_SHARES = ("share_", "subtype_share_")


def output_names(folder: Path, slides: Sequence[Path]) -> list[str]:
    """A slide keeps the name that it had, and takes no other's: two cases may each have an HE.svs."""
    rows = _rows(folder)
    earlier = {os.path.realpath(row["path"]): name for name, row in rows.items()}
    # The files outlive a summary that was moved or edited.
    taken = [*rows, *(file.name.removesuffix(TILES) for file in folder.glob(f"*{TILES}"))]
    paths = [printable(os.path.abspath(slide)) for slide in slides]
    names = [earlier.get(os.path.realpath(path)) for path in paths]
    fresh = iter(distinct_stems([path for path, name in zip(paths, names, strict=True) if not name], taken))
    return [name or next(fresh) for name in names]


def summary_with(folder: Path, row: Mapping[str, object]) -> Columns:
    """The folder's summary, with this slide's row added or renewed. A column that the user added is kept."""
    rows: dict[str, Mapping[str, object]] = {**_rows(folder)}
    earlier = rows.get(slide := str(row["slide"]), {})
    rows[slide] = {name: cell for name, cell in earlier.items() if not name.startswith(_SHARES)} | dict(row)
    names = dict.fromkeys(name for own in (row, *rows.values()) for name in own)  # models may differ in their classes
    return {name: np.array([_cell(own.get(name, "")) for own in rows.values()], dtype=object) for name in names}


def _rows(folder: Path) -> dict[str, dict[str, str]]:
    if not (folder / SUMMARY).is_file():
        return {}
    with (folder / SUMMARY).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return {_unescaped(row["slide"]): row for row in csv.DictReader(file, restkey="", restval="") if row["slide"]}


def _unescaped(cell: str) -> str:
    return Path(cell[1:] if as_text(cell[1:]) == cell else cell).name


def _cell(value: object) -> object:
    return number_text(value) if isinstance(value, float) else value
