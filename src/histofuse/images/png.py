"""PNG: plain 8-bit RGB goes straight to the fastest decoder."""

import struct

import imagecodecs

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, check_size

CHANGE_THE_PICTURE = frozenset({b"iCCP", b"eXIf", b"tRNS", b"acTL"})
RGB = 2
_HEADER = struct.Struct(">16xIIBB")
_CHUNK = struct.Struct(">I4s")


def decode_png(content: bytes) -> Image:
    if len(content) < _HEADER.size:
        raise UnreadableImageError(ENDS_EARLY)
    width, height, bits, colour_type = _HEADER.unpack_from(content)
    check_size(width, height)
    if CHANGE_THE_PICTURE.isdisjoint(_chunk_names(content)) and bits == 8 and colour_type == RGB:
        return imagecodecs.spng_decode(content)
    from histofuse.images.pillow_formats import decode_with_pillow

    return decode_with_pillow(content, "PNG", deep=bits == 16)


def _chunk_names(content: bytes) -> set[bytes]:
    names, position, last = set(), 8, len(content) - _CHUNK.size
    while position <= last:
        length, name = _CHUNK.unpack_from(content, position)
        if name == b"IEND":
            return names
        names.add(name)
        position += length + 12
    raise UnreadableImageError(ENDS_EARLY)
