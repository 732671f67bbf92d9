"""How a fitted stage's log-odds depend on each of its features."""

from collections.abc import Mapping

import numpy as np

from histofuse.arrays import Matrix, Vector
from histofuse.learning.calibration import logits_of
from histofuse.learning.scorers import KernelScorer, LayeredScorer, rbf_kernel
from histofuse.model.stage import Stage

_STEPS = 16


def integrated_gradients(stage: Stage, features: Mapping[str, Matrix], position: int) -> dict[str, Vector]:
    """The mean gradient of one class's log-odds, on the line from the mean training image to this one.

    Each block has one row of `features`, and gets a value for each of them. Times their distance from the mean, the
    values sum to the change in log-odds (Sundararajan et al. 2017).
    """
    scorer, scalings, calibration = stage.scorer, stage.scalings, stage.calibration
    assert isinstance(scorer, KernelScorer | LayeredScorer)
    along = (np.arange(_STEPS)[:, None] + 0.5) / _STEPS
    rows = stage.scaled({name: own.mean + along * (features[name] - own.mean) for name, own in scalings.items()})
    scores = scorer(rows)
    others = calibration.slope * logits_of(scores) + calibration.offsets
    others[:, position] = -np.inf
    by_logit = -np.exp(others - np.logaddexp.reduce(others, axis=1, keepdims=True))
    by_logit[:, position] = 1
    by_score = (calibration.slope * by_logit[:, -scores.shape[1] :]).astype(np.float32)
    if isinstance(scorer, KernelScorer):
        gradient = _through_kernel(scorer, rows, by_score).mean(axis=0)
    else:
        gradient = _through_layers(scorer, rows, by_score).mean(axis=0)
    parts = np.split(gradient, np.cumsum([own.width for own in scalings.values()])[:-1])
    return {
        name: own.factor * (part if own.components is None else own.components @ part)
        for (name, own), part in zip(scalings.items(), parts, strict=True)
    }


def _through_kernel(scorer: KernelScorer, rows: Matrix, by_score: Matrix) -> Matrix:
    rows = rows - scorer.centre
    pulls = rbf_kernel(rows, scorer.vectors, scorer.gamma) * (by_score @ scorer.coefficients.T)
    return 2 * scorer.gamma * (pulls.astype(np.float32) @ scorer.vectors - pulls.sum(axis=1, keepdims=True) * rows)


def _through_layers(scorer: LayeredScorer, rows: Matrix, by_score: Matrix) -> Matrix:
    hidden = []
    for weights, biases in zip(scorer.weights[:-1], scorer.biases, strict=False):
        hidden.append(rows := np.tanh(rows @ weights + biases))
    gradient = by_score @ scorer.weights[-1].T
    for weights, outputs in zip(scorer.weights[-2::-1], hidden[::-1], strict=True):
        gradient = (gradient * (1 - outputs**2)) @ weights.T
    return gradient
