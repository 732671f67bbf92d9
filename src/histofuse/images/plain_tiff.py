"""The commonest TIFF, one page of 8-bit RGB strips, recognised without the cost of a full parser."""

import re
import struct

import imagecodecs
import numpy as np

from histofuse.arrays import Image
from histofuse.images.limits import is_within_limits

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, DESCRIPTION = 256, 257, 258, 259, 262, 270
STRIP_OFFSETS, SAMPLES, STRIP_BYTES, SAMPLE_FORMAT = 273, 277, 279, 339
# Subfile type, fill order, orientation and planar configuration may be present with their default values.
DEFAULTS = {254: 0, 266: 1, 274: 1, 284: 1}
# Names, dates, resolutions, rows a strip and the predictor.
HARMLESS = {269, 271, 272, 278, 282, 283, 285, 296, 297, 305, 306, 315, 317}
KNOWN = {WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, STRIP_OFFSETS, SAMPLES, STRIP_BYTES, SAMPLE_FORMAT}
KNOWN |= {DESCRIPTION, *DEFAULTS, *HARMLESS}
# How ImageJ and tifffile describe a stack that has only its first page listed.
HIDDEN_STACK = re.compile(rb'\nimages=(?!1\n)|"truncated": true')
_ENTRY = struct.Struct("<HHII")


def decode_plain_tiff(content: bytes) -> Image | None:
    """The pixels, or None for any other TIFF and for a damaged one."""
    tags = plain_tags(content)
    if tags is None:
        return None
    shape = (tags[HEIGHT], tags[WIDTH], 3)
    start, size = tags[STRIP_OFFSETS], shape[0] * shape[1] * 3
    if tags.get(COMPRESSION) == 1 and tags[STRIP_BYTES] == size and 0 < start <= len(content) - size:
        return np.ndarray(shape, np.uint8, content, start).copy()
    if tags.get(COMPRESSION) not in (1, 5, 8, 32773, 32946):  # none, LZW, Deflate and PackBits
        return None
    try:
        image = imagecodecs.tiff_decode(content)
    except (imagecodecs.TiffError, IndexError, ValueError):
        return None
    return image if image.shape == shape and image.dtype == np.uint8 else None


def plain_tags(content: bytes) -> dict[int, int] | None:
    """Each tag's value, or 0 where it has several; None unless the file is plain."""
    if not content.startswith(b"II*\0"):
        return None
    start = int.from_bytes(content[4:8], "little") + 2
    end = start + _ENTRY.size * int.from_bytes(content[start - 2 : start], "little")
    if content[end : end + 4] != b"\0\0\0\0":  # where a second page would be
        return None
    tags = {}
    for tag, _, count, value in _ENTRY.iter_unpack(content[start:end]):
        if tag == BITS and content[value : value + 6] != b"\x08\0\x08\0\x08\0":
            return None
        if tag == SAMPLE_FORMAT and (value != 1 if count == 1 else content[value : value + 6] != b"\x01\0\x01\0\x01\0"):
            return None
        if tag == DESCRIPTION and HIDDEN_STACK.search(content, value, value + count):
            return None
        if tag not in KNOWN or (tag in DEFAULTS and value != DEFAULTS[tag]):
            return None
        tags[tag] = value if count == 1 else 0
    is_rgb = tags.get(PHOTOMETRIC) == 2 and tags.get(SAMPLES) == 3 and {BITS, STRIP_OFFSETS, STRIP_BYTES} <= tags.keys()
    width, height = tags.get(WIDTH, 0), tags.get(HEIGHT, 0)
    return tags if is_rgb and width and height and is_within_limits(width, height) else None
