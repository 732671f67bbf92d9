"""Pictures of the features themselves. They describe all the images at once, so they estimate nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Indices, Matrix
from histofuse.dataset.dataset import Dataset
from histofuse.extraction.blocks import Pixels
from histofuse.learning.scaling import fit_scaling
from histofuse.method.method import Method
from histofuse.parallel import parallel_map

MOST_IMAGES = 600
_FEATURES_SHOWN = 8
_FEWEST_IMAGES = 5


@dataclass(frozen=True)
class FeatureMap:
    title: str
    points: Matrix  # (images, 2), by t-SNE
    targets: Indices
    patients: Indices
    names: list[str]  # of the features that differ most between the classes; none for a fusion
    values: Matrix  # (images, names), standardised


def feature_maps(dataset: Dataset, methods: Sequence[Method]) -> list[FeatureMap]:
    """One for each distinct block, and one for the fusion of each recipe's blocks or else of them all."""
    count = len(dataset.cohort)
    if count < _FEWEST_IMAGES:
        return []
    rows = np.sort(np.random.default_rng(0).choice(count, min(count, MOST_IMAGES), replace=False))
    blocks: dict[str, tuple[str, list[str], Matrix]] = {}
    fusions = {}
    for method in methods:
        keys = []
        for name in method.recipe.features:
            block = method.block(name)
            if not isinstance(block.extractor, Pixels):
                matrix = dataset.fetch_or_extract([block], rows)[0][:]
                standard = fit_scaling(matrix, "standard")(matrix)
                blocks.setdefault(block.key, (f"{method.recipe.name}: {name}", block.extractor.names(), standard))
                keys.append(block.key)
        if len(keys) > 1:
            fusions[f"{method.recipe.name}: fusion"] = keys
    if not fusions and len(blocks) > 1:
        fusions["Fusion of all the blocks"] = list(blocks)
    fused: list[tuple[str, list[str], Matrix]] = [
        (title, [], np.hstack([blocks[key][2] / np.sqrt(blocks[key][2].shape[1]) for key in keys]))
        for title, keys in fusions.items()
    ]

    def mapped(title: str, names: list[str], matrix: Matrix) -> FeatureMap:
        targets = dataset.targets[rows]
        telling = np.argsort(-_between_classes(matrix, targets))[: min(_FEATURES_SHOWN, len(names))]
        shown = [names[column] for column in telling]
        return FeatureMap(title, _embedded(matrix), targets, dataset.patients[rows], shown, matrix[:, telling])

    with parallel_map(lambda block: mapped(*block), [*blocks.values(), *fused], dataset.compute.threads) as maps:
        return list(maps)


def _between_classes(standard: Matrix, targets: Indices) -> Matrix:
    own = [targets == label for label in np.unique(targets)]
    return np.sum([rows.sum() * standard[rows].mean(axis=0) ** 2 for rows in own], axis=0)


def _embedded(matrix: Matrix) -> Matrix:
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    perplexity = min(30, (len(matrix) - 1) / 3)
    with threadpool_limits(1, "openmp"):
        return np.asarray(
            TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0).fit_transform(matrix)
        )
