"""PNG: plain 8-bit RGB goes straight to libspng, and the rest to Pillow."""

import struct

import imagecodecs

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, check_size

CHANGE_THE_PICTURE = frozenset({b"iCCP", b"eXIf", b"tRNS", b"acTL"})
PLAIN_RGB = bytes([8, 2, 0, 0, 0])  # depth, colour type, compression, filter method, interlacing
_HEADER = struct.Struct(">16xII5s")
_CHUNK = struct.Struct(">I4s")


def decode_png(content: bytes) -> Image:
    if len(content) < _HEADER.size:
        raise UnreadableImageError(ENDS_EARLY)
    width, height, layout = _HEADER.unpack_from(content)
    check_size(width, height)
    if CHANGE_THE_PICTURE.isdisjoint(_chunk_names(content)) and layout == PLAIN_RGB:
        return imagecodecs.spng_decode(content)
    from histofuse.images.pillow_formats import decode_with_pillow

    return decode_with_pillow(content, "PNG", deep=layout[0] == 16)


def _chunk_names(content: bytes) -> set[bytes]:
    names: set[bytes] = set()
    position = 8
    while position <= len(content) - _CHUNK.size:
        length, name = _CHUNK.unpack_from(content, position)
        if name == b"IEND":
            return names
        names.add(name)
        position += length + 12
    raise UnreadableImageError(ENDS_EARLY)
