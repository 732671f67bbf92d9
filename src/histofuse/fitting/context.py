"""Learn from held-out tiles how much their neighbours should count."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from histofuse.arrays import Matrix, Vector
from histofuse.cohort.places import Places
from histofuse.fitting.trust import HeldOut
from histofuse.model.context import Context, blended, log_odds, surroundings
from histofuse.model.trust import Trust

_WIDTHS = (1.0, 1.5)  # tiles
_FEWEST_TILES = 20  # of each class, that have neighbours
_PRIOR_DEVIATION = 1.0  # of both weights, about zero


def fit_context(
    held_out: HeldOut, places: Places, weights: Vector, trust_in: Callable[[HeldOut], Trust]
) -> Context | None:
    """Fit the two weights for each width, and take the best. None where too few tiles have neighbours."""
    if not places.known.any():
        return None
    logits = log_odds(held_out.probabilities)
    candidates: list[tuple[float, float, float, float, Matrix]] = []
    for width in _WIDTHS:
        around, company = surroundings(logits, places, width)
        if (
            not candidates
            and np.bincount(held_out.targets[company > 0], minlength=logits.shape[1]).min() < _FEWEST_TILES
        ):
            return None
        loss, own, more = _fitted(held_out, logits, around, company, weights)
        candidates.append((loss, width, own, more, blended(logits, around, company, own, more)))
    _, width, own, more, probabilities = min(candidates, key=lambda candidate: candidate[0])
    return Context(width, own, more, trust_in(replace(held_out, probabilities=probabilities)))


def _fitted(held_out: HeldOut, logits: Matrix, around: Matrix, company: Vector, weights: Vector) -> tuple[float, ...]:
    """Minimise the log loss. The bounds keep a tile's own evidence, and its neighbours', from being reversed."""
    from scipy.optimize import minimize

    truth = np.eye(logits.shape[1])[held_out.targets]
    # As in calibration, a patient's tiles are neither one observation nor independent ones.
    weights = weights * np.sqrt(len(weights) * len(np.unique(held_out.patients))) / weights.sum()

    def objective(settings: Vector) -> tuple[float, Vector]:
        probabilities = blended(logits, around, company, *settings)
        residual, prior = (weights * company)[:, None] * (probabilities - truth), settings / _PRIOR_DEVIATION**2
        loss = prior @ settings / 2 - weights @ np.log((probabilities * truth).sum(axis=1) + 1e-300)
        return loss, prior + np.r_[-(residual * logits).sum(), (residual * around).sum()]

    found = minimize(objective, np.zeros(2), jac=True, method="L-BFGS-B", bounds=[(0, 1), (0, 4)])
    return float(found.fun), *found.x.tolist()
