"""A split that comes with the data, or in files of its own."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from histofuse.arrays import Indices
from histofuse.cohort.cells import parts_of
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.names import counted, unguarded
from histofuse.cohort.sheets import readings
from histofuse.cohort.tables import Table, read_table
from histofuse.errors import DataError, SplitError, listing
from histofuse.storage import user_path

_BREAKHIS_LINE = re.compile(r"([^|]+)\|[0-9]+\|[0-9]+\|(\w+)\s*")


def official_splits(cohort: Cohort, files: Sequence[str | Path]) -> list[tuple[Indices, Indices]]:
    """Give (train rows, test rows) for each split in the files, or for the cohort's own. Validation images train."""
    if files:
        tables = (own for path in _split_files(files) for own in _repeats(_read(path, cohort.headings)))
        return [_sides(cohort, _parts_in(cohort, table), source) for source, table in tables]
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
    for path in map(user_path, given):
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


def _read(path: Path, headings: Mapping[str, str]) -> Table:
    """A table of path and split, or BreaKHis's lines of name|magnification|fold|split, which have no headings."""
    rows = next((reading.rows for reading in readings(path)), iter(()))
    lines = ((number, text) for number, cells in enumerate(rows, start=1) if (text := ",".join(cells).strip()))
    first = next(lines, None)
    if first is None or not _BREAKHIS_LINE.fullmatch(first[1]):
        return read_table(path, ["path", "split"], ["fold"], headings, either=headings)
    table = Table(path, [], {"path": [], "split": []})
    for number, line in (first, *lines):
        if not (match := _BREAKHIS_LINE.fullmatch(line)):
            raise DataError(f"line {number} of {path.name} is not name|magnification|fold|split. Fetch the file again.")
        table.rows.append(number)
        table.columns["path"].append(match[1])
        table.columns["split"].append(match[2])
    return table


def _repeats(table: Table) -> Iterator[tuple[str, Table]]:
    """Part a table that lists its images again for each value of a `fold` column, as Kaggle's Folds.csv does."""
    paths, folds = table.filled("path"), table.columns.get("fold")
    if not folds or len(set(zip(paths, folds, strict=True))) == len(set(paths)):
        yield table.path.name, table
        return
    for fold in sorted(set(table.filled("fold")), key=lambda name: (len(name), name)):
        yield f"fold {fold} of {table.path.name}", table.take([at for at, own in enumerate(folds) if own == fold])


def _parts_in(cohort: Cohort, table: Table) -> list[str]:
    """Give each image's part.

    A file may name it as the cohort does, by its path from the file, or by an end of its path that no other has.
    """
    names, parts = list(map(_plain, table.columns["path"])), parts_of(table)
    by_name = dict(zip(names, parts, strict=True))
    clashes = {at: name for at, name in enumerate(names) if by_name[name] != parts[at]}
    table.refuse("whose image comes again in another part", clashes, "Keep one row for each image, or for each fold.")
    found = [by_name.get(_plain(name), "") for name in cohort.table["path"].tolist()]
    if all(found):
        return found
    wholes = ((at, part) for at, part in zip(table.locations("path"), parts, strict=True) if not at.corner)
    by_file = {(at.file, at.row): part for at, part in wholes}
    ends = {file: [end for end in _ends(file) if end in by_name] for file in {image.path for image in cohort.images}}
    owners = Counter(end for own in ends.values() for end in own)
    by_end = {file: by_name[own[0]] for file, own in ends.items() if own and owners[own[0]] == 1}
    return [
        part or by_file.get((image.path, image.row)) or by_file.get((image.path, None)) or by_end.get(image.path, "")
        for part, image in zip(found, cohort.images, strict=True)
    ]


def _plain(name: str) -> str:
    return unguarded(name).replace("\\", "/").removeprefix("./")


def _ends(file: str) -> list[str]:
    """Such as a/b/c.png, b/c.png and c.png."""
    parts = _plain(file).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
