"""Gated attention against PyTorch's autograd."""

import numpy as np
import pytest

from histofuse.learning.attention import Parameters, first_parameters, gradients
from histofuse.learning.tile_sample import TileSample

torch = pytest.importorskip("torch")


def logits_in_torch(parameters, tiles, kept):
    hidden = torch.relu(torch.tensor(tiles) @ parameters.embedding + parameters.embedding_bias) * torch.tensor(kept)
    content, gate = (hidden @ parameters.gates + parameters.gates_bias).chunk(2, dim=1)
    attention = torch.softmax((torch.tanh(content) * torch.sigmoid(gate)) @ parameters.attention, dim=0)
    return (attention @ hidden) @ parameters.head + parameters.head_bias


@pytest.mark.parametrize("classes", [2, 3])
def test_gradients_and_scores_are_those_of_pytorch(classes):
    random, columns = np.random.default_rng(0), 1 if classes == 2 else classes
    parameters = Parameters(*(3 * values.astype(float) for values in first_parameters(5, 6, columns, random)))
    batch = TileSample(random.normal(size=(12, 5)), np.array([4, 1, 7]))
    targets, weights, kept = np.arange(3) % classes, random.random(3), (random.random((12, 6)) > 0.25) / 0.75
    tensors = Parameters(*(torch.tensor(values, requires_grad=True) for values in parameters))

    logits = torch.stack([logits_in_torch(tensors, batch.tiles[batch.rows(b)], kept[batch.rows(b)]) for b in range(3)])
    logits = torch.nn.functional.pad(logits, (classes - columns, 0))
    losses = torch.nn.functional.cross_entropy(logits, torch.tensor(targets), reduction="none")
    (losses @ torch.tensor(weights)).backward()
    for ours, theirs in zip(gradients(parameters, batch, targets, weights, kept), tensors, strict=True):
        np.testing.assert_allclose(ours, theirs.grad, atol=1e-10)

    centre, tiles = random.normal(size=5), random.normal(size=(5000, 5))
    expected = logits_in_torch(tensors, (tiles - centre) * 2, np.ones((5000, 6)))
    np.testing.assert_allclose(parameters.scorer(centre, 2)(tiles), expected.detach(), atol=1e-10)
