"""Show the training bags of a data set to a bag learner, scaled and one at a time."""

from collections.abc import Mapping

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.dataset.bags import BagDataset
from histofuse.learning.scaling import Scaling, fit_scaling
from histofuse.method.method import Method
from histofuse.recipe.schema import Scaled

_BAGS_SAMPLED, _TILES_SAMPLED = 128, 64  # to fit the scaling


class ScaledBags:
    """The `learning.bags.Bags` of some rows. The scalings are fitted to a sample of their tiles."""

    def __init__(self, method: Method, dataset: BagDataset, rows: Indices, seed: int) -> None:
        self._store, self._bags, self._blocks = dataset.store, dataset.bags[rows], method.blocks({})
        self.sizes = dataset.store.sizes[self._bags]
        random, sample = np.random.default_rng(seed), []
        for bag in random.permutation(len(rows))[:_BAGS_SAMPLED]:
            chosen = random.permutation(self.sizes[bag])[:_TILES_SAMPLED]
            sample.append({name: tiles[chosen] for name, tiles in self._read(bag).items()})
        self.scalings: dict[str, Scaling] = {}
        for name, settings in method.recipe.features.items():
            assert isinstance(settings, Scaled)
            tiles = np.concatenate([own[name] for own in sample])
            self.scalings[name] = fit_scaling(tiles, settings.scale, settings.pca, settings.weight)
        self.means = self._scaled(dataset.extract_named(self._blocks, rows))

    def __len__(self) -> int:
        return len(self._bags)

    def __getitem__(self, bag: int) -> Matrix:
        return self._scaled(self._read(bag))

    def _read(self, bag: int) -> dict[str, Matrix]:
        matrices = self._store.features(self._bags[bag], self._blocks.values())
        return {name: matrices[block.key] for name, block in self._blocks.items()}

    def _scaled(self, features: Mapping[str, Matrix]) -> Matrix:
        parts = [scaling(features[name]) for name, scaling in self.scalings.items()]
        return parts[0] if len(parts) == 1 else np.hstack(parts)
