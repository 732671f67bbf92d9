"""Names of files, tiles and HDF5 rows, and images in memory, become references to pixels."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import numpy as np

from histofuse.cohort.cells import scales_of
from histofuse.cohort.feature_files import kind_of
from histofuse.cohort.locating import Location
from histofuse.cohort.names import row_name, tile_name
from histofuse.cohort.options import USUAL_TILE, DataOptions, common_scale
from histofuse.cohort.places import coordinates
from histofuse.cohort.tables import IN_MEMORY, Table
from histofuse.errors import DataError, OptionError, UnreadableImageError
from histofuse.images.discovery import is_slide, might_be_slide
from histofuse.images.ref import ImageRef, Pixels, Region

BOX_COLUMNS = ("x", "y", "width", "height")

_CHANNELS = ((), (1,), (2,), (3,), (4,))
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


class Trained(Protocol):
    """The size and scales of a model's training images, as on its card."""

    @property
    def image_shape(self) -> tuple[int, int] | None: ...

    @property
    def mpp(self) -> Sequence[float]: ...


class TileCutter:
    """Gives a tile that is known by its corner the region that it had when its slide was cut."""

    def __init__(self, options: DataOptions, trained: Trained | None = None) -> None:
        self._shape = (trained and trained.image_shape) or ((options.tile, options.tile) if options.tile else None)
        self._mpp = common_scale(trained.mpp if trained else ()) or options.mpp
        self._grid = cache(_grid_of)

    def image(self, at: Location, size: tuple[int, int] | None = None, slide_mpp: float | None = None) -> ImageRef:
        """Refer to a location's pixels. `size` is a tile's (width, height) on the slide, where a table gives it."""
        if at.corner is None:
            return ImageRef(at.file, at.row)
        if size and (self._shape or not self._mpp):
            return ImageRef(at.file, region=Region(*at.corner, *size, self._shape or size[::-1]))
        if not self._mpp:
            raise OptionError(
                f"{os.path.basename(at.file)}@{at.corner[0]},{at.corner[1]} is a tile of unknown size. Give its "
                "microns a pixel with --mpp and its side with --tile, or give a table with its width and height."
            )
        bounds, scale = self._grid(at.file, slide_mpp)
        shape = self._shape or (USUAL_TILE, USUAL_TILE)
        if size:
            shape = round(size[1] * scale / self._mpp), round(size[0] * scale / self._mpp)
        else:
            width, height = (
                _tile_length(start - first, length, pixels, self._mpp / scale)
                for start, first, length, pixels in zip(at.corner, bounds[:2], bounds[2:], shape[::-1], strict=True)
            )
            size = width, height
        return ImageRef(at.file, region=Region(*at.corner, *size, shape))


def images_in(table: Table, options: DataOptions, trained: Trained | None = None) -> tuple[list[str], list[ImageRef]]:
    """Give the name and the image of each row of a table."""
    names, locations = list(table.filled("path")), table.locations("path")
    boxes = _boxes(table)
    if boxes and _lists_tiles_by_box(locations):
        locations = [at._replace(corner=box[:2]) for at, box in zip(locations, boxes, strict=True)]
        names = [tile_name(name, Region(*box, (0, 0))) for name, box in zip(names, boxes, strict=True)]
    has_tiles = any(at.corner for at in locations)
    scales = scales_of(table) if has_tiles else []
    cutter, images = TileCutter(options, trained), []
    for row, (number, at) in enumerate(zip(table.rows, locations, strict=True)):
        if number in table.arrays:
            images.append(image_in_memory(table.arrays[number], number))
        elif at.corner:
            images.append(cutter.image(at, boxes[row][2:] if boxes else None, scales[row]))
        else:
            images.append(ImageRef(at.file, at.row))
    return names, images


def image_in_memory(given: Any, number: int) -> ImageRef:
    """Refer to an array or a Pillow image. The latter is saved as a file would be, with its palette and profile."""
    if hasattr(given, "getexif"):
        kind, file = "PNG" if given.mode in _PNG_MODES else "TIFF", io.BytesIO()
        try:
            given.save(file, kind, compress_level=0, **({"exif": given.getexif()} if kind == "PNG" else {}))
        except (OSError, ValueError) as error:
            raise DataError(f"{row_name(IN_MEMORY, number)} cannot be read: {error}. Give an RGB image.") from error
        return ImageRef(IN_MEMORY, number, pixels=Pixels(file.getvalue()))
    samples = np.asarray(given)
    if samples.dtype.kind not in "buif" or not samples.size or samples.ndim < 2 or samples.shape[2:] not in _CHANNELS:
        raise DataError(
            f"{row_name(IN_MEMORY, number)} is {samples.dtype} of shape {samples.shape}. "
            "Give an image as numbers of shape (rows, columns, 3), with its channels last."
        )
    return ImageRef(IN_MEMORY, number, pixels=Pixels(samples))


def is_feature_row(image: ImageRef) -> bool:
    """Tell a row of a file of features from a row of a file of images."""
    with suppress(UnreadableImageError):
        return image.row is not None and not image.pixels and bool(kind_of(image.path))
    return False


def _boxes(table: Table) -> list[tuple[int, int, int, int]]:
    """Each row's x, y, width and height, if the table has them all. Columns of these names may hold anything."""
    try:
        columns = [list(map(round, own)) for own in coordinates([table.columns[name] for name in BOX_COLUMNS]).tolist()]
    except (KeyError, ValueError, OverflowError):
        return []
    return list(zip(*columns, strict=True)) if min(columns[2] + columns[3]) > 0 else []


def _lists_tiles_by_box(locations: Sequence[Location]) -> bool:
    """Tell a slide's tiles.csv, whose paths name the slide, from patches that say where they were cut."""
    first = locations[0].file
    if any(at.corner or at.row is not None for at in locations) or not os.path.isfile(first):
        return False
    return is_slide(first) or (sum(at.file == first for at in locations) > 1 and might_be_slide(first))


def _grid_of(file: str, slide_mpp: float | None) -> tuple[tuple[int, int, int, int], float]:
    """Give a slide's scan region, and its microns a pixel."""
    from histofuse.images.slide import open_slide
    from histofuse.images.tiling import require_scale

    slide = open_slide(file, slide_mpp)
    return slide.bounds, require_scale(slide, "in a table's mpp column")


def _tile_length(offset: int, length: int, pixels: int, scale: float) -> int:
    """A grid rounds each of its edges, so a tile's side depends on where it starts."""
    from histofuse.images.tiling import tile_step

    step = tile_step(pixels, scale)
    if offset == round(length - step):  # the last tile ends with the slide
        return length - offset
    index = round(offset / step)
    return round((index + 1) * step) - offset if round(index * step) == offset else round(step)
