"""Scaling and PCA of one feature block."""

from dataclasses import dataclass, replace

import numpy as np

from histofuse.arrays import Matrix, Vector

_MOST_VALUES_FITTED = 30_000_000  # evenly spaced rows stand for a block larger than this
_FEWEST_ROWS_FITTED = 4096


@dataclass(frozen=True)
class Scaling:
    """(x - offset) × factor, then the principal components if there are any."""

    offset: Vector
    factor: Vector
    mean: Vector  # of the training rows, unscaled
    components: Matrix | None = None

    @property
    def width(self) -> int:
        return len(self.offset) if self.components is None else int(self.components.shape[1])

    def __call__(self, rows: Matrix) -> Matrix:
        scaled = rows - self.offset
        scaled *= self.factor
        scaled = scaled.astype(np.float32, copy=False)
        return scaled if self.components is None else scaled @ self.components


def rows_to_fit(count: int, width: int) -> slice:
    return slice(None, None, max(1, count // max(_FEWEST_ROWS_FITTED, _MOST_VALUES_FITTED // width)))


def fit_scaling(rows: Matrix, scale: str, pca: int | None = None, weight: float | None = None) -> Scaling:
    """`scale` is range (to [0, 1]), standard or none. With a `weight`, the block's total variance is that."""
    offset, spread = np.zeros(rows.shape[1], rows.dtype), np.ones(rows.shape[1], rows.dtype)
    mean = rows.mean(axis=0, dtype=float).astype(rows.dtype)
    if scale == "range":
        offset = rows.min(axis=0)
        spread = rows.max(axis=0) - offset
    elif scale == "standard":
        offset = mean
        spread = np.sqrt(np.square(rows - offset).mean(axis=0))
    # A value that is constant but for rounding would otherwise be magnified without limit.
    varies = spread > 100 * np.finfo(rows.dtype).eps * np.abs(offset) + np.finfo(np.float32).tiny
    scaling = Scaling(offset, np.divide(1, spread, out=np.zeros_like(spread), where=varies), mean)
    if pca:
        scaling = replace(scaling, offset=mean)
        scaling = replace(scaling, components=_principal_axes(scaling(rows), pca))
    if weight is not None:
        variance = float(scaling(rows).var(axis=0).sum()) or 1.0
        scaling = replace(scaling, factor=scaling.factor * float(np.sqrt(weight / variance)))
    return scaling


def _principal_axes(centred: Matrix, most: int) -> Matrix:
    """From the smaller of the two Gram matrices, which is several times quicker than an SVD."""
    wide = centred.shape[0] < centred.shape[1]
    values, vectors = np.linalg.eigh((centred @ centred.T if wide else centred.T @ centred).astype(float))
    count = max(1, min(most, int((values > 1e-6 * values[-1]).sum())))
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count].astype(np.float32)
    axes = centred.T @ vectors / np.sqrt(np.maximum(values, 1e-30)) if wide else vectors
    return np.ascontiguousarray(axes, dtype=np.float32)
