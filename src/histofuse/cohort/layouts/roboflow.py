"""Roboflow's export for classification: each folder of images has a _classes.csv, with a column for each class."""

from collections.abc import Sequence
from pathlib import Path

from histofuse.cohort.layouts.found import File, Found, passed_over
from histofuse.cohort.names import PARTS, folded
from histofuse.cohort.tables import headings_of, read_table
from histofuse.errors import DataError
from histofuse.images.ref import ImageRef

LABELS_FILE = "_classes.csv"
_NO_CLASS = "unlabeled"


def read(files: Sequence[File]) -> Found | None:
    """Give the cohort, if any folder of the images has such a list."""
    folders = {file.relative.rpartition("/")[0]: file.path for file in files}
    lists = {folder: own for folder, path in folders.items() if (own := Path(path).with_name(LABELS_FILE)).is_file()}
    if not lists:
        return None
    labels = {folder: _labels(path) for folder, path in lists.items()}
    rows = [(file, *file.relative.rpartition("/")[::2]) for file in files]
    label_of = {file: labels.get(folder, {}).pop(name, "") for file, folder, name in rows}
    if not (kept := [(file, folder) for file, folder, _ in rows if label_of[file]]):
        raise DataError(f"{LABELS_FILE} gives none of the images a class. Use the list that came with them.")
    parts = [PARTS.get(folded(folder.rpartition("/")[2]), "") for _, folder in kept]
    columns: dict[str, Sequence[str]] = {
        "path": [file.relative for file, _ in kept],
        "diagnosis": [label_of[file] for file, _ in kept],
        "official": parts if all(parts) else [""] * len(parts),
    }
    notes = passed_over([file.relative for file in files if not label_of[file]], f"with no class in {LABELS_FILE}")
    notes += passed_over([name for left in labels.values() for name in left], f"listed in {LABELS_FILE} but missing")
    return Found("roboflow", [ImageRef(file.path) for file, _ in kept], columns, notes=notes)


def _labels(path: Path) -> dict[str, str]:
    """Each file's class. Empty where it has none."""
    classes = [name for name in headings_of(path)[1:] if name and folded(name) != _NO_CLASS]
    table = read_table(path, ["filename", *classes])
    names = table.filled("filename")
    marks = {name: table.parsed(name, {"0": False, "1": True}.get, False, "Write 0 or 1.") for name in classes}
    marked = [[name for name in classes if marks[name][at]] for at in range(len(names))]
    several = {at: f"{names[at]}  {', '.join(own)}" for at, own in enumerate(marked) if len(own) > 1}
    table.refuse("of more than one class", several, "Give each image one class.")
    return {name: "".join(own) for name, own in zip(names, marked, strict=True)}
