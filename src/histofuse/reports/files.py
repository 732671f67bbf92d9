"""Texts and tables on disk, written whole or not at all."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from histofuse.arrays import Vector
from histofuse.storage import written_whole

Columns = Mapping[str, Vector]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d*\.?\d+")
_ROWS_AT_A_TIME = 10_000


def write_files(folder: Path, contents: Mapping[str, str | Columns]) -> None:
    """Texts and tables. None replaces an earlier file until all are written."""
    with ExitStack() as drafts:
        for name, content in contents.items():
            draft = drafts.enter_context(written_whole(folder / name))
            if isinstance(content, str):
                draft.write_text(content, encoding="utf-8", errors="backslashreplace")
            else:
                with _csv(draft) as writer:
                    _write_table(writer, content)


def json_text(content: object) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name or label as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def number_text(value: float) -> str:
    return "" if value != value else f"{value:.8g}"


@contextmanager
def _csv(path: Path) -> Iterator[Any]:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        yield csv.writer(file)


def _write_table(writer: Any, columns: Columns) -> None:
    writer.writerow(map(as_text, columns))
    for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_A_TIME):
        pieces = (np.asarray(column[start : start + _ROWS_AT_A_TIME]) for column in columns.values())
        writer.writerows(zip(*map(_cells, pieces), strict=True))


def _cells(column: Vector) -> Sequence[object]:
    if column.dtype.kind == "f":
        return list(map(number_text, column.tolist()))
    return [as_text(cell) if isinstance(cell, str) else cell for cell in column.tolist()]
