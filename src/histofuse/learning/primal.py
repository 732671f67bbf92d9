"""An SVM whose time and memory grow in step with the rows: Nyström features, and a primal solver."""

import numpy as np
from scipy.optimize import minimize

from histofuse.arrays import ROWS_AT_A_TIME, Matrix, Vector
from histofuse.learning.scorers import rbf_kernel

_SMOOTHING = 0.5  # the width over which the hinge's corner is rounded
_MOST_STEPS = 60


def nystroem(X: Matrix, centre: Vector, landmarks: Matrix, gamma: float) -> tuple[Matrix, Matrix]:
    """Features whose products approximate the RBF kernel, and the matrix that makes them from the landmarks' kernel."""
    values, vectors = np.linalg.eigh(rbf_kernel(landmarks, landmarks, gamma).astype(float))
    kept = values > 1e-6 * values[-1]  # below this is float32 noise
    whitening = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
    features = np.empty((len(X), whitening.shape[1]), dtype=np.float32)
    for start in range(0, len(X), ROWS_AT_A_TIME):
        rows = slice(start, start + ROWS_AT_A_TIME)
        np.matmul(rbf_kernel(X[rows] - centre, landmarks, gamma), whitening, out=features[rows])
    return features, whitening.astype(float)


def fit_primal(
    features: Matrix, sides: Matrix, costs: Vector, loss: str, start: tuple[Matrix, Vector] | None = None
) -> tuple[Matrix, Vector]:
    """Slopes and intercepts that minimise ‖w‖²/2 + Σ cost × loss, for each column of `sides`.

    liblinear would copy the features at four times their size. This reads them in place.
    """
    signs = np.where(sides, 1.0, -1.0)
    # L-BFGS converges in few steps once each slope is measured against its own curvature.
    sample = features[:: max(1, len(features) // 4096)]
    curvature = 1 + (1 if loss == "squared" else 0.25) * costs.sum() * np.r_[np.square(sample).mean(axis=0), 1.0]
    step = (1 / np.sqrt(curvature))[:, None]

    def objective(flat: Vector) -> tuple[float, Vector]:
        both = flat.reshape(-1, signs.shape[1]) * step
        slopes = both[:-1]
        shortfall = 1 - signs * (features @ slopes.astype(np.float32) + both[-1])
        pull = shortfall if loss == "squared" else np.clip(shortfall / _SMOOTHING + 0.5, 0, 1)
        each = shortfall**2 / 2 if loss == "squared" else pull * (shortfall + _SMOOTHING * (1 - pull) / 2)
        push = -costs[:, None] * signs * pull
        gradient = np.vstack([slopes + (push.T.astype(np.float32) @ features).T, push.sum(axis=0)])
        return float(costs @ each.sum(axis=1) + np.square(slopes).sum() / 2), (gradient * step).ravel()

    first = np.zeros((len(step), signs.shape[1])) if start is None else np.vstack(start) / step
    options = {"maxiter": _MOST_STEPS, "ftol": 1e-5}
    found = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", options=options).x
    both = found.reshape(-1, signs.shape[1]) * step
    return both[:-1].astype(np.float32), both[-1]
