"""A bounded random sample of every bag's tiles, which the bag learners train on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.learning.bags import Bags, in_pieces

MOST_VALUES = 40_000_000  # 160 MB


@dataclass(frozen=True)
class TileSample:
    """The tiles of one bag after another."""

    tiles: Matrix
    sizes: Indices

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    def rows(self, bag: int) -> slice:
        return slice(self.starts[bag], self.starts[bag] + self.sizes[bag])

    def sums(self, values: Matrix) -> Matrix:
        """From a row for each tile to a row for each bag."""
        return np.add.reduceat(values, self.starts, axis=0)

    def spread(self, values: Matrix) -> Matrix:
        """From a row for each bag to a row for each tile."""
        return np.repeat(values, self.sizes, axis=0)


def sample_tiles(bags: Bags, random: np.random.Generator, describe: Callable[[Matrix], Matrix]) -> TileSample:
    """Read each bag once, and keep what `describe` makes of its tiles. The largest bags are thinned to fit."""
    width = describe(bags.means[:1]).shape[1]
    sizes = _capped(bags.sizes, MOST_VALUES // width)
    sample = TileSample(np.empty((sizes.sum(), width), dtype=np.float32), sizes)
    for bag, size in enumerate(sizes):
        sample.tiles[sample.rows(bag)] = in_pieces(describe, some_tiles(bags[bag], size, random))
    return sample


def some_tiles(tiles: Matrix, most: int, random: np.random.Generator) -> Matrix:
    return tiles if len(tiles) <= most else tiles[np.sort(random.choice(len(tiles), most, replace=False))]


def _capped(sizes: Indices, total: int) -> Indices:
    """Cut the sizes at the highest level that keeps their sum within `total`."""
    ordered = np.sort(sizes)
    levels = (total - (np.cumsum(ordered) - ordered)) // np.arange(len(sizes), 0, -1)
    return np.minimum(sizes, max(1, levels.max()))
