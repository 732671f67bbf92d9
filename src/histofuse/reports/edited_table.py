"""A CSV file of ours that a spreadsheet may have saved since. Only the cells that are set change."""

import codecs
import csv
import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from histofuse.cohort.tables import HEADING_ROWS
from histofuse.reports.files import as_text, number_text

Row = list[str]

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_CODE_PAGES = [
    *(f"cp{page}" for page in (1252, 1250, 1251, *range(1253, 1259), 874, 932, 949, 950)),
    "gbk",
    "mac_roman",
]
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_CHARACTER_REFERENCE = re.compile(r"&#(\d{3,6});")
_FRACTION = re.compile(r"\d+([.,])\d+")


@dataclass
class EditedTable:
    """Rows of cells, and how the file spells them.

    Bytes that are not UTF-8 pass through undecoded, so a wrong guess at their code page cannot garble a user's notes.
    """

    above: list[Row] = field(default_factory=list)  # such as a title
    header: Row = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    separator: str = ","
    line_end: str = "\r\n"
    mark: bytes = b""

    @classmethod
    def read(cls, content: bytes, is_header: Callable[[set[str]], bool]) -> "EditedTable | None":
        """Parse a file, given a test of its lower-case headings. None if no row passes, or it is no sound CSV."""
        mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
        for separator in ",;\t":
            try:
                text = content.removeprefix(mark).decode(_MARKS.get(mark, "utf-8"), "surrogateescape")
                rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True))
            except (csv.Error, UnicodeDecodeError):
                continue
            for at, row in enumerate(islice(rows, HEADING_ROWS)):
                if is_header(set(map(_key, row))):
                    line_end = next((end for end in ("\r\n", "\n", "\r") if end in text), "\r\n")
                    return cls(rows[:at], row, rows[at + 1 :], separator, line_end, mark)
        return None

    @property
    def headings(self) -> list[str]:
        return [_key(self._decoded(cell)) for cell in self.header]

    def get(self, row: Row, heading: str) -> str:
        """Read a cell as we wrote it, or "" if there is none."""
        column = self._column(heading)
        cell = self._decoded(row[column]).strip() if column is not None and column < len(row) else ""
        return cell[1:] if as_text(cell[1:]) == cell else cell

    def set(self, row: Row, heading: str, value: object) -> None:
        """Write a cell. A new column goes past every other, so formulas still point to the same cells."""
        text = number_text(value).replace(".", self._decimal_mark) if isinstance(value, float) else as_text(str(value))
        if (column := self._column(heading)) is None:
            column = max(map(len, [self.header, *self.rows]))
            for other in [self.header, *filter(None, self.rows)]:
                other += [""] * (column + 1 - len(other))
            self.header[column] = self._encoded(as_text(heading))
        row += [""] * (len(self.header) - len(row))
        row[column] = self._encoded(text)

    def add_row(self) -> Row:
        self.rows.append([])
        return self.rows[-1]

    def content(self) -> bytes:
        lines = []
        for row in [*self.above, self.header, *self.rows]:
            # Python quotes a line break only if it is part of the writer's own line end.
            csv.writer(line := io.StringIO(), delimiter=self.separator).writerow(row)
            lines.append(line.getvalue().removesuffix("\r\n") + self.line_end)
        return self.mark + "".join(lines).encode(_MARKS.get(self.mark, "utf-8"), "surrogateescape")

    def _column(self, heading: str) -> int | None:
        headings = self.headings
        return headings.index(_key(heading)) if _key(heading) in headings else None

    @cached_property
    def _decimal_mark(self) -> str:
        marks = [found[1] for row in self.rows for cell in row if (found := _FRACTION.fullmatch(cell.strip()))]
        return max(".,", key=marks.count) if marks else "," if self.separator == ";" else "."

    @cached_property
    def _code_page(self) -> str | None:
        """Guess the legacy encoding, if any: that in which cells name files that exist, or else the likeliest."""
        cells = [
            _bytes(cell) for row in [*self.above, self.header, *self.rows] for cell in row if _NOT_UTF8.search(cell)
        ]
        if not cells:
            return None
        from charset_normalizer import from_bytes

        likely = [match.encoding for match in from_bytes(b"\n".join(cells), cp_isolation=_CODE_PAGES)]
        return max(
            [*likely, *_CODE_PAGES],
            key=lambda page: sum(os.path.exists(cell.decode(page, "replace")) for cell in cells),
        )

    def _decoded(self, cell: str) -> str:
        if self._code_page and _NOT_UTF8.search(cell):
            cell = _bytes(cell).decode(self._code_page, "replace")
        return _CHARACTER_REFERENCE.sub(lambda found: chr(int(found[1])), cell)

    def _encoded(self, text: str) -> str:
        """Spell our text as the file does. A letter that its code page lacks becomes a reference such as &#937;."""
        if not self._code_page:
            return text
        return text.encode(self._code_page, "xmlcharrefreplace").decode("utf-8", "surrogateescape")


def _key(heading: str) -> str:
    return heading.strip().casefold()


def _bytes(cell: str) -> bytes:
    return cell.encode("utf-8", "surrogateescape")
