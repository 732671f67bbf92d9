"""Learners that are neural networks: a perceptron on features, and a CNN on pixels."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.encoders.network import LAST, LOGITS, POOL, Architecture
from histofuse.encoders.pytorch.backbones import build_backbone
from histofuse.encoders.pytorch.cutting import CutNetwork
from histofuse.encoders.pytorch.devices import Portions
from histofuse.encoders.pytorch.export import export
from histofuse.encoders.pytorch.pretrained import load_pretrained
from histofuse.errors import RecipeError
from histofuse.learning.base import InnerFolds, Learner
from histofuse.learning.pytorch.training import Examples, Forward, Schedule, logits_for, seeded, train
from histofuse.learning.scorers import LayeredScorer, NetworkScorer, Scorer

_OWN_LAYERS = {LAST: "maps"}


class _Trained(Learner):
    """Trains once. The first inner fold's test rows choose the epoch, and are the held-out rows."""

    def _train(
        self, network: nn.Module, forward: Forward, examples: Examples, schedule: Schedule, device: str = "cpu"
    ) -> None:
        run = train(network, forward, examples, schedule, device, identity=self.get_params())
        self.notes_ |= {"history": [epoch._asdict() for epoch in run.history], "best_epoch": run.best_epoch}
        if len(examples.validation):
            logits = logits_for(forward, examples.rows, examples.validation, "cpu", Portions()).numpy()
            self.held_out_scores_[examples.validation] = logits[:, 1:] - logits[:, :1] if self._columns == 1 else logits


def _examples(X: Matrix, targets: Indices, weights: Vector, held_out: InnerFolds) -> Examples:
    return Examples(X, targets, weights, *(held_out[0] if held_out else (np.arange(len(X)), np.arange(0))))


class Perceptron(_Trained):
    """`layers` hidden layers of `units` tanh units, stopped after `patience` epochs without gain."""

    def __init__(
        self,
        units: int = 10,
        layers: int = 1,
        epochs: int = 200,
        patience: int = 6,
        batch: int = 128,
        rate: float = 0.003,
        seed: int = 0,
    ) -> None:
        self.units, self.layers, self.epochs, self.patience = units, layers, epochs, patience
        self.batch, self.rate, self.seed = batch, rate, seed

    def _fit(self, X: Matrix, targets: Indices, weights: Vector, held_out: InnerFolds) -> Scorer:
        with seeded(self.seed):
            widths = [X.shape[1], *[self.units] * self.layers, len(self.classes_)]
            dense = [nn.Linear(before, after) for before, after in pairwise(widths)]
        network = nn.Sequential(*[part for layer in dense for part in (layer, nn.Tanh())][:-1])
        schedule = Schedule(self.epochs, self.batch, "adam", self.rate, self.patience, seed=self.seed)
        self._train(network, network, _examples(X, targets, weights, held_out), schedule)
        return LayeredScorer(
            [layer.weight.detach().numpy().T.astype(float) for layer in dense],
            [layer.bias.detach().numpy() for layer in dense],
        )


class PixelNetwork(_Trained):
    """Each row is a flattened square RGB image. `network` is multi-cnn, simple-cnn or a pretrained encoder.

    `rotation` is the most that a training image is turned, in degrees. Other `layers` make
    `scorer_.network` a fine-tuned encoder.
    """

    def __init__(
        self,
        network: str = "multi-cnn",
        architecture: str | None = None,
        branches: int = 1,
        epochs: int = 30,
        patience: int | None = None,
        batch: int = 32,
        optimiser: str = "adam",
        rate: float = 0.001,
        rotation: float = 0.0,
        balance: bool = False,
        layers: tuple[str, ...] = (LOGITS, POOL),
        seed: int = 0,
        device: str = "cpu",
        precision: str = "full",
    ) -> None:
        self.network, self.branches, self.epochs, self.patience = network, branches, epochs, patience
        self.batch, self.optimiser, self.rate, self.rotation = batch, optimiser, rate, rotation
        self.balance, self.seed, self.device = balance, seed, device
        self.architecture, self.layers, self.precision = architecture, layers, precision

    def _checked(self, X: Any, y: Vector) -> tuple[Matrix, Vector]:
        self.n_features_in_ = X[:1].shape[1]  # not validated whole: the pixels may be larger than memory
        return X, np.asarray(y)

    def _fit(self, X: Matrix, targets: Indices, weights: Vector, held_out: InnerFolds) -> Scorer:
        size = math.isqrt(self.n_features_in_ // 3)
        if 3 * size * size != self.n_features_in_:
            raise ValueError("each row must be a flattened square RGB image")
        with seeded(self.seed):
            module = self._untrained(size, len(self.classes_)).to(memory_format=torch.channels_last)

        def forward(rows: Tensor) -> Tensor:
            pixels = rows.view(-1, size, size, 3)
            return module.logits(_rotated(pixels, self.rotation) if module.training and self.rotation else pixels)

        examples = _examples(X, targets, weights, held_out)
        if self.balance:
            examples = replace(examples, weights=_for_balanced_draws(examples))
        schedule = Schedule(
            self.epochs, self.batch, self.optimiser, self.rate, self.patience, self.balance, self.seed, self.precision
        )
        self._train(module, forward, examples, schedule, self.device)
        return NetworkScorer(export(module))

    def _untrained(self, size: int, outputs: int) -> CutNetwork:
        if self.network == "multi-cnn":
            architecture = Architecture(
                "histofuse", self.network, size, {"branches": self.branches}, aliases=_OWN_LAYERS
            )
            outputs = 1 if (self.branches, outputs) == (1, 2) else outputs
        elif self.network == "simple-cnn":
            architecture = Architecture("histofuse", self.network, size, aliases=_OWN_LAYERS)
        else:
            architecture, backbone = load_pretrained(self.network, size, self.architecture)
        try:
            if architecture.library == "histofuse":
                backbone = build_backbone(architecture)
            return CutNetwork(replace(architecture, outputs=outputs), backbone, self.layers)
        except RuntimeError as error:
            raise RecipeError(f"{self.network} cannot take {size} × {size} pixels. Choose a larger size.") from error


def _for_balanced_draws(examples: Examples) -> Vector:
    """The draws make the classes equal in training, so the weights must not do it again. In validation they must."""
    weights = examples.weights.copy()
    for rows, total in ((examples.train, np.mean), (examples.validation, np.sum)):
        for label in np.unique(examples.targets[rows]):
            own = rows[examples.targets[rows] == label]
            weights[own] /= total(weights[own])
    return weights


def _rotated(pixels: Tensor, most_degrees: float) -> Tensor:
    """Each image turned by its own angle, with mirrored edges, so that no black corner marks a turned image."""
    count, size = pixels.shape[:2]
    angles = ((2 * torch.rand(count, 1, 1) - 1) * math.radians(most_degrees)).to(pixels.device)
    across = torch.linspace(-1, 1, size, device=pixels.device)
    down, cosine, sine = across[:, None], angles.cos(), angles.sin()
    grid = torch.stack([cosine * across - sine * down, sine * across + cosine * down], dim=3)
    turned = functional.grid_sample(pixels.permute(0, 3, 1, 2).float(), grid, "bilinear", "reflection", True)
    return turned.permute(0, 2, 3, 1).contiguous()
