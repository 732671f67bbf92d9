"""The invasive ductal carcinoma patches (Cruz-Roa et al. 2014; Janowczyk and Madabhushi 2016)."""

import re
from collections.abc import Sequence

from histofuse.cohort.layouts.found import File, Found, each_once, from_folders
from histofuse.images.ref import ImageRef

MEANINGS = {
    "benign": "breast tissue outside the invasive carcinoma",
    "malignant": "invasive ductal carcinoma of the breast",
}

_NAME = re.compile(r"([0-9]+)_idx5_x[0-9]+_y[0-9]+_class([01])(?![0-9])")  # an export may add a suffix


def parse_name(name: str) -> tuple[str, str] | None:
    """The patient and the diagnosis."""
    match = _NAME.match(name)
    return (match[1], "malignant" if match[2] == "1" else "benign") if match else None


def read(files: Sequence[File]) -> Found | None:
    """The cohort, if most of the files have IDC names. The Kaggle archive's second copy is counted once."""
    named = [parse_name(file.name) for file in files]
    if 2 * named.count(None) >= len(files):
        return None
    kept, notes = each_once(files, named, "the IDC set")
    columns: dict[str, Sequence[str]] = {
        "path": [file.relative for file, _ in kept],
        "patient": [patient for _, (patient, _) in kept],
        "diagnosis": [diagnosis for _, (_, diagnosis) in kept],
    }
    columns["official"], folder_notes = from_folders([file for file, _ in kept], columns["diagnosis"])
    return Found("idc", [ImageRef(file.path) for file, _ in kept], columns, MEANINGS, notes + folder_notes)
