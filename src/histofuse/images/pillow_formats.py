"""The formats and colour modes that Pillow decodes."""

import io
from typing import BinaryIO

import imagecodecs
import numpy as np
import PIL.Image

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, TOO_LARGE, check_size
from histofuse.images.samples import Decoded, as_displayed

ORIENTATION_TAG = 274
END_OF_JPEG = b"\xff\xd9"
AS_THEY_ARE = {"L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F"}


def open_picture(file: BinaryIO, kind: str) -> PIL.Image.Image:
    """Read the header, and refuse what is not one picture of an ordinary size. `kind` is Pillow's name for it."""
    try:
        picture = PIL.Image.open(file, formats=[kind])
    except PIL.Image.DecompressionBombError as error:
        raise UnreadableImageError(f"the image is too large, and {TOO_LARGE}") from error
    except PIL.UnidentifiedImageError as error:
        raise UnreadableImageError(f"the {kind} header is damaged, or of a kind that cannot be read") from error
    check_size(*picture.size)
    # A TIFF's pages are checked by its own reader, and a camera JPEG's further frames are previews.
    if kind not in ("TIFF", "JPEG") and getattr(picture, "is_animated", False):
        raise UnreadableImageError("the file holds several frames: save each as its own image")
    return picture


def decode_with_pillow(content: bytes, kind: str, *, deep: bool = False, bits: int | None = None) -> Decoded:
    """`deep` says that a sample may have more than 8 bits, and `bits` how many the file states."""
    if kind == "PNG":  # decoding does not compare the checksums
        open_picture(io.BytesIO(content), kind).verify()
    picture = open_picture(file := io.BytesIO(content), kind)
    # An interrupted copy can leave zeros in place of the rest, and those decode as a pattern.
    if kind == "JPEG" and content.endswith(bytes(16)) and content.find(END_OF_JPEG, file.tell()) < 0:
        raise UnreadableImageError(ENDS_EARLY)
    picture.load()
    profile = picture.info.get("icc_profile")
    if deep and picture.mode in AS_THEY_ARE:  # Pillow keeps only the high byte of a colour
        samples = imagecodecs.png_decode(content) if kind == "PNG" else imagecodecs.jpeg2k_decode(content)
    elif picture.mode == "CMYK":
        samples, profile = _printed(picture, profile), None
    elif picture.mode in AS_THEY_ARE and "transparency" not in picture.info:
        samples = np.array(picture)
    else:
        samples = np.array(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
    return as_displayed(samples, bits=bits, profile=profile, orientation=picture.getexif().get(ORIENTATION_TAG, 1))


def _printed(picture: PIL.Image.Image, profile: bytes | None) -> Image:
    from histofuse.images.profiles import to_srgb

    if profile and (converted := to_srgb(np.asarray(picture), profile)).shape[2] == 3:
        return converted
    return np.array(picture.convert("RGB"))
