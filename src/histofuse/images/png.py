"""PNG: plain 8-bit RGB goes straight to the fastest decoder."""

import struct
import sys
from collections.abc import Callable
from functools import cache

import imagecodecs

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, check_size

CHANGE_THE_PICTURE = frozenset({b"iCCP", b"eXIf", b"tRNS", b"acTL"})
PLAIN_RGB = bytes([8, 2, 0, 0, 0])  # depth, colour type, compression, filter method, interlacing
# Loading the compiled decoder costs about what it saves on this many pixels, and less once Numba is loaded.
WORTH_LOADING_NUMBA, WORTH_LOADING_KERNEL = 40_000_000, 1_000_000
_HEADER = struct.Struct(">16xII5s")
_CHUNK = struct.Struct(">I4s")


class _PlainDecoder:
    """libspng for a short job, and the compiled decoder once there is work enough. The pixels are the same."""

    def __init__(self) -> None:
        self._pixels_done = 0

    def __call__(self, content: bytes, parts: list[memoryview], width: int, height: int) -> Image:
        self._pixels_done += width * height
        if self._pixels_done > (WORTH_LOADING_KERNEL if "numba" in sys.modules else WORTH_LOADING_NUMBA):
            image = _compiled()(b"".join(parts), width, height)
            return imagecodecs.spng_decode(content) if image is None else image
        # Each forgives faults that the other does not, and a file's fate must not depend on its turn.
        try:
            return imagecodecs.spng_decode(content)
        except imagecodecs.SpngError:
            if (image := _compiled()(b"".join(parts), width, height)) is None:
                raise
            return image


_decode_plain = _PlainDecoder()


def decode_png(content: bytes) -> Image:
    if len(content) < _HEADER.size:
        raise UnreadableImageError(ENDS_EARLY)
    width, height, layout = _HEADER.unpack_from(content)
    check_size(width, height)
    parts, other_chunks = _chunks(content)
    if layout == PLAIN_RGB and CHANGE_THE_PICTURE.isdisjoint(other_chunks):
        return _decode_plain(content, parts, width, height)
    from histofuse.images.pillow_formats import decode_with_pillow

    return decode_with_pillow(content, "PNG", deep=layout[0] == 16)


def _chunks(content: bytes) -> tuple[list[memoryview], set[bytes]]:
    """The parts of the compressed pixels, and the names of the other chunks."""
    parts: list[memoryview] = []
    names: set[bytes] = set()
    view, position, last = memoryview(content), 8, len(content) - _CHUNK.size
    while position <= last:
        length, name = _CHUNK.unpack_from(content, position)
        if name == b"IEND":
            return parts, names
        if name != b"IDAT":
            names.add(name)
        elif length:
            parts.append(view[position + 8 : position + 8 + length])
        position += length + 12
    raise UnreadableImageError(ENDS_EARLY)


@cache
def _compiled() -> Callable[[bytes, int, int], Image | None]:
    try:
        from histofuse.images.png_rows import decode_rows
    except Exception:  # Numba's cache is read-only, full or damaged, which is no fault of the image
        return lambda stream, width, height: None
    return decode_rows
