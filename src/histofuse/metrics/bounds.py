"""One-sided confidence bounds on an error rate, where the independent unit is the patient and not the image."""

import math

import numpy as np

from histofuse.arrays import Matrix, Vector

CONFIDENCE = 0.9


def upper_bound(errors: Matrix, totals: Matrix) -> Vector:
    """Bound Σ errors / Σ totals from above, for each column of two (patients, columns) arrays of counts.

    It is the Clopper-Pearson bound on the effective number of images (Korn and Graubard 1998), and never below the
    bound on as many spotless patients: a few of them can all be right by luck, however many images they have.
    """
    from scipy.special import betaincinv

    errors, totals = np.broadcast_arrays(errors, totals)
    wrong, images = errors.sum(axis=0), totals.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = wrong / images
        variance = np.square(errors - rate * totals).sum(axis=0) / np.square(images)
        effective = np.fmin(rate * (1 - rate) / variance, images)
        patients = np.square(images) / np.square(totals).sum(axis=0)  # fewer where some have most of the images
        bound = betaincinv(rate * effective + 1, (1 - rate) * effective, CONFIDENCE)
        return np.where(wrong < images, np.maximum(bound, 1 - (1 - CONFIDENCE) ** (1 / patients)), 1.0)


def patients_needed(rate: float) -> float:
    """Count the patients whose spotless record bounds an error rate by `rate`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - rate)) if rate > 0 else math.inf
