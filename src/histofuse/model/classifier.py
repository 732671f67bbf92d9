"""Features become probabilities: scaling, a scorer and its calibration."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Matrix
from histofuse.encoders.network import Network
from histofuse.learning.calibration import Calibration
from histofuse.learning.scaling import Scaling
from histofuse.learning.scorers import KernelScorer, LayeredScorer


@dataclass(frozen=True)
class Classifier:
    classes: list[int]  # those that it was trained on; any other gets probability 0
    networks: dict[str, Network]  # by block: those trained with it
    scalings: dict[str, Scaling]
    scorer: KernelScorer | LayeredScorer | None  # None for one class, and where a network's outputs are the scores
    calibration: Calibration

    def scaled(self, features: Mapping[str, Matrix]) -> Matrix:
        return np.hstack([scaling(features[name]) for name, scaling in self.scalings.items()])

    def scores(self, features: Mapping[str, Matrix]) -> Matrix:
        return self.scorer(self.scaled(features)) if self.scorer else next(iter(features.values()))

    def probabilities(self, features: Mapping[str, Matrix], count: int, classes: int) -> Matrix:
        probabilities = np.zeros((count, classes))
        probabilities[:, self.classes] = self.calibration(self.scores(features)) if len(self.classes) > 1 else 1
        return probabilities
