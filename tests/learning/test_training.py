import numpy as np
import pytest
import torch

from histofuse.learning.pytorch import checkpoints
from histofuse.learning.pytorch.networks import Perceptron, PixelNetwork, _for_balanced_draws, _rotated
from histofuse.learning.pytorch.training import Examples, Schedule, _draw

FOLD = [(np.arange(60), np.arange(60, 80))]


def stripes(count=80, size=16):
    """Noisy images whose class is the direction of their stripes."""
    random, y = np.random.default_rng(0), np.arange(count) % 2
    pattern = np.broadcast_to(120 * (np.arange(size) % 4 < 2), (size, size))
    images = np.where(y[:, None, None], pattern, pattern.T)[..., None] + random.integers(0, 100, (count, size, size, 3))
    return images.astype(np.uint8).reshape(count, -1), y


@pytest.mark.parametrize("branches", [1, 2])
def test_a_cnn_learns_and_its_export_gives_its_validation_scores(branches):
    X, y = stripes()
    network = PixelNetwork(branches=branches, epochs=4, batch=10, rotation=10, balance=True).fit(X, y, held_out=FOLD)
    assert network.score(X[60:], y[60:]) == 1
    assert network.scorer_.network.shape_of("logits")[0] == branches
    np.testing.assert_allclose(network.decision_function(X[60:]), network.held_out_scores_[60:, 0], atol=1e-3)


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_a_killed_run_goes_on_to_the_same_weights(optimiser, tmp_path, monkeypatch):
    X, y = stripes()
    learner = PixelNetwork(epochs=4, batch=10, rotation=10, optimiser=optimiser)
    monkeypatch.setenv("HISTOFUSE_CACHE", str(tmp_path / "whole"))
    whole = learner.fit(X, y, held_out=FOLD).scorer_.network.weights
    monkeypatch.setenv("HISTOFUSE_CACHE", str(tmp_path / "killed"))
    record, recorded = checkpoints.Checkpoint.record, []

    def record_until_killed(self, epoch):
        recorded.append(epoch)
        if len(recorded) == 3:
            raise KeyboardInterrupt
        record(self, epoch)

    monkeypatch.setattr(checkpoints.Checkpoint, "record", record_until_killed)
    with pytest.raises(KeyboardInterrupt):
        learner.fit(X, y, held_out=FOLD)
    assert learner.fit(X, y, held_out=FOLD).scorer_.network.weights == whole
    assert len(recorded) == 5  # only the interrupted epoch ran twice
    assert learner.fit(X, y, held_out=FOLD).scorer_.network.weights == whole
    assert len(recorded) == 5
    assert learner.set_params(seed=1).fit(X, y, held_out=FOLD).scorer_.network.weights != whole


def test_the_ann_stops_six_epochs_after_its_best_and_keeps_the_best():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(80, 30)), random.integers(2, size=80)
    ann = Perceptron(rate=0.02).fit(X, y, held_out=FOLD)
    history, best = ann.notes_["history"], ann.notes_["best_epoch"]
    assert len(history) == best + 6
    assert [own.shape for own in ann.scorer_.weights] == [(30, 10), (10, 2)]
    loss = np.log1p(np.exp(-(2 * y[60:] - 1) * ann.decision_function(X[60:]))).mean()
    assert loss == pytest.approx(history[best - 1]["validation_loss"], abs=1e-4)


def test_balancing_draws_the_smaller_class_again_and_no_validation_row():
    targets = np.array([0] * 9 + [1] * 3)
    examples = Examples(np.zeros((12, 1)), targets, np.ones(12), np.arange(1, 11), np.array([0, 11]))
    drawn = _draw(examples, Schedule(1, 4, "adam", 0.1, balance=True), 0)
    assert np.bincount(drawn, minlength=12).tolist() == [0, *[1] * 8, 4, 4, 0]


def test_rotation_leaves_no_black_corners():
    assert _rotated(torch.full((4, 20, 20, 3), 200, dtype=torch.uint8), 25).min() == pytest.approx(200, abs=0.01)


def test_balanced_draws_are_not_weighed_a_second_time():
    targets = np.array([0, 0, 0, 1, 0, 0, 1])
    examples = Examples(np.zeros((7, 1)), targets, np.where(targets, 2.5, 1), np.arange(4), np.arange(4, 7))
    assert _for_balanced_draws(examples).tolist() == [1, 1, 1, 1, 0.5, 0.5, 1]
