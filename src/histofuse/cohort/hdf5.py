"""The data sets of an HDF5 file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from histofuse.cohort.sheets import MOST_ROWS
from histofuse.errors import DataError

SUFFIXES = (".h5", ".hdf5")


@contextmanager
def opened_dataset(path: Path, name: str) -> Iterator[Any]:
    """One data set of the file, with a row for each image."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            dataset = file.get(name)
            if not isinstance(dataset, h5py.Dataset) or not dataset.shape:
                if "features" in file or "feats" in file:
                    raise DataError(
                        f"{path.name} holds features and no pixels. List such files in a table for `train`."
                    )
                raise DataError(f"{path.name} has no data set '{name}'. Give a file laid out as PCam's are.")
            if not 0 < len(dataset) <= MOST_ROWS:
                raise DataError(f"{path.name} has {len(dataset):,} rows. Give a file of 1 to {MOST_ROWS:,}.")
            yield dataset
    except OSError as error:
        raise DataError(f"{path} cannot be read as HDF5 ({error}). Download or unpack it again.") from error


def count_images(path: Path) -> int:
    """How many images the file's data set `x` holds."""
    with opened_dataset(path, "x") as images:
        if images.ndim < 3:
            raise DataError(f"'x' in {path.name} has shape {images.shape}. Images need (images, rows, columns, 3).")
        return len(images)
