"""A file's format is told by its first bytes, never by its name."""

import os
import re
from contextlib import suppress
from typing import BinaryIO

from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, WHOLE_SLIDE
from histofuse.images.png import decode_png
from histofuse.images.samples import Decoded

HEAD_BYTES = 132
_SIGNATURES = re.compile(
    rb"(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<JPEG>\xff\xd8\xff)|(?P<BMP>BM.{13}\0{3})"
    rb"|(?P<WEBP>RIFF.{4}WEBP)|(?P<GIF>GIF8[79]a)|(?P<JPEG2000>\0\0\0\x0cjP  |\xff\x4f\xff\x51)|(?P<DICOM>.{128}DICM)",
    re.DOTALL,
)


def format_of(head: bytes) -> str:
    """Pillow's name for the format of a file that starts with these bytes."""
    match = _SIGNATURES.match(head)
    if match is None or match.lastgroup is None:
        raise UnreadableImageError(
            "not a PNG, TIFF, JPEG, JPEG 2000, BMP, WebP or GIF image" if head else "the file is empty"
        )
    if match.lastgroup == "DICOM":
        raise UnreadableImageError(WHOLE_SLIDE)
    return match.lastgroup


def format_of_file(path: str) -> str | None:
    """The format, or DICOM, that a file starts like. None for any other file, and for one that cannot be opened."""
    if not os.path.isfile(path):  # a pipe would never answer
        return None
    with suppress(OSError), open(path, "rb") as file:
        if match := _SIGNATURES.match(file.read(HEAD_BYTES)):
            return match.lastgroup
    return None


def check_header(file: BinaryIO) -> None:
    """Refuse a slide, or an image past the limits, without reading its pixels."""
    kind = format_of(file.read(HEAD_BYTES))
    file.seek(0)
    try:
        if kind == "TIFF":
            from histofuse.images.tiff import open_tiff

            open_tiff(file)
        else:
            from histofuse.images.pillow_formats import open_picture

            open_picture(file, kind)
    except Exception as error:
        raise _unreadable(error, kind) from None


def decode_file(content: bytes) -> Decoded:
    """The picture in a file, as a viewer shows it."""
    kind = format_of(content)
    try:
        return _decode(content, kind)
    except Exception as error:
        raise _unreadable(error, kind) from None


def _unreadable(error: Exception, kind: str) -> UnreadableImageError:
    """Decoders raise nearly every kind of exception for a damaged file."""
    if isinstance(error, UnreadableImageError):
        return error
    if isinstance(error, MemoryError):
        return UnreadableImageError("there is not enough memory to decode it")
    ends_early = "truncated" in str(error).lower()
    return UnreadableImageError(ENDS_EARLY if ends_early else f"the {kind} data is damaged ({error})")


def _decode(content: bytes, kind: str) -> Decoded:
    if kind == "PNG":
        return decode_png(content)
    if kind == "TIFF":
        from histofuse.images.tiff import decode_tiff

        return decode_tiff(content)
    from histofuse.images.pillow_formats import decode_with_pillow

    if kind == "JPEG2000":
        return decode_with_pillow(content, kind, deep=True, bits=_jpeg2000_bits(content))
    return decode_with_pillow(content, kind)


def _jpeg2000_bits(content: bytes) -> int | None:
    """The precision of the first component, from the SIZ segment, unless it just fills its data type."""
    bits = content[content.index(b"\xff\x4f\xff\x51") + 42] % 128 + 1
    return bits if bits % 8 else None
