"""An `ImageRef` becomes a digest of its content and an 8-bit RGB array. Safe to call from many threads."""

import os
import stat
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128, xxh3_128_digest

from histofuse.arrays import Image
from histofuse.errors import SlideError, UnreadableImageError
from histofuse.images.discovery import has_slide_name
from histofuse.images.formats import check_header, decode_file
from histofuse.images.limits import ENDS_EARLY, MAX_FILE_BYTES, WHOLE_SLIDE, check_size
from histofuse.images.ref import ImageRef, Region
from histofuse.images.samples import Decoded, as_displayed

READ_UNSEEN_BYTES = 4 << 20  # a larger file's header is looked at first
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)  # a pipe must not hang us


class Source(NamedTuple):
    """An image that has been read but not decoded."""

    digest: bytes  # 16 bytes of XXH3
    decode_with_doubt: Callable[[], Decoded]

    def decode(self) -> Image:
        return self.decode_with_doubt().image


def open_source(ref: ImageRef) -> Source:
    """This and the decoding of its `Source` raise only `UnreadableImageError`."""
    try:
        if ref.pixels is not None:
            return _memory_source(ref.pixels.content)
        if ref.region is not None:
            return _region_source(ref.path, ref.region)
        if ref.row is not None:
            return _row_source(ref.path, ref.row)
        content = _file_content(ref.path)
    except FileNotFoundError as error:
        raise UnreadableImageError("there is no such file") from error
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else str(error)
        raise UnreadableImageError(ENDS_EARLY if "truncated" in cause else cause) from error
    except (SlideError, ValueError) as error:  # ValueError: a name that no file can have
        raise UnreadableImageError(str(error)) from error
    return _memory_source(content)


def read_image(image: ImageRef | str | os.PathLike[str]) -> Image:
    """Read an image as every command does.

    Parameters
    ----------
    image : path
        An image file.

    Returns
    -------
    ndarray of uint8
        (rows, columns, 3) in RGB order, C-contiguous.

    Examples
    --------
    >>> histofuse.read_image("image.png").shape
    (64, 64, 3)
    """
    ref = image if isinstance(image, ImageRef) else ImageRef(os.fspath(image))
    return open_source(ref).decode()


def _file_content(path: str) -> bytes:
    descriptor = os.open(path, _OPEN_FLAGS)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableImageError("this is a folder" if stat.S_ISDIR(status.st_mode) else "not an ordinary file")
        if has_slide_name(path):
            raise UnreadableImageError(WHOLE_SLIDE)
        if status.st_size > READ_UNSEEN_BYTES:
            _check_large_file(path, status.st_size)
        content = os.read(descriptor, status.st_size)
        while len(content) < status.st_size and (more := os.read(descriptor, status.st_size - len(content))):
            content += more
        return content
    finally:
        os.close(descriptor)


def _check_large_file(path: str, size: int) -> None:
    with open(path, "rb") as file:
        check_header(file)
    if size > MAX_FILE_BYTES:
        raise UnreadableImageError(f"the file has {size:,} bytes, and the limit for one image is {MAX_FILE_BYTES:,}")


def _row_source(path: str, row: int) -> Source:
    from histofuse.images.hdf5 import read_row

    return _memory_source(read_row(path, row))


def _memory_source(content: bytes | NDArray[Any]) -> Source:
    """Take the bytes of a file, or an image's samples."""
    if isinstance(content, bytes):
        return Source(xxh3_128_digest(content), partial(decode_file, content))
    check_size(content.shape[1], content.shape[0])
    samples = np.array(content, order="C")  # a copy, so that no step can change the caller's array
    digest = xxh3_128(f"{samples.shape}{samples.dtype.str}".encode())
    digest.update(samples.data)
    return Source(digest.digest(), partial(as_displayed, samples))


def _region_source(path: str, region: Region) -> Source:
    from histofuse.images.slide import shared_slide

    slide = shared_slide(path)
    place = ",".join(str(number) for number in (*region[:4], *region.shape))
    return Source(xxh3_128_digest(slide.identity + place.encode()), lambda: Decoded(slide.read(region), slide.doubt))
