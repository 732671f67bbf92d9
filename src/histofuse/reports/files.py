"""Texts and tables on disk, written whole or not at all."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from histofuse.arrays import Vector
from histofuse.reports.destinations import Destination
from histofuse.storage import draft_of

Columns = Mapping[str, Vector]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d*\.?\d+")
_ROWS_AT_A_TIME = 10_000


def write_files(
    folder: Destination | Path, contents: Mapping[str, str | bytes | Columns], stale: Iterable[str] = ()
) -> None:
    """Write texts and tables, and remove `stale` results. None replaces an earlier file until all are written."""
    destination = folder if isinstance(folder, Destination) else Destination(folder)
    with ExitStack() as stack:
        drafts = {}
        for name, content in contents.items():
            draft = drafts[name] = stack.enter_context(draft_of(destination / name))
            if isinstance(content, bytes):
                draft.write_bytes(content)
            elif isinstance(content, str):
                draft.write_text(content, encoding="utf-8", errors="backslashreplace")
            else:
                with _csv(draft) as writer:
                    _write_table(writer, content)
        destination.publish(drafts, stale)


@contextmanager
def result_file(folder: Destination, name: str) -> Iterator[Path]:
    """Yield a draft path for one result, and give the draft its name if the block succeeds."""
    with draft_of(folder / name) as draft:
        yield draft
        folder.publish({name: draft})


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
