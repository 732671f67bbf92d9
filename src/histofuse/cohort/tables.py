"""The wanted columns of a table, found by their headings."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, TypeVar

from histofuse.cohort.locating import Location, Locator, locator_for
from histofuse.cohort.names import counted, folded, row_name, unguarded
from histofuse.cohort.options import COLUMNS
from histofuse.cohort.sheets import SEPARATORS, Rows, readings
from histofuse.errors import DataError, listing

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "Path | DataFrame"
T = TypeVar("T")

FRAME_NAME = "the DataFrame"
IN_MEMORY = "array"  # outputs call the images that came as arrays array#0, array#1 and so on
HEADING_ROWS = 50  # how far down the headings are looked for
NO_VALUE = frozenset({"", "na", "n/a", "nan", "null", "<na>", "?", "#n/a", "#ref!", "#value!", "#name?", "#div/0!"})
DITTO_MARKS = frozenset({'"', "''", "“", "”", "″", "〃", "ditto"})
DASHES = frozenset({"-", "–", "—", "−"})  # no value, except in a column that has + too
NO_PATIENT = frozenset({"none", "unknown", "missing"})

_PADDING = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff"
_FILE_NAME = re.compile(r".+\.[A-Za-z][A-Za-z0-9]{1,4}")
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")


@dataclass(frozen=True)
class Table:
    """Text cells by column, under our names. A cell such as "N/A" is empty here."""

    path: Path  # a DataFrame's is FRAME_NAME in the working folder
    rows: list[int]  # as a spreadsheet numbers them, or a DataFrame's `iloc`
    columns: dict[str, list[str]]
    notes: Sequence[str] = ()
    arrays: Mapping[int, Any] = field(default_factory=dict)  # the images in a DataFrame's path column, by row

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

    def parsed(self, column: str, parse: Callable[[str], T | None], empty: T, fix: str) -> list[T]:
        """Convert a column, and refuse the cells for which `parse` gives None."""
        cells = self.columns[column]
        values = {cell: value for cell in set(cells) if (value := parse(cell) if cell else empty) is not None}
        strange = {at: f"'{cell}'" for at, cell in enumerate(cells) if cell not in values}
        self.refuse(f"whose {column} cannot be understood", strange, fix)
        return [values[cell] for cell in cells]

    def take(self, positions: Sequence[int]) -> "Table":
        columns = {name: [values[at] for at in positions] for name, values in self.columns.items()}
        return replace(self, rows=[self.rows[at] for at in positions], columns=columns)

    @cached_property
    def locator(self) -> Locator:
        """What finds the files of the `path` column."""
        return locator_for(self.path.absolute(), [] if self.arrays else self.columns["path"], by_id=True)

    def locations(self, column: str) -> list[Location]:
        """Find a column's files on this machine, and their tiles or rows. An empty cell stays empty."""
        values = self.columns[column]
        if os.name != "nt":
            rooted = {at: value for at, value in enumerate(values) if _WINDOWS_ROOT.match(value)}
            self.refuse("on a Windows drive", rooted, "Write the paths relative to the table's folder.")
        locator = self.locator if column == "path" else Locator(Path(self.locator.folder))
        locations = [
            locator.locate("" if column == "path" and row in self.arrays else value)
            for row, value in zip(self.rows, values, strict=True)
        ]
        if several := locator.ambiguous:
            lines = {at: f"{name}  {', '.join(several[name])}" for at, name in enumerate(values) if name in several}
            self.refuse("whose id fits several files", lines, "Write the file's own path there.")
        return locations

    def files(self, column: str) -> list[str]:
        """A column of paths, as absolute paths on this machine."""
        return [location.file for location in self.locations(column)]


def is_frame(given: object) -> "TypeGuard[DataFrame]":
    """Tell a DataFrame without importing pandas."""
    return hasattr(given, "iloc") and hasattr(given, "columns")


def is_picture(given: object) -> bool:
    """Tell an array of two dimensions or more, of any library, or a Pillow image."""
    return hasattr(given, "getexif") or len(getattr(given, "shape", ())) > 1


def read_table(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
    either: Collection[str] = (),
) -> Table:
    """Read the rows below the required headings. `renamed` gives the table's own headings.

    One `renamed` serves all the tables of a run, so the columns in `either` may go by our name, or be absent if they
    are optional. The others must have the heading that was given, lest a slip of the pen read the wrong column.
    """
    wanted = _Wanted(required, optional, renamed or {}, either)
    if not isinstance(source, Path):
        return _of_frame(source, wanted)
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    tables = {}
    for sheet, rows, notes in readings(source):
        for number, cells in enumerate(islice(rows, HEADING_ROWS), start=1):
            keys = [_key(cell) for cell in cells]
            if not (missing := wanted.missing_from(keys)):
                table = _table_below(source, rows, number, keys, wanted.places_in(keys, source))
                tables[sheet] = replace(table, notes=notes)
                break
            likeness = len(wanted.needed) - len(missing), sum(map(bool, keys))
            if likeness > nearest[:2]:
                nearest = (*likeness, cells)
        if tables and not sheet:
            break
    if not tables:
        raise _no_headings(source, wanted, nearest[2])
    # A legend names the columns too, but one to a row.
    widest = max((len(table.columns) for table in tables.values() if table.rows), default=0)
    filled = [sheet for sheet, table in tables.items() if table.rows and len(table.columns) == widest]
    if not filled:
        raise _no_rows(source)
    if len(filled) > 1:
        raise DataError(
            f"{source.name} has such a table on several sheets: {', '.join(filled)}. "
            "Put the rows on one sheet, or hide the other sheets."
        )
    return tables[filled[0]]


def headings_of(path: Path) -> list[str]:
    """Give the cells of a file's first row, under the separator that makes the most of them."""
    return [cell.strip(_PADDING) for cell in max((next(reading.rows, []) for reading in readings(path)), key=len)]


class _Wanted:
    """The headings under which each of our columns may stand, the likelier first."""

    def __init__(
        self, required: Sequence[str], optional: Sequence[str], renamed: Mapping[str, str], either: Collection[str]
    ) -> None:
        self.renamed = {name: heading for name, heading in renamed.items() if name in (*required, *optional)}
        taken = set(map(_key, self.renamed.values()))
        self.needed = list(dict.fromkeys([*required, *(name for name in self.renamed if name not in either)]))
        self.headings: dict[str, list[str]] = {}
        for name in (*required, *optional):
            if name in self.renamed:
                self.headings[name] = [self.renamed[name], *[name] * (name in either and name not in taken)]
            elif name in required or name not in taken:
                self.headings[name] = [name]

    def missing_from(self, keys: Sequence[str]) -> list[str]:
        return [name for name in self.needed if self._heading(name, keys) is None]

    def places_in(self, keys: Sequence[str], path: Path) -> dict[str, int]:
        found = {name: heading for name in self.headings if (heading := self._heading(name, keys)) is not None}
        for heading in found.values():
            if keys.count(_key(heading)) > 1:
                raise DataError(f"{path.name} has two columns headed '{heading}'. Rename or delete one.")
        return {name: keys.index(_key(heading)) for name, heading in found.items()}

    def _heading(self, name: str, keys: Sequence[str]) -> str | None:
        return next((heading for heading in self.headings[name] if _key(heading) in keys), None)


def _of_frame(frame: "DataFrame", wanted: _Wanted) -> Table:
    """Give the cells that `to_csv` would write. A named index is a column too."""
    path = Path.cwd() / FRAME_NAME
    levels = [level for level, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
    headings = [*map(str, frame.columns), *(str(frame.index.names[level]) for level in levels)]
    if wanted.missing_from(keys := list(map(_key, headings))):
        raise _no_headings(path, wanted, headings)
    rows = list(range(len(frame))) if levels else frame.notna().any(axis=1).to_numpy().nonzero()[0].tolist()
    if not rows:
        raise _no_rows(path)
    columns, arrays, width = {}, {}, len(frame.columns)
    for name, place in wanted.places_in(keys, path).items():
        column = frame.iloc[:, place] if place < width else frame.index.get_level_values(levels[place - width])
        values, empty = list(column.array), column.isna().tolist()
        if name == "path":
            arrays = {row: values[row] for row in rows if is_picture(values[row])}
            values = [row_name(IN_MEMORY, row) if row in arrays else value for row, value in enumerate(values)]
        columns[name] = ["" if empty[row] else str(values[row]).strip(_PADDING) for row in rows]
    return _tidied(Table(path, rows, columns, arrays=arrays))


def _key(heading: str) -> str:
    key = folded(heading.replace("_", " ").replace("-", " ")).strip(_PADDING)
    return "annotations" if key == "annotation" else key  # overlooking it would give every tile its slide's label


def _table_below(path: Path, rows: Rows, heading_row: int, keys: list[str], places: Mapping[str, int]) -> Table:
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
    table = _tidied(table)
    table.refuse("with a cell that holds further rows", swallowing, "Look for a stray quotation mark.")
    return table


def _tidied(table: Table) -> Table:
    for name, values in table.columns.items():
        # A file may really be named with an apostrophe, so a path loses its own only when it is looked for.
        values[:] = _without_placeholders(name, values if name == "path" else list(map(unguarded, values)))
        broken = {at: repr(value) for at, value in enumerate(values) if "\n" in value or "\r" in value or "\0" in value}
        table.refuse(f"with a line break or a null in the {name}", broken, "Look for a stray quotation mark.")
    return table


def _swallowed_row(cells: list[str], path: str) -> str:
    """Two stray quotation marks make one cell of the rows between them. Those name files like this row's own."""
    suffix = os.path.splitext(path.strip(_PADDING))[1].lower()
    later_lines = (line for cell in cells for line in cell.splitlines()[1:])
    return next((line for line in later_lines if suffix and suffix in line.lower() and set(line) & set(SEPARATORS)), "")


def _without_placeholders(column: str, values: list[str]) -> list[str]:
    empty = NO_VALUE.union(DITTO_MARKS, () if "+" in values else DASHES, NO_PATIENT if column == "patient" else ())
    return ["" if len(value) < 8 and value.lower() in empty else value for value in values]


def _no_rows(path: Path) -> DataError:
    return DataError(f"{path.name} has headings but no rows. Add a row for each image.")


def _no_headings(path: Path, wanted: _Wanted, nearest: list[str]) -> DataError:
    found = [cell.strip() for cell in nearest if cell.strip()]
    if not found:
        return DataError(f"{path.name} is empty. Give it a row of headings, then a row for each image.")
    missing, shown = wanted.missing_from(list(map(_key, nearest))), ", ".join(repr(cell[:40]) for cell in found[:20])
    locator = Locator(path.absolute().parent, by_id=True)
    if path.is_file() and any(
        _FILE_NAME.fullmatch(cell) or os.path.isfile(locator.locate(cell).file) for cell in found
    ):
        usual = "path, label and patient" if "label" in wanted.headings else " and ".join(wanted.needed)
        return DataError(
            f"{path.name} seems to have no headings, only rows such as {shown}. "
            f"Add a first row that names each column, with the headings {usual}."
        )
    name = missing[0]
    if name in wanted.renamed:
        fix = f"Correct --column {name}={wanted.renamed[name]}, which holds for every table of a run."
    elif name in COLUMNS:
        fix = f'Rename the column, or name it with --column {name}="Its heading".'
    else:
        fix = "Add the column, or check its name."
    absent = " or ".join(repr(wanted.headings[own][0]) for own in missing)
    return DataError(f"{path.name} has no column {absent}. Its headings seem to be: {shown}. {fix}")
