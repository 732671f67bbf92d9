"""What a model answered for some test images."""

from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix


@dataclass(frozen=True)
class Outcomes:
    """One row for each time an image was tested. With two classes, class 1 is the positive one."""

    truth: Indices
    predicted: Indices
    probabilities: Matrix  # (rows, classes)
    patients: Indices  # without patient ids, one for each image
    groups: Indices | None = None  # patients who share copies of an image, and so are resampled as one
    crossed: bool = False  # whether the tested patients were also each other's training patients

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def classes(self) -> int:
        return int(self.probabilities.shape[1])

    @property
    def right(self) -> Mask:
        return np.asarray(self.truth == self.predicted)

    @property
    def confidence(self) -> Matrix:
        """The probability given to the answer."""
        return self.probabilities[np.arange(len(self)), self.predicted]

    def take(self, rows: Indices | Mask) -> "Outcomes":
        columns = self.truth[rows], self.predicted[rows], self.probabilities[rows], self.patients[rows]
        return Outcomes(*columns, None if self.groups is None else self.groups[rows], self.crossed)


def mean_by(groups: Indices, probabilities: Matrix, used: Mask | None = None) -> Matrix:
    """The mean of the `used` rows of each group, for groups counted from 0. Zeros for a group with none."""
    weights = np.ones(len(groups)) if used is None else used
    sums = np.column_stack([np.bincount(groups, column * weights) for column in probabilities.T])
    return sums / np.maximum(np.bincount(groups, weights), 1)[:, None]
