"""A split that comes with the data, or in files of its own."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from histofuse.arrays import Indices
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.layouts.table import parts_of
from histofuse.cohort.names import counted, file_name
from histofuse.cohort.sheets import readings
from histofuse.cohort.tables import Table, read_table
from histofuse.errors import DataError, SplitError, listing

_BREAKHIS_LINE = re.compile(r"([^|]+)\|[0-9]+\|[0-9]+\|(\w+)\s*")


def official_splits(cohort: Cohort, files: Sequence[str | Path]) -> list[tuple[Indices, Indices]]:
    """(train rows, test rows) for each file or, with none, for the cohort's own split. Validation images train."""
    if files:
        return [_sides(cohort, _parts_in(cohort, path), path.name) for path in _split_files(files)]
    parts = cohort.table["official"].tolist()
    if any(parts):
        return [_sides(cohort, parts, f"the split of {cohort.name}")]
    if cohort.layout == "breakhis":
        raise SplitError(
            "BreaKHis's five official splits come in files of their own. Fetch them with "
            "`histofuse download breakhis-folds --out folds`, then pass --split-file folds."
        )
    raise SplitError(
        f"{cohort.name} has no split of its own. Put the class folders under train/ and test/, add a split column, "
        "pass --split-file with a table of path and split, or use --split patient."
    )


def _split_files(given: Sequence[str | Path]) -> list[Path]:
    files = []
    for path in map(Path, given):
        found = sorted(path.rglob("dsfold*.txt")) if path.is_dir() else [path]
        if not found:
            raise SplitError(f"{path} holds none of BreaKHis's dsfold files. Name the split file itself.")
        files += found
    return files


def _sides(cohort: Cohort, parts: Sequence[str], source: str) -> tuple[Indices, Indices]:
    part = np.array(parts)
    if unplaced := cohort.table["path"][part == ""].tolist():
        raise SplitError(
            f"{source} leaves out {counted(len(unplaced), 'image')}\n{listing(unplaced)}\n"
            "Mark each as train or test, or take it out of the data."
        )
    train, test = np.flatnonzero(part != "test"), np.flatnonzero(part == "test")
    for side, rows in (("train", train), ("test", test)):
        if not len(rows):
            raise SplitError(f"{source} marks none of these images as {side}. Mark some, or use --split patient.")
    return train, test


def _read(path: Path) -> Table:
    """A table of path and split, or BreaKHis's lines of name|magnification|fold|split, which have no headings."""
    _, rows = next(readings(path), ("", iter(())))
    lines = ((number, text) for number, cells in enumerate(rows, start=1) if (text := ",".join(cells).strip()))
    first = next(lines, None)
    if first is None or not _BREAKHIS_LINE.fullmatch(first[1]):
        return read_table(path, ["path", "split"])
    table = Table(path, [], {"path": [], "split": []})
    for number, line in (first, *lines):
        if not (match := _BREAKHIS_LINE.fullmatch(line)):
            raise DataError(f"line {number} of {path.name} is not name|magnification|fold|split. Fetch the file again.")
        table.rows.append(number)
        table.columns["path"].append(match[1])
        table.columns["split"].append(match[2])
    return table


def _parts_in(cohort: Cohort, path: Path) -> list[str]:
    """Each image's part. A file may name it as the cohort does, by its path from the file, or by its name alone."""
    table = _read(path)
    names, parts = [name.replace("\\", "/").removeprefix("./") for name in table.filled("path")], parts_of(table)
    by_name = dict(zip(names, parts, strict=True))
    clashes = {at: name for at, name in enumerate(names) if by_name[name] != parts[at]}
    table.refuse("whose image comes again in another part", clashes, "Keep one row for each image.")
    by_file = dict(zip(table.files("path"), parts, strict=True))
    namesakes = Counter(map(file_name, {image.path for image in cohort.images}))

    def part_of(name: str, file: str) -> str:
        part = by_name.get(name.replace("\\", "/").removeprefix("./")) or by_file.get(file)
        return part or (by_name.get(bare, "") if namesakes[bare := file_name(file)] == 1 else "")

    return [part_of(name, image.path) for name, image in zip(cohort.table["path"].tolist(), cohort.images, strict=True)]
