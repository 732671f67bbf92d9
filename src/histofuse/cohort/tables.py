"""The wanted columns of a table, found by their headings."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from histofuse.cohort.locating import located
from histofuse.cohort.names import counted, folded
from histofuse.cohort.sheets import SEPARATORS, Rows, readings
from histofuse.errors import DataError, listing

HEADING_ROWS = 50  # how far down the headings are looked for
NO_VALUE = frozenset({"", "na", "n/a", "nan", "null", "<na>", "?", "#n/a", "#ref!", "#value!", "#name?", "#div/0!"})
DITTO_MARKS = frozenset({'"', "''", "“", "”", "″", "〃", "ditto"})
DASHES = frozenset({"-", "–", "—", "−"})  # no value, except in a column that has + too
NO_PATIENT = frozenset({"none", "unknown", "missing"})

_PADDING = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff"
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")


@dataclass(frozen=True)
class Table:
    """Text cells by column, under our names. A cell such as "N/A" is empty here."""

    path: Path
    rows: list[int]  # as a spreadsheet numbers them
    columns: dict[str, list[str]]

    def refuse(self, problem: str, findings: Mapping[int, str], fix: str) -> None:
        """Raise an error that names the rows at these positions, if there are any."""
        if findings:
            lines = [f"row {self.rows[at]}  {finding[:500]}".rstrip() for at, finding in findings.items()]
            raise DataError(f"{self.path.name} has {counted(len(lines), 'row')} {problem}\n{listing(lines)}\n{fix}")

    def filled(self, column: str) -> list[str]:
        """A column that must have a value in every row."""
        values, first = self.columns[column], next(iter(self.columns.values()))
        empty = {at: first[at] for at, value in enumerate(values) if not value}
        self.refuse(f"with no {column}", empty, f"Fill in each {column}, or delete the row.")
        return values

    def files(self, column: str) -> list[str]:
        """A column of paths, as absolute paths on this machine. An empty cell stays empty."""
        values = self.columns[column]
        if os.name != "nt":
            rooted = {at: value for at, value in enumerate(values) if _WINDOWS_ROOT.match(value)}
            self.refuse("on a Windows drive", rooted, "Write the paths relative to the table's folder.")
        return located(self.path.absolute().parent, values)


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), renamed: Mapping[str, str] | None = None
) -> Table:
    """Read the rows below the required headings. `renamed` gives the table's own headings."""
    renamed = {name: heading for name, heading in (renamed or {}).items() if name in (*required, *optional)}
    taken = {_key(heading) for heading in renamed.values()}
    headings = {
        name: renamed.get(name, name) for name in (*required, *optional) if name in renamed or name not in taken
    }
    needed = {name: renamed.get(name, name) for name in (*required, *renamed)}
    wanted = {_key(heading) for heading in needed.values()}
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    tables = {}
    for sheet, rows in readings(path):
        for number, cells in enumerate(islice(rows, HEADING_ROWS), start=1):
            keys = [_key(cell) for cell in cells]
            if wanted.issubset(keys):
                tables[sheet] = _table_below(path, rows, number, keys, {**headings, **needed})
                break
            likeness = len(wanted.intersection(keys)), sum(map(bool, keys))
            if likeness > nearest[:2]:
                nearest = (*likeness, cells)
        if tables and not sheet:
            break
    if not tables:
        raise _no_headings(path, needed, nearest[2])
    # A legend names the columns too, but one to a row.
    widest = max((len(table.columns) for table in tables.values() if table.rows), default=0)
    filled = [sheet for sheet, table in tables.items() if table.rows and len(table.columns) == widest]
    if not filled:
        raise DataError(f"{path.name} has headings but no rows. Add a row for each image.")
    if len(filled) > 1:
        raise DataError(
            f"{path.name} has such a table on several sheets: {', '.join(filled)}. "
            "Put the rows on one sheet, or hide the other sheets."
        )
    return tables[filled[0]]


def _key(heading: str) -> str:
    key = folded(heading.replace("_", " ").replace("-", " ")).strip(_PADDING)
    return "annotations" if key == "annotation" else key  # overlooking it would give every tile its slide's label


def _table_below(path: Path, rows: Rows, heading_row: int, keys: list[str], headings: Mapping[str, str]) -> Table:
    places = {name: keys.index(_key(heading)) for name, heading in headings.items() if _key(heading) in keys}
    for name, place in places.items():
        if keys.count(keys[place]) > 1:
            raise DataError(f"{path.name} has two columns headed '{headings[name]}'. Rename or delete one.")
    table = Table(path, [], {name: [] for name in places})
    filling = [(place, table.columns[name].append) for name, place in places.items()]
    width, first, heading_length = len(keys), filling[0][0], len("".join(keys))
    overlong: dict[int, str] = {}
    swallowing: dict[int, str] = {}
    for number, cells in enumerate(rows, start=heading_row + 1):
        if not (whole := "".join(cells).strip(_PADDING)):
            continue
        if len(cells) < width:
            cells += [""] * (width - len(cells))
        elif "".join(cells[width:]).strip(_PADDING):
            overlong[len(table.rows)] = " | ".join(cells)
        # Tables that were pasted together repeat their headings.
        if len(whole) < 2 * heading_length and keys[first].partition(" ")[0] in whole.casefold():
            if (again := [_key(cell) for cell in cells[:width]]) == keys:
                continue
            if len(places) > 1 and all(keys[place] in again for place in places.values()):
                raise DataError(f"row {number} of {path.name} repeats the headings in another order. Give one order.")
        if ("\n" in whole or "\r" in whole) and (rest := _swallowed_row(cells, cells[first])):
            swallowing[len(table.rows)] = rest
        table.rows.append(number)
        for place, append in filling:
            append(cells[place].strip(_PADDING))
    table.refuse("with more cells than headings", overlong, "Put quotation marks around a cell that holds a separator.")
    for name, values in table.columns.items():
        values[:] = _without_placeholders(name, values)
        broken = {at: repr(value) for at, value in enumerate(values) if "\n" in value or "\r" in value or "\0" in value}
        table.refuse(f"with a line break or a null in the {name}", broken, "Look for a stray quotation mark.")
    table.refuse("with a cell that holds further rows", swallowing, "Look for a stray quotation mark.")
    return table


def _swallowed_row(cells: list[str], path: str) -> str:
    """Two stray quotation marks make one cell of the rows between them. Those name files like this row's own."""
    suffix = os.path.splitext(path.strip(_PADDING))[1].lower()
    later_lines = (line for cell in cells for line in cell.splitlines()[1:])
    return next((line for line in later_lines if suffix and suffix in line.lower() and set(line) & set(SEPARATORS)), "")


def _without_placeholders(column: str, values: list[str]) -> list[str]:
    empty = NO_VALUE.union(DITTO_MARKS, () if "+" in values else DASHES, NO_PATIENT if column == "patient" else ())
    return ["" if len(value) < 8 and value.lower() in empty else value for value in values]


def _no_headings(path: Path, needed: Mapping[str, str], nearest: list[str]) -> DataError:
    found = [cell.strip()[:40] for cell in nearest if cell.strip()]
    if not found:
        return DataError(f"{path.name} is empty. Give it a row of headings, then a row for each image.")
    keys = {_key(cell) for cell in nearest}
    missing = {name: heading for name, heading in needed.items() if _key(heading) not in keys}
    return DataError(
        f"{path.name} has no column {' or '.join(map(repr, missing.values()))}. "
        f"Its headings seem to be: {', '.join(map(repr, found[:20]))}. "
        f'Rename the column, or name it with --column {next(iter(missing))}="Its heading".'
    )
