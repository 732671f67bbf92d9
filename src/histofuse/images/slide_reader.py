"""What a `Slide` needs of the library that reads its file."""

from abc import ABC, abstractmethod

from histofuse.arrays import Image

TILE_CACHE_BYTES = 192 << 20  # for all slides of one library together: two rows of tiles across 100,000 pixels
CONVERT = "export it as an RGB OME-TIFF from QuPath, Bio-Formats' bfconvert or the scanner's own software"


class SlideReader(ABC):
    """The stored levels of one slide, finest first. Safe to share between threads."""

    sizes: list[tuple[int, int]]  # each level's width and height
    downsamples: list[float]
    bounds: tuple[int, int, int, int]
    scales: list[tuple[float, float]]  # each statement of microns a pixel, across and down, the most trusted first
    vendor: str | None
    quickhash: str | None
    profile: bytes | None = None
    doubt = ""
    left_out = ""  # what else the file holds

    @abstractmethod
    def read(self, level: int, column: int, row: int, shape: tuple[int, int]) -> Image:
        """RGB or RGBA pixels, from a place in the level's own pixels. Raises `UnreadableImageError`."""

    def rows_held(self, level: int) -> int:
        """How many rows may be read across a level, a block at a time, without decoding anything twice."""
        return self.sizes[level][0] + self.sizes[level][1]
