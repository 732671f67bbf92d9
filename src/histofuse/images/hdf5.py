"""Rows of the data set `x` in an HDF5 file, as in PatchCamelyon. No file is kept open or locked."""

import math
import os
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, check_size
from histofuse.images.samples import too_many_channels

LEAST_BAND_BYTES, MOST_BAND_BYTES = 1 << 20, 64 << 20
_unpacking = threading.Lock()


class _Version(NamedTuple):
    """A file as it is now, so that nothing is remembered of one that has been edited."""

    path: str
    size: int
    modified: int


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    start: int | None  # of the samples in the file, unless they are in chunks
    band_rows: int  # how many rows to unpack at once if they are


def read_row(path: str, row: int) -> NDArray[Any]:
    """One image's samples, as stored."""
    status = os.stat(path)
    version = _Version(path, status.st_size, status.st_mtime_ns)
    shape, dtype, start, band_rows = _layout(version)
    if not 0 <= row < shape[0]:
        raise UnreadableImageError(f"there is no row {row:,}: the file holds {shape[0]:,} images")
    if start is None:
        with _unpacking:
            return _band(version, row - row % band_rows, band_rows)[row % band_rows].copy()
    # h5py lets one thread in at a time, and a plain read does not.
    samples = np.empty(shape[1:], dtype)
    with open(path, "rb") as file:
        file.seek(start + row * samples.nbytes)
        if file.readinto(samples.data) != samples.nbytes:
            raise UnreadableImageError(ENDS_EARLY)
    return samples


@lru_cache(maxsize=64)
def _layout(version: _Version) -> _Layout:
    with h5py.File(version.path, "r") as file:
        images = file["x"] if isinstance(file.get("x", getlink=True), h5py.HardLink) else None
        if not isinstance(images, h5py.Dataset) or images.ndim not in (3, 4) or images.dtype.kind not in "uif":
            raise UnreadableImageError("the file has no data set 'x' of shape (images, rows, columns, 3)")
        if images.external or images.is_virtual:
            raise UnreadableImageError("the data set 'x' is kept in other files: copy it into this one")
        check_size(images.shape[2], images.shape[1])
        if images.ndim == 4 and not 1 <= images.shape[3] <= 4:
            raise UnreadableImageError(too_many_channels(images.shape[3]))
        row_bytes = math.prod(images.shape[1:]) * images.dtype.itemsize
        chunk_rows = images.chunks[0] if images.chunks else 1
        whole_chunks = chunk_rows * max(1, LEAST_BAND_BYTES // (chunk_rows * row_bytes))
        band_rows = min(whole_chunks, max(1, MOST_BAND_BYTES // row_bytes))
        start = images.id.get_offset() if images.id.get_storage_size() else None
        return _Layout(images.shape, images.dtype, start, band_rows)


@lru_cache(maxsize=4)
def _band(version: _Version, first: int, rows: int) -> NDArray[Any]:
    with h5py.File(version.path, "r") as file:
        return file["x"][first : first + rows]
