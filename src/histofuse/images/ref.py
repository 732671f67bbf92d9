"""Where an image is, without reading it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Region(NamedTuple):
    """A rectangle of a slide in full-resolution pixels, and the (rows, columns) that it is read as."""

    x: int
    y: int
    width: int
    height: int
    shape: tuple[int, int]


class View(NamedTuple):
    """A repeatable variation of an image: its kind, from `images.views.VIEWS`, and which draw of that kind."""

    kind: str
    draw: int = 0


@dataclass(frozen=True, eq=False)
class Pixels:
    """An image in memory: its samples, or the bytes of a file. It equals only itself, so that it can be hashed."""

    content: NDArray[Any] | bytes = field(repr=False)


class ImageRef(NamedTuple):
    """A file, a row of an HDF5 file, a region of a slide or an image in memory."""

    path: str
    row: int | None = None
    region: Region | None = None
    pixels: Pixels | None = None
