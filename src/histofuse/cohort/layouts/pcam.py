"""PatchCamelyon (Veeling et al. 2018) as Kaggle gives it. A slide stands for a patient."""

from collections.abc import Sequence
from pathlib import Path

from histofuse.cohort.layouts.found import Found, files_under, passed_over
from histofuse.cohort.tables import read_table
from histofuse.errors import DataError
from histofuse.images.ref import ImageRef

MPP = 0.972
DIAGNOSES = {"0": "benign", "1": "malignant"}
MEANINGS = {
    "benign": "lymph node with no tumour in the central 32 × 32 pixels",
    "malignant": "lymph node with metastatic tumour in the central 32 × 32 pixels",
}
LABELS_FILE = "train_labels.csv"
SLIDES_FILE = "patch_id_wsi.csv"


def read(root: Path) -> Found | None:
    """The cohort, if the folder has Kaggle's list of labels beside its train/ folder."""
    if not ((root / LABELS_FILE).is_file() and (root / "train").is_dir()):
        return None
    labels = _by_id(root / LABELS_FILE, "label", allowed=tuple(DIAGNOSES))
    files = {file: file.name.rpartition(".")[0] for file in files_under(root, "train")}
    labelled = {file: patch for file, patch in files.items() if patch in labels}
    if not labelled:
        raise DataError(f"no image in {root / 'train'} is listed in {LABELS_FILE}. Use the list that came with them.")
    notes = passed_over([file.relative for file in files if file not in labelled], f"that {LABELS_FILE} does not list")
    notes += passed_over(sorted(labels.keys() - labelled.values()), f"listed in {LABELS_FILE} but not in train/")
    if (root / "test").is_dir():
        notes.append("Passed over the test/ folder, for which Kaggle gives no labels.")
    columns: dict[str, Sequence[object]] = {
        "path": [file.relative for file in labelled],
        "diagnosis": [DIAGNOSES[labels[patch]] for patch in labelled.values()],
        "mpp": [MPP] * len(labelled),
    }
    if (root / SLIDES_FILE).is_file():
        slides = _by_id(root / SLIDES_FILE, "wsi")
        if unlisted := [patch for patch in labelled.values() if patch not in slides]:
            raise DataError(
                f"{SLIDES_FILE} gives no slide for {len(unlisted):,} of the patches, such as {unlisted[0]}. "
                "Add their rows, or move those patches out of train/."
            )
        columns["patient"] = [slides[patch] for patch in labelled.values()]
    return Found("pcam", [ImageRef(file.path) for file in labelled], columns, MEANINGS, notes)


def _by_id(path: Path, column: str, allowed: Sequence[str] = ()) -> dict[str, str]:
    table = read_table(path, ["id", column])
    patches, values = table.filled("id"), table.filled(column)
    strange = {at: value for at, value in enumerate(values) if allowed and value not in allowed}
    table.refuse(f"with an unknown {column}", strange, f"Use {' or '.join(allowed)}.")
    by_id = dict(zip(patches, values, strict=True))
    clashes = {at: patch for at, patch in enumerate(patches) if by_id[patch] != values[at]}
    table.refuse(f"whose id comes again with another {column}", clashes, "Keep one row for each id.")
    return by_id
