"""Slides that are decoded a segment at a time: a tile, a strip, or the whole of an ordinary picture."""

import threading
from abc import abstractmethod
from collections import OrderedDict
from itertools import product
from pathlib import Path

import numpy as np

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.formats import decode_file
from histofuse.images.slide_reader import TILE_CACHE_BYTES, SlideReader

_DECODING_LOCKS = 61  # a prime, so that neighbouring segments seldom share one


class _SegmentCache:
    """The segments that were used last, up to a number of bytes. The newest is kept whatever its size."""

    def __init__(self) -> None:
        self._segments: OrderedDict[object, Image] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: object) -> Image | None:
        with self._lock:
            if key in self._segments:
                self._segments.move_to_end(key)
            return self._segments.get(key)

    def put(self, key: object, segment: Image) -> None:
        with self._lock:
            self._segments[key] = segment
            self._bytes += segment.nbytes
            while self._bytes > TILE_CACHE_BYTES and len(self._segments) > 1:
                self._bytes -= self._segments.popitem(last=False)[1].nbytes


_cache = _SegmentCache()


class SegmentReader(SlideReader):
    """`segment_shapes` has the (rows, columns) of each level's segments."""

    def __init__(self, sizes: list[tuple[int, int]], segment_shapes: list[tuple[int, int]]) -> None:
        self.sizes, self.segment_shapes = sizes, segment_shapes
        self.downsamples = [(sizes[0][0] / width + sizes[0][1] / height) / 2 for width, height in sizes]
        self.bounds = (0, 0, *sizes[0])
        self.vendor = self.quickhash = type(self).__name__
        self._key = object()
        self._decoding = [threading.Lock() for _ in range(_DECODING_LOCKS)]

    @abstractmethod
    def decode(self, level: int, index: int) -> Image | None:
        """A segment's 8-bit RGB pixels, or None if it was not scanned. Segments count row by row."""

    def read(self, level: int, column: int, row: int, shape: tuple[int, int]) -> Image:
        (width, height), (rows, columns) = self.sizes[level], self.segment_shapes[level]
        image = np.full((*shape, 3), 255, np.uint8)
        for (down, from_rows, to_rows), (across, from_columns, to_columns) in product(
            _overlaps(row, shape[0], rows, height), _overlaps(column, shape[1], columns, width)
        ):
            if (segment := self._segment(level, down * -(-width // columns) + across)) is not None:
                image[to_rows, to_columns] = segment[from_rows, from_columns]
        return image

    def rows_held(self, level: int) -> int:
        width = self.sizes[level][0]
        is_striped = self.segment_shapes[level][1] == width
        return max(64, TILE_CACHE_BYTES // (2 * 3 * width)) if is_striped else super().rows_held(level)

    def _segment(self, level: int, index: int) -> Image | None:
        key = self._key, level, index
        with self._decoding[index % _DECODING_LOCKS]:  # threads that want the same segment decode it once
            if (segment := _cache.get(key)) is None and (segment := self.decode(level, index)) is not None:
                _cache.put(key, segment)
        return segment


class PictureReader(SegmentReader):
    """A scan that was saved as an ordinary picture, such as a JPEG. It is decoded whole."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        image, self.doubt = decode_file(self._path.read_bytes())
        if not np.ptp(image[::8, ::8], axis=2).any():
            raise UnreadableImageError("it is grey, and tissue is found by its colour")
        super().__init__([(image.shape[1], image.shape[0])], [(image.shape[0], image.shape[1])])
        self.scales = []
        _cache.put((self._key, 0, 0), image)

    def decode(self, level: int, index: int) -> Image:
        return decode_file(self._path.read_bytes()).image


def _overlaps(start: int, length: int, step: int, limit: int) -> list[tuple[int, slice, slice]]:
    """Along one axis, each segment that a span meets, with the shared part's place in the segment and in the span."""
    first, last = max(0, start), min(limit, start + length)
    cuts = [(n, max(first, n * step), min(last, (n + 1) * step)) for n in range(first // step, -(-last // step))]
    return [(n, slice(a - n * step, b - n * step), slice(a - start, b - start)) for n, a, b in cuts if a < b]
