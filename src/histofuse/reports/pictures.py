"""Images inside a page."""

import base64

import imagecodecs
import numpy as np

from histofuse.arrays import Image, Matrix
from histofuse.errors import UnreadableImageError
from histofuse.images.reading import read_image
from histofuse.images.ref import ImageRef
from histofuse.images.resizing import resize


def data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def jpeg(image: Image, longest_side: int) -> str:
    scale = min(1, longest_side / max(image.shape[:2]))
    rows, columns = (max(1, round(side * scale)) for side in image.shape[:2])
    return data_address("image/jpeg", bytes(imagecodecs.jpeg8_encode(resize(image, (rows, columns)), level=85)))


def thumbnail(ref: ImageRef, longest_side: int = 320) -> str:
    """Empty if the file has gone since it was measured: that should not cost the user a report."""
    try:
        return jpeg(read_image(ref), longest_side)
    except UnreadableImageError:
        return ""


def overlay(values: Matrix, alpha: Matrix) -> str:
    """A PNG that runs from blue at -1, through white, to red at 1. NaN is grey."""
    stops = np.array([[33, 102, 172], [103, 169, 207], [247, 247, 247], [239, 138, 98], [178, 24, 43]])
    colours = [
        np.nan_to_num(np.interp(values, np.linspace(-1, 1, len(stops)), channel), nan=110) for channel in stops.T
    ]
    rgba = np.stack([*colours, 255 * alpha], axis=2).round().astype(np.uint8)
    return data_address("image/png", bytes(imagecodecs.png_encode(rgba)))
