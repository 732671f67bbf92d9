"""A CSV or Excel file becomes rows of text cells, within limits."""

import csv
import fnmatch
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from histofuse.errors import DataError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
SEPARATORS = ",;\t|"
MOST_ROWS = 2_000_000
MOST_BYTES = 500_000_000  # of a file, and of a workbook once unpacked
MOST_CELLS = 50_000_000  # from A1 to a sheet's farthest value

_LAST_LINE = "\ud800"  # which no decoded text can hold
_PADDED = re.compile(r"""((?:"[^"]*"|\\.|-)*)(0+)""")

_ESCAPE = re.compile(r"_x(?!000D|005F)[0-9A-Fa-f]{4}_")
# What Excel writes, as Unicode text and as plain CSV on Windows and macOS.
_ENCODINGS = [
    *("utf_16", "utf_32", "mac_roman", "gb18030"),
    *(f"cp{page}" for page in (874, 932, 949, 950, *range(1250, 1259))),
]

Rows = Iterator[list[str]]


class Reading(NamedTuple):
    sheet: str  # empty for a text file
    rows: Rows
    notes: tuple[str, ...] = ()


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES and not path.is_dir()


def readings(path: Path) -> Iterator[Reading]:
    """Each way to see the file as rows: a workbook's visible sheets by name, or a text file under each separator.

    Empty rows are kept, so that counting from 1 gives the row number that a spreadsheet shows.
    """
    try:
        if path.stat().st_size > MOST_BYTES:
            raise _too_large(path, f"is over {MOST_BYTES // 10**6} MB")
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from _sheets(path, content)
        return
    text, notes = _decoded(path, content)
    if max(text.count("\n"), text.count("\r")) > MOST_ROWS:
        raise _too_large(path, f"has over {MOST_ROWS:,} rows")
    for separator in SEPARATORS:
        yield Reading("", _records(path, text, separator), notes)


def _decoded(path: Path, content: bytes) -> tuple[str, tuple[str, ...]]:
    """Give a file's text, and a note if it is not UTF-8."""
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig"), ()
    from charset_normalizer import from_bytes

    if (best := from_bytes(content, cp_isolation=_ENCODINGS).best()) is None:
        raise DataError(f"{path.name} is not text in a known encoding. Save it as 'CSV UTF-8' or as .xlsx.")
    return str(best), (f"{path.name} is not UTF-8, and was read as {best.encoding.replace('_', '-')}.",)


def _records(path: Path, text: str, separator: str) -> Rows:
    lines = io.StringIO(text, newline="")
    # An unclosed quotation mark swallows every row after it, and so this last line too.
    reader = csv.reader(chain(lines, [_LAST_LINE]), delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for cells in reader:
            if cells == [_LAST_LINE]:
                return
            if cells and cells[-1].endswith(_LAST_LINE):
                raise csv.Error
            number += 1
            yield cells
    except csv.Error as error:
        raise DataError(
            f"a cell in row {number + 1} of {path.name} does not end. Look for an unclosed quotation mark."
        ) from error


def _sheets(path: Path, content: bytes) -> Iterator[Reading]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    try:
        corrections = {}
        if zipfile.is_zipfile(io.BytesIO(content)):
            _refuse_oversized_workbook(path, content)
            corrections = _corrections(content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in (sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible):
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for row, column, shown in corrections.get(name, ()):
                rows[row][column] = shown
            yield Reading(name, ([_cell_text(cell) for cell in row] for row in rows))
    except DataError:
        raise
    except Exception as error:  # damage can surface as any kind
        raise DataError(
            f"{path.name} cannot be opened as a workbook ({error}). Save it again as .xlsx, with no password."
        ) from error


def _refuse_oversized_workbook(path: Path, content: bytes) -> None:
    """The reader allocates every cell up to a sheet's farthest value, so one stray value can cost gigabytes."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise _too_large(path, f"unpacks to over {MOST_BYTES // 10**6} MB")
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            columns, last_row, place = {"A"}, 1, "A1"
            for tag, attributes in _elements(archive, name):
                if tag == "c":
                    place = attributes.get("r", "A1")
                elif tag in ("v", "is", "f"):  # a cell that has only a style costs nothing
                    columns.add(letters := place.rstrip("0123456789"))
                    last_row = max(last_row, int(place[len(letters) :]))
            last_column = max(columns, key=lambda letters: (len(letters), letters))
            width = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(last_column)))
            if width * last_row > MOST_CELLS or last_row > MOST_ROWS:
                raise DataError(
                    f"{path.name} has values as far as column {last_column} and row {last_row:,}, past the "
                    f"limit of {MOST_CELLS:,} cells. Delete the stray values, or save the table as CSV."
                )


def _elements(archive: zipfile.ZipFile, name: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Stream the tag and attributes of each element in one of a workbook's XML files."""
    parser, found = expat.ParserCreate(), []
    parser.StartElementHandler = lambda tag, attributes: found.append((tag.rpartition(":")[2], attributes))
    with archive.open(name) as file:
        while piece := file.read(1 << 16):
            parser.Parse(piece)
            yield from found
            found.clear()


def _corrections(content: bytes) -> dict[str, list[tuple[int, int, str]]]:
    """Give the cells that only openpyxl reads as they were meant. It is too slow to use when there is none.

    They are numbers such as 7 shown as 007 or P007, and names such as a_x1001_y2.png. The format takes _x1001_ for one
    character, but pandas and openpyxl write such names as they are.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        styles = _elements(archive, "xl/styles.xml") if "xl/styles.xml" in archive.namelist() else ()
        codes = {attributes.get("formatCode", "") for _, attributes in styles} - {"0"}
        texts = (archive.read(name).decode("latin-1") for name in fnmatch.filter(archive.namelist(), "xl/*.xml"))
        if not any(len(code) < 256 and _PADDED.fullmatch(code) for code in codes) and not any(
            map(_ESCAPE.search, texts)
        ):
            return {}
    import openpyxl

    corrections = defaultdict(list)
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # the stated ones may be far too large, or too small
        for cell in chain.from_iterable(sheet.iter_rows()):
            if type(cell.value) is int and (match := _PADDED.fullmatch(cell.number_format)):
                shown = re.sub(r'["\\]', "", match[1]) + str(cell.value).zfill(len(match[2]))
            elif isinstance(cell.value, str) and _ESCAPE.search(cell.value):
                shown = cell.value.replace("_x005F_", "_")
            else:
                continue
            corrections[sheet.title].append((cell.row - 1, cell.column - 1, shown))
    return corrections


def _cell_text(cell: object) -> str:
    # A workbook stores the patient 12 as 12.0.
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _too_large(path: Path, how: str) -> DataError:
    return DataError(f"{path.name} {how}, which is the limit for a table. Give a part of it, or fewer columns.")
