"""Results on disk: checked before the work starts, and written whole or not at all."""

import csv
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from histofuse.arrays import Vector
from histofuse.errors import OutputError
from histofuse.storage import written_whole

Columns = Mapping[str, Vector]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d*\.?\d+")
_ROWS_AT_A_TIME = 10_000


def check_file(path: str | Path, suffixes: Sequence[str], inputs: Iterable[object] = ()) -> Path:
    """The path of one output, if it can be written and is none of the inputs."""
    path = Path(path).expanduser()
    if os.path.isdir(path):
        raise OutputError(f"{path} is a folder. Give a file name, such as {path / 'result'}{suffixes[0]}.")
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path} must end in {' or '.join(suffixes)}. Give another name.")
    given = [Path(name).expanduser() for name in inputs if isinstance(name, str | Path)] if os.path.exists(path) else []
    if any(os.path.exists(name) and path.samefile(name) for name in given):
        raise OutputError(f"{path} is an input, and would be overwritten. Give another --out.")
    nearest = next(folder for folder in path.absolute().parents if os.path.exists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise OutputError(f"cannot write {path}: {nearest} is not a folder that can be written. Give another --out.")
    return path


def check_folder(folder: str | Path, names: Iterable[str], inputs: Sequence[object] = ()) -> Path:
    for name in names:
        check_file(Path(folder) / name, [Path(name).suffix.lower()], inputs)
    return Path(folder).expanduser()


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


def remove_stale(path: Path, header: str) -> None:
    """Remove an earlier run's table, known by its header, that would be mistaken for this run's."""
    with suppress(OSError):
        if path.read_bytes().startswith(header.encode()):
            path.unlink()


def json_text(content: object) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name or label as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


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
        return ["" if value != value else f"{value:.8g}" for value in column.tolist()]
    return [as_text(cell) if isinstance(cell, str) else cell for cell in column.tolist()]


def distinct_stems(paths: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A name for each input's outputs. No two are equal, even where a file system ignores letter case."""
    seen, stems = Counter(taken), []
    for path in paths:
        stem = base = re.sub(r'[<>:"|?*\\#\x00-\x1f]', "_", Path(path).name if "#" in path else Path(path).stem)[:100]
        while seen[stem.casefold()]:
            seen[base.casefold()] += 1
            stem = f"{base}-{seen[base.casefold()]}"
        seen[stem.casefold()] = 1
        stems.append(stem)
    return stems
