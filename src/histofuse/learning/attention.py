"""Gated attention over a bag's tiles (Ilse, Tomczak and Welling 2018), trained in NumPy."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.learning.bags import AttentionScorer, Bags, gate_activations
from histofuse.learning.base import InnerFolds
from histofuse.learning.calibration import logits_of
from histofuse.learning.notes import FitNotes
from histofuse.learning.scorers import LayeredScorer
from histofuse.learning.tile_sample import TileSample, sample_tiles, some_tiles
from histofuse.progress import check_cancelled

_MOMENTUM, _SQUARES_MOMENTUM, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual settings


class Parameters(NamedTuple):
    embedding: Matrix  # (width, hidden)
    embedding_bias: Vector
    gates: Matrix  # (hidden, 2 × gates)
    gates_bias: Vector
    attention: Vector  # (gates,)
    head: Matrix  # (hidden, columns)
    head_bias: Vector

    def scorer(self, centre: Vector, factor: float) -> AttentionScorer:
        """The network, for tiles that are yet to have `centre` taken off and be multiplied by `factor`."""
        embedding = self.embedding * np.float32(factor)
        return AttentionScorer(
            LayeredScorer([embedding], [self.embedding_bias - centre @ embedding]),
            LayeredScorer([self.gates], [self.gates_bias]),
            self.attention,
            LayeredScorer([self.head], [self.head_bias]),
        )


class GatedAttention:
    """Embeds each tile, averages the embeddings with learned weights, and classifies the average.

    AdamW trains it for `epochs` on `batch` bags a step, and on at most `tiles` random tiles of each, with a learning
    rate that falls along a cosine. After `fit`: `scorer_`, `notes_` and `held_out_scores_`, as for a `Learner`.
    """

    def __init__(
        self,
        hidden: int = 64,
        epochs: int = 20,
        batch: int = 8,
        tiles: int = 512,
        learning_rate: float = 1e-3,
        weight_decay: float = 0.01,
        dropout: float = 0.25,
        seed: int = 0,
    ) -> None:
        self.hidden, self.epochs, self.batch, self.tiles, self.seed = hidden, epochs, batch, tiles, seed
        self.learning_rate, self.weight_decay, self.dropout = learning_rate, weight_decay, dropout

    def fit(self, bags: Bags, targets: Indices, weights: Vector, held_out: InnerFolds = ()) -> Self:
        """`held_out` lists inner (train, test) bags. A network is trained for each, and then one on all the bags."""
        classes = int(targets.max()) + 1
        if classes < 2:
            raise ValueError("cannot learn from one class")
        columns = 1 if classes == 2 else classes
        centre = bags.means.mean(axis=0)
        sample = sample_tiles(bags, np.random.default_rng(self.seed), lambda tiles: tiles - centre)
        # Adam's steps and the first weights suit values of variance 1.
        variance = np.einsum("ij,ij->i", sample.tiles, sample.tiles).sum(dtype=float) / sample.tiles.size
        factor = float(variance or 1) ** -0.5
        np.multiply(sample.tiles, factor, out=sample.tiles)

        def trained(rows: Indices) -> AttentionScorer:
            return self._trained(sample, rows, targets, weights, columns).scorer(centre, factor)

        self.held_out_scores_ = np.full((len(bags), columns), np.nan)
        for train, test in held_out:
            scorer = trained(train)
            for bag in test:
                self.held_out_scores_[bag] = scorer(bags[bag])
        self.scorer_ = trained(np.arange(len(bags)))
        self.notes_: FitNotes = {"pooling": "attention"}
        return self

    def _trained(
        self, sample: TileSample, rows: Indices, targets: Indices, weights: Vector, columns: int
    ) -> Parameters:
        random = np.random.default_rng(self.seed)
        parameters = first_parameters(sample.tiles.shape[1], self.hidden, columns, random)
        means, squares = ([np.zeros_like(values) for values in parameters] for _ in range(2))
        weights = weights / weights[rows].mean()
        steps_an_epoch = -(-len(rows) // self.batch)
        batches = [b for _ in range(self.epochs) for b in np.array_split(random.permutation(rows), steps_an_epoch)]
        for step, chosen in enumerate(batches, 1):
            check_cancelled()
            drawn = [some_tiles(sample.tiles[sample.rows(bag)], self.tiles, random) for bag in chosen]
            batch = TileSample(np.concatenate(drawn), np.array([len(tiles) for tiles in drawn]))
            kept = random.random((len(batch.tiles), self.hidden), dtype=np.float32) >= self.dropout
            found = gradients(
                parameters, batch, targets[chosen], weights[chosen] / len(chosen), kept / np.float32(1 - self.dropout)
            )
            rate = float(self.learning_rate * (1 + np.cos(np.pi * (step - 1) / len(batches))) / 2)
            unbiased_rate = rate * (1 - _SQUARES_MOMENTUM**step) ** 0.5 / (1 - _MOMENTUM**step)
            for values, gradient, mean, square in zip(parameters, found, means, squares, strict=True):
                mean += (1 - _MOMENTUM) * (gradient - mean)
                square += (1 - _SQUARES_MOMENTUM) * (gradient * gradient - square)
                values *= 1 - rate * self.weight_decay
                values -= unbiased_rate * mean / (np.sqrt(square) + _EPSILON)
        return parameters


def first_parameters(width: int, hidden: int, columns: int, random: np.random.Generator) -> Parameters:
    """Uniform within ±1/√inputs, as PyTorch starts a linear layer."""

    def drawn(inputs: int, *shape: int) -> Matrix:
        return (random.uniform(-1, 1, shape) / np.sqrt(inputs)).astype(np.float32)

    gates = (hidden + 1) // 2
    return Parameters(
        drawn(width, width, hidden),
        drawn(width, hidden),
        drawn(hidden, hidden, 2 * gates),
        drawn(hidden, 2 * gates),
        drawn(gates, gates),
        drawn(hidden, hidden, columns),
        drawn(hidden, columns),
    )


def gradients(parameters: Parameters, batch: TileSample, targets: Indices, weights: Vector, kept: Matrix) -> Parameters:
    """The gradient of the bags' weighted cross-entropy. `kept` multiplies the embeddings: it is the dropout."""
    embedded = batch.tiles @ parameters.embedding + parameters.embedding_bias
    active = (embedded > 0) * kept
    hidden = embedded * active  # (tiles, hidden)
    content, gate = gate_activations(hidden @ parameters.gates + parameters.gates_bias)
    gated = content * gate
    heed = gated @ parameters.attention
    odds = np.exp(heed - batch.spread(np.maximum.reduceat(heed, batch.starts)))
    attention = (odds / batch.spread(batch.sums(odds)))[:, None]  # (tiles, 1)
    tile_logits = hidden @ parameters.head
    pooled = batch.sums(attention * tile_logits)  # (bags, columns)

    residuals = softmax(logits_of(pooled + parameters.head_bias), axis=1)
    residuals[np.arange(len(targets)), targets] -= 1
    d_pooled = (weights[:, None] * residuals[:, -pooled.shape[1] :]).astype(hidden.dtype)
    d_logits = attention * batch.spread(d_pooled)
    d_heed = (d_logits * (tile_logits - batch.spread(pooled))).sum(axis=1)
    d_gated = d_heed[:, None] * parameters.attention
    d_gates = np.hstack([d_gated * gate * (1 - content * content), d_gated * gated * (1 - gate)])
    d_embedded = (d_logits @ parameters.head.T + d_gates @ parameters.gates.T) * active
    return Parameters(
        batch.tiles.T @ d_embedded,
        d_embedded.sum(axis=0),
        hidden.T @ d_gates,
        d_gates.sum(axis=0),
        d_heed @ gated,
        hidden.T @ d_logits,
        d_pooled.sum(axis=0),
    )
