"""One-sided confidence bounds on an error rate, where the independent unit is the patient and not the image."""

import math

import numpy as np

from histofuse.arrays import Matrix, Vector

CONFIDENCE = 0.9


def upper_bound(errors: Matrix, totals: Matrix) -> Vector:
    """Bound Σ errors / Σ totals from above, for each column of two (patients, columns) arrays of counts.

    One more patient, wrong throughout, stands for those who were not met, and a beta distribution is
    matched to the Bayesian bootstrap of them all. With one image a patient this is the Clopper-Pearson bound.
    """
    from scipy.special import betaincinv

    errors, totals = np.broadcast_arrays(errors, totals)
    images, patients = totals.sum(axis=0), np.count_nonzero(totals, axis=0) + 1
    some_right = errors.sum(axis=0) < images
    with np.errstate(divide="ignore", invalid="ignore"):
        unmet = np.square(totals).sum(axis=0) / images  # as many images as the patient of a random image has
        rate = (errors.sum(axis=0) + unmet) / (images + unmet)
        scatter = np.square(errors - rate * totals).sum(axis=0) + np.square(unmet * (1 - rate))
        variance = scatter / np.square(images + unmet) * patients / (patients + 1)
        trials = np.maximum(rate * (1 - rate) / variance - 1, 1e-3)
        return np.where(some_right, betaincinv(rate * trials, (1 - rate) * trials, CONFIDENCE), 1.0)


def patients_needed(rate: float) -> float:
    """Count the patients whose spotless record bounds an error rate by `rate`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - rate)) if rate > 0 else math.inf
