"""PNG: plain 8-bit RGB goes straight to libspng, and the rest to Pillow."""

import struct

import imagecodecs

from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, check_size
from histofuse.images.samples import Decoded

CHANGE_THE_PICTURE = frozenset({b"iCCP", b"eXIf", b"tRNS", b"acTL"})
PLAIN_RGB = bytes([8, 2, 0, 0, 0])  # depth, colour type, compression, filter method, interlacing
_HEADER = struct.Struct(">16xII5s")
_CHUNK = struct.Struct(">I4s")


def decode_png(content: bytes) -> Decoded:
    if len(content) < _HEADER.size:
        raise UnreadableImageError(ENDS_EARLY)
    width, height, layout = _HEADER.unpack_from(content)
    check_size(width, height)
    chunks = _chunk_starts(content)
    if CHANGE_THE_PICTURE.isdisjoint(chunks) and layout == PLAIN_RGB:
        return Decoded(imagecodecs.spng_decode(content))
    from histofuse.images.pillow_formats import decode_with_pillow

    is_deep = layout[0] == 16
    bits = content[chunks[b"sBIT"]] if is_deep and b"sBIT" in chunks else None
    return decode_with_pillow(content, "PNG", deep=is_deep, bits=bits)


def _chunk_starts(content: bytes) -> dict[bytes, int]:
    """Where the data of each kind of chunk starts."""
    starts: dict[bytes, int] = {}
    position = 8
    while position <= len(content) - _CHUNK.size:
        length, name = _CHUNK.unpack_from(content, position)
        if name == b"IEND":
            return starts
        starts[name] = position + _CHUNK.size
        position += length + 12
    raise UnreadableImageError(ENDS_EARLY)
