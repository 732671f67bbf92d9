"""A data set whose rows are bags. A row holds the mean of its tiles' features, and the tiles lie in a store."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.cohort.bags import Tiles
from histofuse.cohort.cohort import Cohort
from histofuse.cohort.duplicates import UNKNOWN
from histofuse.cohort.feature_files import FeatureKind, kind_of, one_kind, read_features
from histofuse.cohort.groups import components, identical_pairs
from histofuse.dataset.dataset import Dataset, extract_dataset, listed_failures
from histofuse.dataset.records import IdKind
from histofuse.errors import DataError, UnreadableImageError
from histofuse.extraction.blocks import PROFILE, SKETCH, Block, Given
from histofuse.extraction.loop import unreadable_error
from histofuse.extraction.options import Compute
from histofuse.extraction.rows import Rows
from histofuse.progress import progress

_MOST_BYTES_KEPT = 256 * 2**20  # of feature files, so that a small cohort is read once


class TileStore(Protocol):
    sizes: Indices

    def features(self, bag: int, blocks: Iterable[Block]) -> dict[str, Matrix]:
        """Read one bag's tiles, as a matrix for each block's key."""

    def tiles(self, bag: int) -> Tiles: ...

    def copies(self, bags: Indices, groups: Indices) -> Indices:
        """Pair the positions in `bags` of those that share a tile, as far as that joins their `groups`."""


@dataclass(frozen=True)
class BagDataset(Dataset):
    store: TileStore = field(kw_only=True)
    bags: Indices = field(kw_only=True)  # each row's bag in the store

    @cached_property
    def id_kind(self) -> IdKind:
        """One slide for each patient is usual, and no sign that the ids only number the files."""
        return "none" if not self.cohort.has_patients else "batch" if self.ids_are_batches else "patient"

    @property
    def image_profiles(self) -> Matrix:
        """Those of the tiles, where `profiles` has their means."""
        return np.concatenate([self.store.features(bag, [PROFILE])[PROFILE.key] for bag in self.bags])

    def families(self, groups: Indices) -> Indices:
        pairs = np.vstack([identical_pairs(self.fingerprints), self.store.copies(self.bags, groups)])
        return UNKNOWN + 1 + components(len(self.bags), pairs)

    def take(self, rows: Indices) -> "BagDataset":
        return replace(super().take(rows), bags=self.bags[rows])


class _ExtractedTiles:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, bag_of_tile = dataset, dataset.cohort.bag_numbers
        self.sizes = np.bincount(bag_of_tile)
        self._members = np.split(np.argsort(bag_of_tile, kind="stable"), np.cumsum(self.sizes)[:-1])

    def features(self, bag: int, blocks: Iterable[Block]) -> dict[str, Matrix]:
        return {block.key: self._dataset.extracted[block.key][self._members[bag]] for block in blocks}

    def means(self, key: str) -> Matrix:
        matrix = self._dataset.extracted[key]
        return np.array([matrix[rows].mean(axis=0, dtype=float) for rows in self._members], matrix.matrix.dtype)

    def tiles(self, bag: int) -> Tiles:
        cohort = self._dataset.cohort.take(self._members[bag])
        return Tiles(cohort.table["path"].tolist(), cohort.images, cohort.places)

    def copies(self, bags: Indices, groups: Indices) -> Indices:
        tiles = self._dataset.take(np.concatenate([self._members[bag] for bag in bags]))
        position = np.repeat(np.arange(len(bags)), self.sizes[bags])
        joined = components(groups.max() + 1, groups[position][identical_pairs(tiles.fingerprints)])[groups]
        return position[identical_pairs(tiles.families(joined[position]))]


@dataclass
class _FeatureFiles:
    cohort: Cohort
    sizes: Indices
    kept: dict[int, Matrix]

    def features(self, bag: int, blocks: Iterable[Block]) -> dict[str, Matrix]:
        try:
            values = self.kept[bag] if bag in self.kept else read_features(self.cohort.images[bag].path)[0]
        except UnreadableImageError as error:
            raise DataError(f"{self.cohort.images[bag].path} changed during the run: {error}.") from error
        return {block.key: values for block in blocks}

    def tiles(self, bag: int) -> Tiles:
        return Tiles.of_feature_file(self.cohort.images[bag].path, self.cohort.table["path"][bag])

    def copies(self, bags: Indices, groups: Indices) -> Indices:
        return np.empty((0, 2), np.intp)


def training_dataset(cohort: Cohort, blocks: Sequence[Block], compute: Compute) -> Dataset:
    """Extract the blocks, and give a row for each image or, where the cohort has bags, for each bag."""
    if not cohort.has_bags:
        return extract_dataset(cohort, blocks, compute)
    if cohort.layout == "features":
        return _of_feature_files(cohort, blocks[0], compute)
    # A tile of a malignant slide may well be benign, so equal tiles under two labels are no conflict.
    tiles = extract_dataset(cohort, blocks, compute, keep_conflicts=True)
    store = _ExtractedTiles(tiles)
    bags = np.arange(len(store.sizes))
    means = {key: Rows(store.means(key), bags) for key in tiles.extracted if key != SKETCH.key}
    facts = tiles.unreadable, tiles.conflicts, tiles.from_cache, tiles.by_patient, tiles.ids_are_batches
    return BagDataset(tiles.cohort.of_bags(), compute, means, *facts, store=store, bags=bags).without_conflicts()


def given_features(cohort: Cohort) -> Given | None:
    """Describe the features that come with a cohort, in place of those that a recipe would extract."""
    if cohort.features is not None:
        return Given("", cohort.features.shape[1])
    if cohort.layout != "features":
        return None
    kinds: dict[str, FeatureKind] = {}
    for name, image in zip(cohort.table["path"], cohort.images, strict=True):
        with suppress(UnreadableImageError):  # reported with the others when the features are read
            kinds[name] = kind_of(image.path)
    return Given(*one_kind(kinds)) if kinds else Given("", 1)


def _of_feature_files(cohort: Cohort, block: Block, compute: Compute) -> Dataset:
    means, sizes = np.zeros((len(cohort), block.width), np.float32), np.zeros(len(cohort), np.intp)
    kept, failures = {}, {}
    with progress("Reading features", len(cohort)) as advance:
        for bag, image in enumerate(cohort.images):
            try:
                values = read_features(image.path)[0]
            except UnreadableImageError as error:
                failures[bag] = str(error)
            else:
                means[bag], sizes[bag] = values.mean(axis=0, dtype=float), len(values)
                if sizes.sum() * block.width * values.itemsize < _MOST_BYTES_KEPT:
                    kept[bag] = values
            advance(1)
    unreadable, bags = listed_failures(cohort, failures), np.arange(len(cohort))
    if failures and (not compute.skip_unreadable or len(failures) == len(cohort)):
        raise unreadable_error(unreadable, len(cohort))
    store = _FeatureFiles(cohort, sizes, kept)
    dataset = BagDataset(cohort, compute, {block.key: Rows(means, bags)}, unreadable, [], 0, store=store, bags=bags)
    return dataset.take(np.delete(bags, list(failures))).without_conflicts()
