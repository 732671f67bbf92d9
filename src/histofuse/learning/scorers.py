"""What a fitted learner comes down to. Scoring needs NumPy alone, so `predict` imports no training library.

A scorer gives a column for each class or, for two classes, perhaps only the second's: the first's is then zero.
"""

from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Mask, Matrix, Vector
from histofuse.encoders.devices import Hardware
from histofuse.encoders.network import LOGITS, Network
from histofuse.encoders.runners import Runner


def rbf_kernel(left: Matrix, right: Matrix, gamma: float) -> Matrix:
    """exp(-γ‖a - b‖²) through one BLAS product. Centre both first: float32 loses the distances otherwise."""
    kernel = left @ right.T
    kernel *= 2
    kernel -= np.einsum("ij,ij->i", left, left)[:, None]
    kernel -= np.einsum("ij,ij->i", right, right)
    kernel *= gamma
    return np.exp(np.minimum(kernel, 0, out=kernel), out=kernel)


@dataclass(frozen=True)
class KernelScorer:
    """A weighted sum of RBF kernels around some centred vectors."""

    centre: Vector
    vectors: Matrix
    gamma: float
    coefficients: Matrix
    intercepts: Vector

    def __call__(self, rows: Matrix) -> Matrix:
        return rbf_kernel(rows - self.centre, self.vectors, self.gamma) @ self.coefficients + self.intercepts

    def holds(self, rows: Matrix) -> Mask:
        """Mark the rows that are, but for rounding, among the vectors."""
        rows = rows - self.centre
        nearest = self.vectors[rbf_kernel(rows, self.vectors, self.gamma).argmax(axis=1)]
        return np.asarray(np.linalg.norm(rows - nearest, axis=1) < 1e-3 * np.linalg.norm(nearest, axis=1))


@dataclass(frozen=True)
class LayeredScorer:
    """Dense layers with tanh between them. One layer is a linear model."""

    weights: list[Matrix]
    biases: list[Vector]

    def __call__(self, rows: Matrix) -> Matrix:
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            rows = (np.tanh(rows) if depth else rows) @ weights + biases
        return rows


@dataclass(frozen=True)
class LogitScorer:
    """The rows are a network's logits, and so the scores already."""

    def __call__(self, rows: Matrix) -> Matrix:
        return rows


@dataclass(frozen=True)
class NetworkScorer:
    """A network trained on pixels. Each row is a flattened image."""

    network: Network

    def __call__(self, rows: Matrix) -> Matrix:
        runner, size = Runner(self.network, Hardware()), self.network.architecture.size
        pixels = np.ascontiguousarray(rows, dtype=np.uint8).reshape(-1, size, size, 3)
        batches = (pixels[start : start + runner.batch] for start in range(0, len(pixels), runner.batch))
        return np.vstack([runner(batch)[self.network.layers.index(LOGITS)][:, :, 0, 0] for batch in batches])


Scorer = KernelScorer | LayeredScorer | NetworkScorer
