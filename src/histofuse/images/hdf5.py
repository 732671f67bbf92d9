"""Rows of the data set `x` in an HDF5 file, as in PatchCamelyon."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, check_size
from histofuse.images.samples import too_many_channels

CHUNK_CACHE_BYTES = 64 << 20


def read_row(path: str, row: int) -> NDArray[Any]:
    """One image's samples, as stored."""
    status = os.stat(path)
    count, read = _reader(path, status.st_size, status.st_mtime_ns)
    if not 0 <= row < count:
        raise UnreadableImageError(f"there is no row {row:,}: the file holds {count:,} images")
    return read(row)


@lru_cache(maxsize=8)
def _reader(path: str, size: int, modified: int) -> tuple[int, Callable[[int], NDArray[Any]]]:
    """The number of rows and how to read one. The size and time make an edited file a new one."""
    file = h5py.File(path, "r", rdcc_nbytes=CHUNK_CACHE_BYTES, locking=False)
    images = file["x"] if isinstance(file.get("x", getlink=True), h5py.HardLink) else None
    if not isinstance(images, h5py.Dataset) or images.ndim not in (3, 4) or images.dtype.kind not in "uif":
        raise UnreadableImageError("the file has no data set 'x' of shape (images, rows, columns, 3)")
    if images.external or images.is_virtual:
        raise UnreadableImageError("the data set 'x' is kept in other files: copy it into this one")
    count, shape, dtype, start = len(images), images.shape[1:], images.dtype, images.id.get_offset()
    check_size(shape[1], shape[0])
    if len(shape) == 3 and not 1 <= shape[2] <= 4:
        raise UnreadableImageError(too_many_channels(shape[2]))
    if start is None:  # stored in chunks
        return count, images.__getitem__
    file.close()

    def read_in_place(row: int) -> NDArray[Any]:
        # h5py lets one thread in at a time, and a plain read does not.
        samples = np.empty(shape, dtype)
        with open(path, "rb", buffering=0) as raw:
            raw.seek(start + row * samples.nbytes)
            if raw.readinto(samples.data) != samples.nbytes:
                raise UnreadableImageError(ENDS_EARLY)
        return samples

    return count, read_in_place
