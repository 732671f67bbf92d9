"""The log-odds that a model gives to one class of one image, as a function of the image's features."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from histofuse.arrays import Matrix, Vector
from histofuse.explanation.gradients import integrated_gradients
from histofuse.learning.calibration import logits_of
from histofuse.model.stage import Stage


@dataclass(frozen=True)
class Evidence:
    """`features` has one row for each block. `position` counts among the stage's own classes."""

    stage: Stage
    features: Mapping[str, Matrix]
    position: int

    @cached_property
    def log_odds(self) -> float:
        return float(self._log_odds(self.features)[0])

    @cached_property
    def gradients(self) -> dict[str, Vector]:
        """The log-odds for a unit of each feature, by block."""
        return integrated_gradients(self.stage, self.features, self.position)

    def lost_by(self, block: str, replacements: Matrix) -> Vector:
        """How far the log-odds fall when one block's features are replaced, for each replacement."""
        repeated = {
            name: np.broadcast_to(row, (len(replacements), row.shape[1])) for name, row in self.features.items()
        }
        return self.log_odds - self._log_odds(repeated | {block: replacements})

    def contributions(self) -> dict[str, float]:
        """What each block adds, against the mean training image. A network's one block gives it all."""
        if not (scalings := self.stage.scalings):
            return dict.fromkeys(self.features, self.log_odds)
        return {name: float(self.lost_by(name, scaling.mean[None])[0]) for name, scaling in scalings.items()}

    def _log_odds(self, features: Mapping[str, Matrix]) -> Vector:
        calibration = self.stage.calibration
        logits = calibration.slope * logits_of(self.stage.scores(features)) + calibration.offsets
        return np.asarray(logits[:, self.position] - np.logaddexp.reduce(np.delete(logits, self.position, 1), axis=1))
