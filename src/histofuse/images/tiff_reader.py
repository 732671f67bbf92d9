"""Slides in any TIFF, through tifffile: OME-TIFF, deep samples, separate colours, any codec, tiles or strips."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, TiffPage

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.depth import Depth, depth_of
from histofuse.images.limits import LARGEST_FIELD, MAX_PIXELS
from histofuse.images.samples import as_displayed, colours_of
from histofuse.images.segment_reader import SegmentReader
from histofuse.images.slide_reader import CONVERT
from histofuse.images.tiff import check_codec, decodes_to_colours
from histofuse.images.tiff_layout import Layout, is_reduction, refuse_dark_field, size_of

RAW_ROWS = 64  # read at once from uncompressed strips, of which there may be only one
SEGMENTS_SAMPLED, PIXELS_SAMPLED = 24, 20_000  # to settle the depth: so many segments, and so many pixels of each


def levels_of(layout: Layout) -> list[list[TiffPage]]:
    """The pages of each level, finest first: from the SubIFDs, or else from the pages that follow."""
    page = layout.planes[0]
    reduced = [own for plane in layout.planes for own in plane.pages or ()] or [
        own
        for own in layout.other_pages
        if (own.is_reduced or own.is_tiled)
        and (own.is_reduced or size_of(own) in (layout.scan_sizes or [size_of(own)]))
    ]
    by_size = defaultdict(list)
    for own in reduced:
        if is_reduction(own, page) and (own.dtype, own.samplesperpixel) == (page.dtype, page.samplesperpixel):
            by_size[size_of(own)].append(own)
    whole = [pages for _, pages in sorted(by_size.items(), reverse=True) if len(pages) == len(layout.planes)]
    return [layout.planes, *whole]


def scans_left_out(layout: Layout, levels: list[list[TiffPage]]) -> str:
    """Say so if an OME-TIFF holds further scans, as of a slide with several regions."""
    read = {size_of(pages[0]) for pages in levels}
    others = [size for size in layout.scan_sizes or () if size not in read and max(size) > LARGEST_FIELD]
    return f"only the largest of its {len(others) + 1} scans is read. Export each to a file" if others else ""


class TiffReader(SegmentReader):
    """The file is opened for each segment, so threads and processes share no position in it."""

    def __init__(self, path: str, layout: Layout, levels: list[list[TiffPage]]) -> None:
        super().__init__([size_of(pages[0]) for pages in levels], [_segment_shape(pages[0]) for pages in levels])
        self._path, self._layout, self._levels = path, layout, levels
        page = layout.planes[0]
        for pages, shape in zip(levels, self.segment_shapes, strict=True):
            check_codec(pages[0])
            if math.prod(shape) > MAX_PIXELS:
                raise UnreadableImageError(f"it is compressed in pieces too large to hold: {CONVERT}")
        self._decoders = [[own.decode for own in pages] for pages in levels]  # made while the file is open
        self.profile = page.iccprofile
        self._has_alpha = bool({EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples[:1]))
        self._depth = Depth(8)
        if page.dtype != np.uint8 or layout.bits or layout.order:
            sample = self._sample()
            self._depth = depth_of(sample, layout.bits, has_glass=True)
            if layout.order:
                refuse_dark_field(sample)
        self.doubt = self._depth.doubt

    def decode(self, level: int, index: int) -> Image | None:
        if (samples := self._samples(level, index)) is None:
            return None
        page = self._levels[level][0]
        premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
        samples = samples[..., : 3 + self._has_alpha]
        image = as_displayed(samples, depth=self._depth, premultiplied=premultiplied).image
        return image if decodes_to_colours(page) else cv2.cvtColor(image[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)

    def _sample(self) -> NDArray[Any]:
        """Pixels from all over the coarsest level. One depth holds for a slide, or its dark tiles would differ."""
        level, parts = len(self._levels) - 1, []
        page, count = self._levels[level][0], self._segment_count(level)
        stored = np.arange(count) if _is_raw(page) else np.flatnonzero(page.databytecounts[:count])
        spread = stored[np.linspace(0, len(stored) - 1, min(len(stored), SEGMENTS_SAMPLED), dtype=int)].tolist()
        fullest = int(np.argmax(page.databytecounts[:count]))  # most of a slide may be black, where it was not scanned
        for index in {*spread, fullest}:
            with suppress(UnreadableImageError):
                if (samples := self._samples(level, index)) is not None:
                    pixels = colours_of(samples).reshape(-1, 3)
                    parts.append(pixels[:: 1 + len(pixels) // PIXELS_SAMPLED].copy())
        if not parts:
            raise UnreadableImageError("no part of it can be decoded")
        return np.concatenate(parts)

    def _segment_count(self, level: int) -> int:
        (width, height), (rows, columns) = self.sizes[level], self.segment_shapes[level]
        return math.ceil(height / rows) * math.ceil(width / columns)

    def _samples(self, level: int, index: int) -> NDArray[Any] | None:
        parts = []
        try:
            with open(self._path, "rb") as file:
                for page, decode in zip(self._levels[level], self._decoders[level], strict=True):
                    for plane in range(page.shaped[0]):
                        if _is_raw(page):
                            parts.append(_raw_rows(file, page, plane, index * RAW_ROWS))
                            continue
                        place = plane * self._segment_count(level) + index
                        if not page.databytecounts[place]:
                            return None
                        file.seek(page.dataoffsets[place])
                        coded = file.read(page.databytecounts[place])
                        parts.append(decode(coded, place, jpegtables=page.jpegtables)[0][0])
            return self._layout.joined(parts)
        except Exception as error:  # decoders raise nearly every kind of exception
            raise UnreadableImageError(f"this part of the slide is damaged ({error})") from error


def _is_raw(page: TiffPage) -> bool:
    """Whether a page's rows lie in the file one after another, as they are."""
    return not page.is_tiled and page.is_final


def _segment_shape(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return RAW_ROWS if _is_raw(page) else page.rowsperstrip, page.imagewidth


def _raw_rows(file: Any, page: TiffPage, plane: int, first: int) -> NDArray[Any]:
    _, _, height, width, channels = page.shaped
    rows = np.empty((min(RAW_ROWS, height - first), width, channels), page.dtype.newbyteorder(page.parent.byteorder))
    file.seek(page.dataoffsets[0] + (plane * height + first) * rows[0].nbytes)
    if file.readinto(rows.view(np.uint8).data) != rows.nbytes:
        raise EOFError("the file ends early")
    return rows.astype(page.dtype, copy=False)
