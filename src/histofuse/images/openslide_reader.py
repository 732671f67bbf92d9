"""Slides in the scanners' own formats, through OpenSlide."""

import re
from functools import cache
from typing import Any

import numpy as np
from openslide import OpenSlideError, lowlevel

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.slide_reader import CONVERT, TILE_CACHE_BYTES, SlideReader

_UNSUPPORTED = re.compile("not supported|unsupported|not configured", re.IGNORECASE)


class OpenSlideReader(SlideReader):
    def __init__(self, path: str) -> None:
        self._path = path
        try:
            self._handle = handle = _open_handle(path)
        except OpenSlideError as error:
            # Its errors do not tell a broken file from a sound one of a kind that it does not know.
            advice = f"To read it, {CONVERT}" if _UNSUPPORTED.search(str(error)) else f"If it is whole, {CONVERT}"
            raise UnreadableImageError(f"OpenSlide says '{error}'. {advice}") from error
        levels = range(lowlevel.get_level_count(handle))
        self.sizes = [lowlevel.get_level_dimensions(handle, level) for level in levels]
        self.downsamples = [lowlevel.get_level_downsample(handle, level) for level in levels]
        self.profile = lowlevel.read_icc_profile(handle)
        self.vendor, self.quickhash = self._property("vendor"), self._property("quickhash-1")
        x, y = (int(self._property(f"bounds-{name}") or 0) for name in ("x", "y"))
        width = int(self._property("bounds-width") or self.sizes[0][0] - x)
        height = int(self._property("bounds-height") or self.sizes[0][1] - y)
        self.bounds = (x, y, width, height)
        self.scales = [(float(self._property("mpp-x") or 0), float(self._property("mpp-y") or 0))]

    def read(self, level: int, column: int, row: int, shape: tuple[int, int]) -> Image:
        downsample = self.downsamples[level]
        request = round(column * downsample), round(row * downsample), level, shape[1], shape[0]
        try:
            return np.array(lowlevel.read_region(self._handle, *request))
        except OpenSlideError:
            # One error spoils a handle for good and for every thread, so the fault may be another tile's.
            try:
                self._handle = _open_handle(self._path)
                return np.array(lowlevel.read_region(_open_handle(self._path), *request))
            except OpenSlideError as error:
                fault = f"cannot be decoded: {CONVERT}" if _UNSUPPORTED.search(str(error)) else "is damaged"
                raise UnreadableImageError(f"this part of the slide {fault} ({error})") from error

    def _property(self, name: str) -> str | None:
        return lowlevel.get_property_value(self._handle, f"openslide.{name}")


@cache
def _tile_cache() -> Any:
    return lowlevel.cache_create(TILE_CACHE_BYTES)


def _open_handle(path: str) -> Any:
    """An OpenSlide handle, which closes when the last thread lets go of it."""
    handle = lowlevel.open(path)
    lowlevel.set_cache(handle, _tile_cache())
    return handle
