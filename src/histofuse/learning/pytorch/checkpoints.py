"""A training run's state after each epoch, kept in the cache."""

import json
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn

from histofuse.storage import keep, kept


class Epoch(NamedTuple):
    loss: float
    gradient: float
    validation_loss: float | None
    validation_accuracy: float | None


class Checkpoint:
    """Loads a saved state into the network and optimiser, if there is a whole one under `key`."""

    def __init__(self, key: str, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self._key = key
        self._network, self._optimiser = network, optimiser
        self.history: list[Epoch] = []
        self._best: dict[str, Tensor] = {}
        if content := kept("checkpoints", key):
            self._load(safetensors.torch.load(content))

    @property
    def best_epoch(self) -> int:
        """Counted from 1."""
        losses = [epoch.validation_loss for epoch in self.history if epoch.validation_loss is not None]
        return losses.index(min(losses)) + 1 if losses else len(self.history)

    def record(self, epoch: Epoch) -> None:
        self.history.append(epoch)
        if self.best_epoch == len(self.history):
            self._best = {name: tensor.to("cpu", copy=True) for name, tensor in self._network.state_dict().items()}
        moments = self._optimiser.state_dict()["state"]
        self._save(
            {f"now/{name}": tensor for name, tensor in self._network.state_dict().items()}
            | {f"moments/{index}/{name}": tensor for index, state in moments.items() for name, tensor in state.items()}
        )

    def restore_best(self) -> None:
        """End the run. Only what a repeat of it needs stays on disk."""
        self._network.load_state_dict(self._best)
        self._save({})

    def _save(self, tensors: dict[str, Tensor]) -> None:
        tensors |= {f"best/{name}": tensor for name, tensor in self._best.items()}
        tensors["history/json"] = torch.frombuffer(bytearray(json.dumps(self.history).encode()), dtype=torch.uint8)
        keep(
            "checkpoints",
            self._key,
            safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()}),
        )

    def _load(self, tensors: dict[str, Tensor]) -> None:
        def part(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        self.history += [Epoch(*epoch) for epoch in json.loads(tensors["history/json"].numpy().tobytes())]
        self._best = part("best/")
        if now := part("now/"):
            self._network.load_state_dict(now)
        for index, weights in enumerate(self._optimiser.param_groups[0]["params"]):
            for name, tensor in part(f"moments/{index}/").items():
                # A moment must lie in memory as its weights do: fused optimisers take that for granted.
                like = torch.empty_like(weights) if tensor.shape == weights.shape else tensor.to(weights.device)
                self._optimiser.state[weights][name] = like.copy_(tensor)
