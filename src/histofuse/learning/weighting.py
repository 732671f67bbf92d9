"""How much each training image counts."""

import numpy as np

from histofuse.arrays import Indices, Vector


def sample_weights(targets: Indices, patients: Indices, equal: str) -> Vector:
    """Weights with a mean of 1 that make `images`, `classes`, or the classes and the `patients` in each, equal."""
    weights = np.ones(len(targets))
    if equal == "patients":
        _, cell, images = np.unique(patients * (targets.max() + 1) + targets, return_inverse=True, return_counts=True)
        weights /= images[cell]
    if equal != "images":
        weights /= np.bincount(targets, weights)[targets]
    return weights / weights.mean()
