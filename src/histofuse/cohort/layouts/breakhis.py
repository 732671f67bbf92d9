"""BreaKHis (Spanhol et al. 2016), in any folders: a file's name carries everything."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from histofuse.cohort.layouts.found import File, Found, each_once, from_folders
from histofuse.images.ref import ImageRef

SUBTYPES = {
    "B_A": "adenosis",
    "B_F": "fibroadenoma",
    "B_PT": "phyllodes_tumor",
    "B_TA": "tubular_adenoma",
    "M_DC": "ductal_carcinoma",
    "M_LC": "lobular_carcinoma",
    "M_MC": "mucinous_carcinoma",
    "M_PC": "papillary_carcinoma",
}
MPP = {"40X": 0.49, "100X": 0.20, "200X": 0.10, "400X": 0.05}
MEANINGS = {
    "benign": "a benign breast tumour; BreaKHis has no normal tissue",
    "malignant": "a breast carcinoma",
}

_NAME = re.compile(
    rf"SOB_({'|'.join(SUBTYPES)})[-_]([0-9]{{2}}-[0-9]{{1,9}})([A-Z]{{0,9}})-(40|100|200|400)-[0-9]",
    re.IGNORECASE | re.ASCII,
)


class Field(NamedTuple):
    """What the name of a BreaKHis image says."""

    diagnosis: str
    subtype: str
    patient: str  # the case number, which several slides can share
    specimen: str  # the slide's folder
    magnification: str


def parse_name(name: str) -> Field | None:
    match = _NAME.search(name)
    if match is None:
        return None
    kind, case, slide, magnification = map(str.upper, match.groups())
    diagnosis = "benign" if kind.startswith("B") else "malignant"
    return Field(diagnosis, SUBTYPES[kind], case, f"SOB_{kind}_{case}{slide}", f"{magnification}X")


def read(files: Sequence[File]) -> Found | None:
    """The cohort, if most of the files have BreaKHis names."""
    named = [parse_name(file.name) for file in files]
    if 2 * named.count(None) >= len(files):
        return None
    kept, notes = each_once(files, named, "BreaKHis")
    columns: dict[str, Sequence[Any]] = {
        "path": [file.relative for file, _ in kept],
        "mpp": [MPP[field.magnification] for _, field in kept],
        **{column: [getattr(field, column) for _, field in kept] for column in Field._fields},
    }
    columns["official"], folder_notes = from_folders([file for file, _ in kept], columns["diagnosis"])
    return Found("breakhis", [ImageRef(file.path) for file, _ in kept], columns, MEANINGS, notes + folder_notes)
