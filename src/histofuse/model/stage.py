"""One stage of a predictor: features become probabilities, through scaling, a scorer and its calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from histofuse.arrays import Matrix
from histofuse.encoders.encoder import Encoder
from histofuse.encoders.network import LOGITS, POOL, Network
from histofuse.extraction.blocks import Block
from histofuse.learning.bags import BagScorer
from histofuse.learning.calibration import Calibration
from histofuse.learning.scaling import Scaling
from histofuse.learning.scorers import KernelScorer, LayeredScorer, LogitScorer
from histofuse.method.method import Method


@dataclass(frozen=True)
class Stage:
    classes: list[int]  # those that it was trained on; any other gets probability 0
    networks: dict[str, Network]  # by block: those trained with it
    scalings: dict[str, Scaling]  # by block: all but a network's logits have one
    scorer: KernelScorer | LayeredScorer | LogitScorer | BagScorer
    calibration: Calibration

    def blocks(self, method: Method) -> dict[str, Block]:
        """Name the blocks that it reads."""
        return method.blocks(self.networks)

    def embedding_blocks(self, method: Method) -> dict[str, Block]:
        """Name the blocks that show an image as the stage sees it: in place of logits, the layer before them."""
        return {name: _before_logits(block) for name, block in self.blocks(method).items()}

    def scaled(self, features: Mapping[str, Matrix]) -> Matrix:
        return np.hstack([self.scalings.get(name, np.asarray)(matrix) for name, matrix in features.items()])

    def scores(self, features: Mapping[str, Matrix]) -> Matrix:
        return self.scorer(self.scaled(features))

    def probabilities(self, features: Mapping[str, Matrix], count: int, classes: int) -> Matrix:
        return self.calibrated(self.scores(features), classes)

    def calibrated(self, scores: Matrix, classes: int) -> Matrix:
        probabilities = np.zeros((len(scores), classes))
        probabilities[:, self.classes] = self.calibration(scores)
        return probabilities


@dataclass(frozen=True)
class SoleClass:
    """Stands for the second stage of a diagnosis that has one subtype."""

    classes: list[int]

    def blocks(self, method: Method) -> dict[str, Block]:
        return {}

    def probabilities(self, features: Mapping[str, Matrix], count: int, classes: int) -> Matrix:
        return np.eye(classes)[self.classes * count]


def _before_logits(block: Block) -> Block:
    if isinstance(encoder := block.extractor, Encoder) and encoder.layers == (LOGITS,):
        return replace(block, extractor=replace(encoder, layers=(POOL,)))
    return block
