"""PatchCamelyon as its authors give it: HDF5 files of images and labels, already split."""

from pathlib import Path
from typing import Any

from histofuse.cohort.hdf5 import count_images, opened_dataset
from histofuse.cohort.layouts.found import Found
from histofuse.cohort.layouts.pcam import DIAGNOSES, MEANINGS, MPP
from histofuse.cohort.names import row_name
from histofuse.cohort.tables import read_table
from histofuse.errors import DataError
from histofuse.images.ref import ImageRef

PREFIX = "camelyonpatch_level_2_split_"
PARTS = ("train", "valid", "test")


def read(data: Path) -> Found | None:
    """The cohort, if `data` is one of the release's files (for that part alone) or a folder with some of them."""
    folder, names = (
        (data, [path.name for path in data.glob(f"{PREFIX}*")]) if data.is_dir() else (data.parent, [data.name])
    )
    parts = [part for part in PARTS if any(name.startswith(f"{PREFIX}{part}_") and ".h5" in name for name in names)]
    if not parts:
        return None
    images: list[ImageRef] = []
    columns: dict[str, Any] = {"path": [], "diagnosis": [], "official": [], "patient": []}
    notes = []
    for part in parts:
        pixels, labels = (_unpacked(folder / f"{PREFIX}{part}_{kind}.h5") for kind in "xy")
        count, path, name = count_images(pixels), str(pixels), pixels.name
        images += [ImageRef(path, row) for row in range(count)]
        columns["path"] += [row_name(name, row) for row in range(count)]
        columns["diagnosis"] += _diagnoses(labels, count)
        columns["official"] += [part] * count
        if (meta := folder / f"{PREFIX}{part}_meta.csv").is_file():
            columns["patient"] += _slides(meta, count)
        else:
            notes.append(f"{meta.name} is missing, so the slides that the patches come from are unknown.")
    if notes:
        del columns["patient"]
    return Found("pcam-hdf5", images, {**columns, "mpp": [MPP] * len(images)}, MEANINGS, notes)


def _unpacked(path: Path) -> Path:
    if path.is_file():
        return path
    if path.with_suffix(".h5.gz").is_file():
        raise DataError(f"{path.name}.gz is still compressed. Unpack it with `gunzip *.h5.gz` in {path.parent}.")
    raise DataError(f"{path.name} is missing from {path.parent}. Fetch it with `histofuse download pcam`.")


def _diagnoses(path: Path, count: int) -> list[str]:
    with opened_dataset(path, "y") as dataset:
        labels = dataset[...].ravel().tolist() if dataset.size == count and dataset.dtype.kind in "biuf" else []
    if not labels or not set(labels) <= {0, 1}:
        raise DataError(f"{path.name} does not hold a 0 or a 1 for each of the {count:,} images. Download it again.")
    return [DIAGNOSES["1" if label else "0"] for label in labels]


def _slides(path: Path, count: int) -> list[str]:
    slides = read_table(path, ["wsi"]).filled("wsi")
    if len(slides) != count:
        raise DataError(f"{path.name} has {len(slides):,} rows for {count:,} images. Download it again.")
    return slides
