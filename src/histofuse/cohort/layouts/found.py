"""What a layout finds, before the options are applied."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from histofuse.arrays import Matrix
from histofuse.cohort.names import PARTS, counted, folded, printable
from histofuse.images.discovery import is_image_file, walk_files
from histofuse.images.ref import ImageRef


@dataclass(frozen=True)
class Found:
    """`columns` has `path` and `diagnosis`, and whichever it knows of `subtype` and a cohort's other columns."""

    layout: str
    images: list[ImageRef]
    columns: dict[str, Sequence[Any]]
    meanings: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    cells: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of a table, where they may give places
    features: Matrix | None = None
    has_pixels: bool = True
    folder: str = ""  # that a table's paths count from


class File(NamedTuple):
    """An image file in a data folder."""

    path: str
    relative: str  # to the data folder, with forward slashes
    name: str


def files_under(root: Path, subfolder: str = "") -> list[File]:
    """The image files in an absolute folder, or in one of its subfolders, in order of their paths."""
    start = len(os.path.join(root, ""))
    paths = list(filter(is_image_file, walk_files(root / subfolder)))
    relatives = (printable(path[start:]).replace(os.sep, "/") for path in paths)
    return [File(path, relative, relative.rpartition("/")[2]) for path, relative in zip(paths, relatives, strict=True)]


def passed_over(names: Sequence[str], why: str) -> list[str]:
    """A note on images that are left out, if any are."""
    return [f"Passed over {counted(len(names), 'image')} {why}, such as {names[0]}."] if names else []


def from_folders(files: Sequence[File], diagnoses: Sequence[str]) -> tuple[list[str], list[str]]:
    """For images that are labelled by their names: their own split, and a note if the folders may be other labels."""
    parts = [PARTS.get(folded(file.relative.partition("/")[0]), "") for file in files]
    folders = {(file.relative.rpartition("/")[0], label) for file, label in zip(files, diagnoses, strict=True)}
    mixed = sorted(folder for folder, count in Counter(folder for folder, _ in folders).items() if folder and count > 1)
    notes = [f"The labels come from the file names, and not from folders such as '{name}'." for name in mixed[:1]]
    return parts if all(parts) else [""] * len(parts), notes


def each_once(files: Sequence[File], named: Sequence[Any], data_set: str) -> tuple[list[tuple[File, Any]], list[str]]:
    """The files whose names the data set's parser understood, one of each name, and notes on the rest."""
    kept: dict[str, tuple[File, Any]] = {}
    strangers, copies = [], []
    # The copy nearest the top is kept, so a second copy of the archive changes no path.
    for file, facts in sorted(zip(files, named, strict=True), key=lambda pair: pair[0].relative.count("/")):
        if facts is None:
            strangers.append(file.relative)
        elif file.name in kept:
            copies.append(file.relative)
        else:
            kept[file.name] = file, facts
    notes = passed_over(strangers, f"not named as in {data_set}") + passed_over(copies, "found a second time")
    return list(kept.values()), notes
