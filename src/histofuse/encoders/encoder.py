"""Images become vectors: resize, turn, run the network once, and pool each wanted layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from histofuse.arrays import Image, Matrix
from histofuse.encoders.pooling import POOLINGS
from histofuse.encoders.runners import Runner
from histofuse.images.resizing import resize

# (quarter turns, mirrored): the eight symmetries of a square.
TURNS = ((0, False), (1, False), (2, False), (3, False), (0, True), (1, True), (2, True), (3, True))


@dataclass(frozen=True)
class Encoder:
    """Some layers of a network, each pooled in some ways, and averaged over turns of the image."""

    runner: Runner
    layers: tuple[str, ...]
    poolings: tuple[str, ...]
    turns: int = 1

    def names(self) -> list[str]:
        names = []
        for layer in self.layers:
            channels, rows, columns = self.runner.network.shape_of(layer)
            for pooling in self.poolings:
                cells = [f".{r}_{c}" for r in range(rows) for c in range(columns)] if pooling == "flatten" else [""]
                names += [f"{layer}.{pooling}.{channel}{cell}" for channel in range(channels) for cell in cells]
        return names

    def pooled(self, maps: Sequence[Matrix]) -> Matrix:
        """The vectors, from the maps of every layer of the network."""
        layers = self.runner.network.layers
        parts = [POOLINGS[name](maps[layers.index(layer)]) for layer in self.layers for name in self.poolings]
        return np.hstack(parts)


def network_input(images: Sequence[Image], size: int) -> Matrix:
    return np.stack([resize(image, (size, size)) for image in images])


def encode(encoders: Sequence[Encoder], images: Sequence[Image]) -> list[Matrix]:
    """A matrix for each of some encoders that share a runner, from one pass of it for each turn."""
    runner = encoders[0].runner
    turns = max(encoder.turns for encoder in encoders)
    rows: list[list[Matrix]] = [[] for _ in encoders]
    for start in range(0, len(images), runner.batch):
        pixels = network_input(images[start : start + runner.batch], runner.network.architecture.size)
        sums: list[Any] = [0] * len(encoders)
        for turn, (quarters, mirrored) in enumerate(TURNS[:turns]):
            maps = runner(np.ascontiguousarray(np.rot90(pixels[:, :, ::-1] if mirrored else pixels, quarters, (1, 2))))
            for position, encoder in enumerate(encoders):
                if turn < encoder.turns:
                    sums[position] += encoder.pooled(maps) / encoder.turns
        for kept, total in zip(rows, sums, strict=True):
            if not np.isfinite(total).all():
                raise runner.failure("it gives values that are not numbers")
            kept.append(total)
    return [np.vstack(kept) for kept in rows]
