"""Sums for each patient from which every score follows, so that a resample is one matrix product."""

from dataclasses import dataclass, fields

import numpy as np

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.metrics.outcomes import Outcomes


@dataclass(frozen=True)
class Tally:
    """The first axis runs over clusters of patients or, after `combined`, over resamples."""

    confusion: Matrix  # (…, true class, predicted class)
    patient_scores: Matrix  # (…, 2): the sum of patients' shares of right images, and their number
    class_scores: Matrix  # (…, classes, 2): the same, over each patient's images of one class
    squared_error: Vector
    ranks: Matrix  # (…, curves, 2, bins): images out of and in a class, by rising probability of it

    def combined(self, weights: Matrix) -> "Tally":
        """Totals for each row of `weights`, which says how many times each cluster counts."""
        parts = [getattr(self, field.name) for field in fields(self)]
        return Tally(*((weights @ part.reshape(len(part), -1)).reshape(-1, *part.shape[1:]) for part in parts))


def tally(outcomes: Outcomes, cluster_of_patient: Indices, bins: int) -> Tally:
    """`outcomes.patients` counts from 0. Ranks are exact when `bins` is at least the number of rows."""
    k, patients = outcomes.classes, outcomes.patients
    clusters, cluster = int(cluster_of_patient.max()) + 1, cluster_of_patient[patients]

    def by_cluster(cell: Indices, *shape: int) -> Matrix:
        cells = int(np.prod(shape))
        return np.bincount(cluster * cells + cell, minlength=clusters * cells).reshape(clusters, *shape).astype(float)

    def shares(among: Vector) -> Matrix:
        images = np.bincount(patients, among, len(cluster_of_patient))
        right = np.bincount(patients, among & outcomes.right, len(cluster_of_patient))
        parts = right / np.maximum(images, 1), images > 0
        return np.stack([np.bincount(cluster_of_patient, part, clusters) for part in parts], axis=1)

    curves = [1] if k == 2 else range(k)
    bins = min(bins, len(outcomes))
    error = outcomes.probabilities - np.eye(k)[outcomes.truth]
    return Tally(
        by_cluster(outcomes.truth * k + outcomes.predicted, k, k),
        shares(np.ones(len(outcomes), dtype=bool)),
        np.stack([shares(outcomes.truth == label) for label in range(k)], axis=1),
        np.bincount(cluster, (error[:, curves] ** 2).sum(axis=1), clusters),
        np.stack(
            [
                by_cluster((outcomes.truth == c) * bins + _binned(outcomes.probabilities[:, c], bins), 2, bins)
                for c in curves
            ],
            axis=1,
        ),
    )


def _binned(values: Vector, bins: int) -> Indices:
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts)[position] * bins // len(values))
