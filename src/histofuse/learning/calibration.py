"""Scores become probabilities. The slope is always positive, so the ranking cannot be reversed."""

from dataclasses import dataclass

import numpy as np

from histofuse.arrays import Indices, Matrix, Vector

# What is believed before any held-out score is seen. It keeps a fit to a few patients from running wild.
_LOG_SLOPE_DEVIATION = 0.5
_OFFSET_DEVIATION = 1.0


@dataclass(frozen=True)
class Calibration:
    """softmax(slope × score + offset). With no offsets the answer is the learner's own."""

    slope: float
    offsets: Vector

    def __call__(self, scores: Matrix) -> Matrix:
        logits = self.slope * logits_of(scores) + self.offsets
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def logits_of(scores: Matrix) -> Matrix:
    """A column for each class, in double precision."""
    return np.hstack([np.zeros((len(scores), 1)), scores]) if scores.shape[1] == 1 else scores.astype(float)


def fit_calibration(
    scores: Matrix, targets: Indices, weights: Vector, *, evidence: float, usual_slope: float, move_boundary: bool
) -> Calibration:
    """Fit to held-out scores, which count as `evidence` independent observations in all."""
    from scipy.optimize import minimize

    logits = logits_of(scores)
    truth = np.eye(logits.shape[1])[targets]
    weights = weights * evidence / weights.sum()

    def unpack(settings: Vector) -> Calibration:
        return Calibration(float(usual_slope * np.exp(settings[0])), settings[1:] * move_boundary)

    def objective(settings: Vector) -> tuple[float, Vector]:
        calibration = unpack(settings)
        probabilities = calibration(scores)
        residual = weights[:, None] * (probabilities - truth)
        prior = settings / np.r_[_LOG_SLOPE_DEVIATION, [_OFFSET_DEVIATION] * truth.shape[1]] ** 2
        loss = prior @ settings / 2 - weights @ np.log((probabilities * truth).sum(axis=1) + 1e-300)
        return loss, prior + np.r_[calibration.slope * (residual * logits).sum(), residual.sum(axis=0) * move_boundary]

    start = np.zeros(1 + truth.shape[1])
    return unpack(minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(start)).x)
