"""The one loop that trains every network: seeded, validated, and resumed from its last epoch if it was killed."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from torch.nn import functional

from histofuse.arrays import Indices, Matrix, Vector
from histofuse.encoders.pytorch.devices import TORCH_LOCK, Portions, copy_to, using
from histofuse.errors import RecipeError
from histofuse.extraction.rows import Rows
from histofuse.learning.allocator import while_training
from histofuse.learning.pytorch.checkpoints import Checkpoint, Epoch
from histofuse.progress import progress

TRAINING_VERSION = 1
_VALUES_SCORED_AT_A_TIME = 500_000

Forward = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    optimiser: str
    rate: float
    patience: int | None = None  # epochs without a better validation loss before it stops
    balance: bool = False  # draw the smaller classes again until all are equal
    seed: int = 0
    precision: str = "full"  # or fast, for bfloat16


@dataclass(frozen=True)
class Examples:
    rows: Matrix | Rows
    targets: Indices
    weights: Vector
    train: Indices
    validation: Indices


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed PyTorch, and leave the caller's own random state as it was. Threads share that state, so they take turns."""
    kind = device.partition(":")[0]
    forked = torch.random.fork_rng([]) if kind == "cpu" else torch.random.fork_rng([device], device_type=kind)
    with TORCH_LOCK, forked:
        (torch if device != "cpu" else torch.default_generator).manual_seed(seed % 2**63)
        yield


def train(
    network: nn.Module, forward: Forward, examples: Examples, schedule: Schedule, device: str, identity: object
) -> Checkpoint:
    """Leave `network` with the weights of its best validation loss (with no validation rows, its last).

    `identity` holds whatever changes the result besides the other arguments, such as the augmentation.
    """
    with using(device):
        checkpoint = _train(network.to(device), forward, examples, schedule, device, identity)
        network.cpu().eval()
    return checkpoint


def _train(
    network: nn.Module, forward: Forward, examples: Examples, schedule: Schedule, device: str, identity: object
) -> Checkpoint:
    if schedule.optimiser == "sgd":
        optimiser: torch.optim.Optimizer = torch.optim.SGD(network.parameters(), schedule.rate, momentum=0.9)
    else:
        optimiser = torch.optim.Adam(network.parameters(), schedule.rate, fused=True)
    checkpoint = Checkpoint(_key(network, examples, schedule, (identity, device)), network, optimiser)
    history, learning, scoring = checkpoint.history, Portions(), Portions()
    steps = math.ceil(len(_draw(examples, schedule, 0)) / schedule.batch)
    with while_training.get()(), progress("Training", steps * (schedule.epochs - len(history))) as advance:
        while len(history) < schedule.epochs and len(history) - checkpoint.best_epoch != (schedule.patience or -1):
            network.train()
            with seeded(schedule.seed * 100_003 + len(history), device):
                order = _draw(examples, schedule, len(history))
                loss, gradient = _epoch(forward, optimiser, examples, order, schedule, device, learning, advance)
            if not math.isfinite(loss):
                raise RecipeError("training diverged: the loss is not a number. Lower the learner's `rate`.")
            network.eval()
            checkpoint.record(Epoch(loss, gradient, *_validate(forward, examples, device, scoring)))
    checkpoint.restore_best()
    return checkpoint


def logits_for(forward: Forward, rows: Matrix | Rows, chosen: Indices, device: str, portions: Portions) -> Tensor:
    """Score some rows, with a column for each class."""

    def scored(batch: Matrix, parts: list[slice]) -> Tensor:
        return torch.cat([forward(copy_to(device, batch[part])).cpu() for part in parts])

    step = max(8, _VALUES_SCORED_AT_A_TIME // rows[chosen[:1]].size)
    batches = (rows[chosen[start : start + step]] for start in range(0, len(chosen), step))
    with torch.inference_mode():
        return _a_column_a_class(torch.cat([portions.run(len(batch), partial(scored, batch)) for batch in batches]))


def _a_column_a_class(logits: Tensor) -> Tensor:
    """One sigmoid output is a softmax whose first logit is zero."""
    return functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def _draw(examples: Examples, schedule: Schedule, epoch: int) -> Indices:
    random = np.random.default_rng([schedule.seed, epoch])
    rows = random.permutation(examples.train)
    if not schedule.balance:
        return rows
    classes = [rows[examples.targets[rows] == label] for label in np.unique(examples.targets[rows])]
    largest = max(map(len, classes))
    return random.permutation(np.concatenate([np.resize(members, largest) for members in classes]))


def _epoch(
    forward: Forward,
    optimiser: torch.optim.Optimizer,
    examples: Examples,
    order: Indices,
    schedule: Schedule,
    device: str,
    portions: Portions,
    advance: Callable[[int], None],
) -> tuple[float, float]:
    """The mean loss, and the norm of the last gradient."""

    def backward(batch: list[Matrix], parts: list[slice]) -> Tensor:
        """Sum the gradient over the parts, so that the step is the whole batch's however little fits."""
        optimiser.zero_grad()
        shares = []
        for part in parts:
            rows, targets, weights = (copy_to(device, values[part]) for values in batch)
            with torch.autocast(rows.device.type, torch.bfloat16) if schedule.precision == "fast" else nullcontext():
                logits = forward(rows)
            losses = functional.cross_entropy(_a_column_a_class(logits.float()), targets, reduction="none")
            share = (losses * weights).mean() * (len(rows) / len(batch[0]))
            share.backward()
            shares.append(share.detach())
        return torch.stack(shares).sum()

    total: Tensor | float = 0.0
    # Batches of nearly one size: batch normalisation fails on a last batch of one image.
    batches = np.array_split(order, math.ceil(len(order) / schedule.batch))
    for batch in _loaded(examples, batches, device):
        total += portions.run(len(batch[0]), partial(backward, batch))
        optimiser.step()
        advance(1)
    gradients = [weights.grad for weights in optimiser.param_groups[0]["params"] if weights.grad is not None]
    return float(total) / len(batches), float(nn.utils.get_total_norm(gradients))


def _loaded(examples: Examples, batches: list[Indices], device: str) -> Iterator[list[Matrix]]:
    def load(chosen: Indices) -> list[Matrix]:
        return [examples.rows[chosen], examples.targets[chosen], examples.weights[chosen].astype(np.float32)]

    if device == "cpu":
        yield from map(load, batches)
        return
    with ThreadPoolExecutor(1) as loader:  # the next batch is read while the device works
        upcoming = loader.submit(load, batches[0])
        for chosen in batches[1:]:
            ready, upcoming = upcoming.result(), loader.submit(load, chosen)
            yield ready
        yield upcoming.result()


def _validate(
    forward: Forward, examples: Examples, device: str, portions: Portions
) -> tuple[float | None, float | None]:
    if not len(examples.validation):
        return None, None
    logits = logits_for(forward, examples.rows, examples.validation, device, portions)
    targets, weights = torch.from_numpy(examples.targets[examples.validation]), examples.weights[examples.validation]
    losses, right = functional.cross_entropy(logits, targets, reduction="none"), logits.argmax(dim=1) == targets
    return float(np.average(losses.numpy(), weights=weights)), float(np.average(right.numpy(), weights=weights))


def _key(network: nn.Module, examples: Examples, schedule: Schedule, identity: object) -> str:
    digest = xxhash.xxh3_128(repr((TRAINING_VERSION, asdict(schedule), identity)).encode())
    arrays = [examples.targets, examples.weights, examples.train, examples.validation]
    for array in [*arrays, *(tensor.cpu().numpy() for tensor in network.state_dict().values())]:
        digest.update(array.tobytes())
    for start in range(0, len(examples.rows), 256):
        digest.update(examples.rows[start : start + 256].tobytes())
    return digest.hexdigest()
