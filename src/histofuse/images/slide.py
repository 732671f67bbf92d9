"""A whole slide: its geometry and scale, and any region of it as 8-bit sRGB. Safe to share between threads."""

import math
import os
import threading
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from xxhash import xxh3_128

from histofuse.arrays import Image, Mask
from histofuse.errors import OptionError, UnreadableImageError
from histofuse.images.limits import check_size
from histofuse.images.profiles import to_srgb
from histofuse.images.ref import Region
from histofuse.images.resizing import resize
from histofuse.images.slide_opening import open_reader
from histofuse.progress import log

# Microns a pixel. Beyond these lie the defaults of image editors: 300 dpi is 85, 72 dpi 353 and 25.4 dpi 1,000.
PLAUSIBLE_MPP = (0.02, 20.0)
MOST_ASPECT = 1.05  # of a pixel, for it to have one scale
OPEN_SLIDES = 8
BLOCK_SIDE = 2048  # the most pixels a side that are read at once
LEVEL_TOLERANCE = 1.02  # a level this little coarser than wanted is still used
IDENTITY_BLOCKS, IDENTITY_BLOCK_BYTES = 256, 1 << 16
SMALLEST_DAMAGE, MOST_DAMAGE_SEARCHES = 256, 100
DAMAGE_GREY = 200
OPAQUE = 255


class _Level(NamedTuple):
    number: int
    across: float  # full-resolution pixels to one of this level's
    down: float
    nominal: float  # the reader's own downsample


class Slide:
    """`dimensions` is (width, height) and `bounds` the scan region's (x, y, width, height), at full resolution.

    `mpp` is microns a pixel, or None if the file states none that can be believed. `doubt` says why its pixels may
    be misread.
    """

    def __init__(self, path: str, mpp: float | None = None) -> None:
        self.path = path
        self._reader = reader = open_reader(path)
        self.dimensions = reader.sizes[0]
        self._levels = [
            _Level(number, _downsample(self.dimensions[0], width), _downsample(self.dimensions[1], height), nominal)
            for number, ((width, height), nominal) in enumerate(zip(reader.sizes, reader.downsamples, strict=True))
        ]
        self.vendor, self.quickhash, self.bounds = reader.vendor, reader.quickhash, reader.bounds
        self.doubt = reader.doubt
        self.stated_mpp = next(filter(None, map(_believed, reader.scales)), None)
        self.mpp = mpp or self.stated_mpp

    @cached_property
    def identity(self) -> bytes:
        """A digest of the reader's own hash and 16 MB spread evenly over the file. For the rest, its date stands."""
        with open(self.path, "rb") as file:
            status = os.fstat(file.fileno())
            size, blocks = status.st_size, status.st_size // IDENTITY_BLOCK_BYTES + 1
            modified = int(status.st_mtime) if blocks > IDENTITY_BLOCKS else None
            digest = xxh3_128(f"{size} {modified} {self.quickhash}".encode())
            blocks = min(IDENTITY_BLOCKS, blocks)
            for start in np.linspace(0, max(0, size - IDENTITY_BLOCK_BYTES), blocks, dtype=np.int64):
                file.seek(start)
                digest.update(file.read(IDENTITY_BLOCK_BYTES))
        return digest.digest()

    def log_notes(self) -> None:
        """Warn of a doubtful reading, and of scans in the file that are not read."""
        for note in filter(None, (self.doubt, self._reader.left_out)):
            log.warning("%s: %s.", self.path, note)

    def read(self, region: Region) -> Image:
        """A region as (rows, columns, 3). What was not scanned is white."""
        check_size(*region.shape[::-1])
        if region.width < 1 or region.height < 1:
            raise UnreadableImageError("the region has no pixels")
        level = self._level_for(region)
        if max(region.width / level.across, region.height / level.down) <= BLOCK_SIDE:
            return self._read_block(region, level)
        image = np.empty((*region.shape, 3), np.uint8)
        for place, block in _blocks(region, level, BLOCK_SIDE):
            image[place] = self._read_block(block, level)
        return image

    def thumbnail(self, longest_side: int, least_side: int | None = None) -> Image:
        """The scan region, never enlarged. Damaged parts are grey.

        With `least_side` it may be as small as that, if a stored level is: the next finer one has far more to decode.
        """
        stored = (int(max(self.bounds[2:]) / level.nominal) for level in self._levels)
        return self.overview(min([longest_side, *(side for side in stored if side >= (least_side or longest_side))]))[0]

    def overview(self, longest_side: int) -> tuple[Image, Mask]:
        """The thumbnail, and where in it the slide is damaged at every level."""
        _, _, width, height = self.bounds
        scale = min(1, longest_side / max(width, height))
        whole = Region(*self.bounds, (max(1, round(height * scale)), max(1, round(width * scale))))
        image, damaged = np.full((*whole.shape, 3), DAMAGE_GREY, np.uint8), np.ones(whole.shape, np.bool_)
        searches = 0

        def fill(region: Region, level: _Level, side: int, into: Image, flags: Mask) -> None:
            nonlocal searches
            for place, block in _blocks(region, level, side):
                try:
                    into[place], flags[place] = self._read_block(block, level), False
                except UnreadableImageError:
                    searches += 1
                    if side > SMALLEST_DAMAGE and searches <= MOST_DAMAGE_SEARCHES:
                        fill(block, level, side // 2, into[place], flags[place])
                    elif level.number:
                        fill(block, self._levels[level.number - 1], BLOCK_SIDE, into[place], flags[place])

        level = self._level_for(whole)
        fill(whole, level, min(BLOCK_SIDE, self._reader.rows_held(level.number)), image, damaged)
        return image, damaged

    def _level_for(self, region: Region) -> _Level:
        wanted = min(region.width / region.shape[1], region.height / region.shape[0]) * LEVEL_TOLERANCE
        return next((level for level in reversed(self._levels) if level.nominal <= wanted), self._levels[0])

    def _read_block(self, region: Region, level: _Level) -> Image:
        shape = max(1, round(region.height / level.down)), max(1, round(region.width / level.across))
        if max(shape) > 2 * BLOCK_SIDE:  # one pixel of a tiny thumbnail can cover more than memory holds
            finer = max(1, shape[0] // 64), max(1, shape[1] // 64)
            return resize(self.read(region._replace(shape=finer)), region.shape)
        # Starting on a whole pixel of the level spares an interpolation, which blurs and is slow.
        pixels = self._reader.read(level.number, round(region.x / level.across), round(region.y / level.down), shape)
        if pixels.shape[2] == 3:
            return self._in_srgb(resize(pixels, region.shape))
        return self._on_white(pixels, region.shape)

    def _on_white(self, rgba: Image, shape: tuple[int, int]) -> Image:
        alpha = rgba[..., 3]
        if has_gaps := alpha.min() < OPAQUE:
            # Colours are averaged multiplied by alpha. Rounding up exactly undoes OpenSlide's division by it.
            edge = (alpha > 0) & (alpha < OPAQUE)
            rgba[edge, :3] = (rgba[edge, :3] * rgba[edge, 3:].astype(np.uint16) + 254) // 255
        image = self._in_srgb(cv2.cvtColor(resize(rgba, shape), cv2.COLOR_RGBA2RGB))
        if has_gaps:  # white behind them is then a sum
            image = cv2.add(image, cv2.cvtColor(resize(OPAQUE - alpha, shape), cv2.COLOR_GRAY2RGB))
        return image

    def _in_srgb(self, image: Image) -> Image:
        return to_srgb(image, self._reader.profile) if self._reader.profile else image


def open_slide(path: str | os.PathLike[str], mpp: float | None = None) -> Slide:
    """`mpp` takes the place of the scale in the file."""
    if mpp is not None:
        check_mpp(mpp, "the slide")
    return Slide(os.fspath(path), mpp)


def check_mpp(mpp: float, whose: str) -> None:
    least, most = PLAUSIBLE_MPP
    if not least <= mpp <= most:
        raise OptionError(
            f"{mpp:g} microns a pixel cannot be the scale of {whose}. Give a value from {least:g} to {most:g}: "
            "a 40× scan is about 0.25, and a 20× scan about 0.5."
        )


_opening = threading.Lock()


def shared_slide(path: str) -> Slide:
    """One of the few slides that this process keeps open. A file that has changed is opened again."""
    status = os.stat(path)
    with _opening:
        return _kept_slide(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=OPEN_SLIDES)
def _kept_slide(path: str, size: int, modified: int) -> Slide:
    return Slide(path)


def _believed(scale: tuple[float, float]) -> float | None:
    finer, coarser = sorted(scale)
    if PLAUSIBLE_MPP[0] <= finer and coarser <= min(PLAUSIBLE_MPP[1], finer * MOST_ASPECT):
        return (finer + coarser) / 2
    return None


def _downsample(full: int, reduced: int) -> float:
    """A level made by a whole factor has only lost or gained a last pixel."""
    whole = max(1, round(full / reduced))
    return whole if abs(full / whole - reduced) < 1 else full / reduced


def _blocks(region: Region, level: _Level, side: int) -> list[tuple[tuple[slice, slice], Region]]:
    """Parts of a region of about `side` pixels of the level at most, each with its place in the whole."""

    def spans(start: int, length: int, pixels: int, downsample: float) -> list[tuple[slice, int, int]]:
        count = min(pixels, math.ceil(length / downsample / side))
        cuts = [pixels * part // count for part in range(count + 1)]
        edges = [(cut, start + round(cut * length / pixels)) for cut in cuts]
        return [(slice(first, last), begin, end - begin) for (first, begin), (last, end) in pairwise(edges)]

    return [
        ((rows, columns), Region(x, y, width, height, (rows.stop - rows.start, columns.stop - columns.start)))
        for rows, y, height in spans(region.y, region.height, region.shape[0], level.down)
        for columns, x, width in spans(region.x, region.width, region.shape[1], level.across)
    ]
