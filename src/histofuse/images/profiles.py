"""Colours under an ICC profile become sRGB."""

import io
import threading
from functools import lru_cache

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ImageCms

from histofuse.arrays import Image

ALL_COLOURS = 1 << 24
MODES = {1: "L", 3: "RGB", 4: "CMYK"}


def to_srgb(colour: NDArray[np.uint8], profile: bytes) -> NDArray[np.uint8]:
    """Convert grey, RGB or CMYK of shape (rows, columns, channels).

    As in a viewer, a profile that is damaged or is for other channels changes nothing.
    """
    conversion = _conversion(profile, MODES[colour.shape[2]])
    return conversion(colour) if conversion else colour


class _Conversion:
    """Little CMS at first, and a table of its answer for every colour once that is cheaper. The values are the same."""

    def __init__(self, transform: ImageCms.ImageCmsTransform, mode: str) -> None:
        self._transform = transform
        self._mode = mode
        self._pixels_done = 0
        self._table: NDArray[np.uint32] | None = None
        self._building = threading.Lock()

    def __call__(self, colour: NDArray[np.uint8]) -> Image:
        if self._table is not None:
            return _looked_up(colour, self._table)
        self._pixels_done += colour.shape[0] * colour.shape[1]
        if self._mode == "RGB" and self._pixels_done > ALL_COLOURS and self._building.acquire(blocking=False):
            self._table = self._tabulated()
        return self._computed(colour)

    def _computed(self, colour: NDArray[np.uint8]) -> Image:
        picture = PIL.Image.frombytes(self._mode, colour.shape[1::-1], colour.tobytes())
        return np.array(self._transform.apply(picture))

    def _tabulated(self) -> NDArray[np.uint32]:
        table = np.zeros((256, 256, 256, 4), np.uint8)  # by blue, green and red, as RGBA reads in little-endian order
        plane = np.empty((256, 256, 3), np.uint8)
        plane[..., 1], plane[..., 0] = np.indices((256, 256))
        for blue in range(256):
            plane[..., 2] = blue
            table[blue, ..., :3] = self._computed(plane)
        return table.view("<u4").ravel()


def _looked_up(image: Image, table: NDArray[np.uint32]) -> Image:
    import cv2

    codes = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA).view("<u4")
    codes &= ALL_COLOURS - 1
    return cv2.cvtColor(table.take(codes, mode="wrap").view(np.uint8), cv2.COLOR_RGBA2RGB)


@lru_cache(maxsize=4)  # a table takes 64 MB
def _conversion(profile: bytes, mode: str) -> _Conversion | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        conversion = _Conversion(ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB"), mode)
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        # The many profiles that describe sRGB differ from it only by rounding.
        probe = (np.indices((16, 16, 16)).T.reshape(64, 64, 3) * 17).astype(np.uint8)
        if np.abs(conversion(probe).astype(int) - probe).max() <= 1:
            return None
    return conversion
