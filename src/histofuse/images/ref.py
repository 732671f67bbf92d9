"""Where an image is, without its pixels."""

from typing import NamedTuple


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


class ImageRef(NamedTuple):
    """A file, a row of an HDF5 file or a region of a slide."""

    path: str
    row: int | None = None
    region: Region | None = None
