"""The bag learners, on synthetic tiles."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from histofuse.learning import tile_sample
from histofuse.learning.attention import GatedAttention
from histofuse.learning.bag_svm import BagSVM
from histofuse.learning.bags import mean_tile
from histofuse.learning.calibration import logits_of
from histofuse.learning.svm import KernelSVM


class BagsInMemory:
    """`Bags` from a matrix for each."""

    def __init__(self, bags):
        self._bags = [np.asarray(tiles, dtype=np.float32) for tiles in bags]
        self.sizes = np.array([len(tiles) for tiles in self._bags], dtype=np.intp)
        self.means = np.array([mean_tile(tiles) for tiles in self._bags])

    def __len__(self):
        return len(self._bags)

    def __getitem__(self, bag):
        return self._bags[bag]


def squared(**settings):
    return KernelSVM(loss="squared", C=3, gamma_factor=0.3, **settings)


LEARNERS = {
    "auto": lambda: BagSVM(squared()),
    "mean": lambda: BagSVM(squared(), "mean"),
    "top": lambda: BagSVM(squared(), "top"),
    "hinge": lambda: BagSVM(KernelSVM()),
    "linear mean": lambda: BagSVM(KernelSVM("linear"), "mean"),
    "linear top": lambda: BagSVM(KernelSVM("linear"), "top"),
    "attention": lambda: GatedAttention(learning_rate=0.005, epochs=10),
}
each_learner = pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)


def synthetic(seed, count=60, size=20, share=0.5, shift=4.0, stain=0.2, classes=2, width=8):
    """In a bag of class c > 0, the first `share` of the tiles are shifted along axis c. Each bag has its own stain."""
    random, targets, bags = np.random.default_rng(seed), np.arange(count) % classes, []
    for target in targets:
        tiles = random.normal(size=(size, width)) + stain * random.normal(size=width)
        tiles[: round(share * size), target] += shift * (target > 0)
        bags.append(tiles / np.sqrt(width))
    return BagsInMemory(bags), targets


def folds(count, parts=3):
    return [(np.setdiff1d(np.arange(count), test), test) for test in np.array_split(np.arange(count), parts)]


def fitted(learner, bags, targets):
    return learner.fit(bags, targets, np.ones(len(bags)), folds(len(bags)))


def scores_of(learner, bags):
    return np.array([learner.scorer_(bags[bag]) for bag in range(len(bags))])


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("classes", [2, 3])
def test_new_bags_and_their_telling_tiles_are_found(name, classes):
    share = 0.1 if name.endswith("top") else 0.5
    learner = fitted(LEARNERS[name](), *synthetic(0, share=share, classes=classes))
    bags, targets = synthetic(1, share=share, classes=classes)
    scores = scores_of(learner, bags)
    assert scores.shape == learner.held_out_scores_.shape == (60, 1 if classes == 2 else 3)
    assert (logits_of(scores).argmax(axis=1) == targets).mean() > 0.9
    for target in range(1, classes):
        tiles = [logits_of(learner.scorer_.tile_scores(bags[bag])) for bag in np.flatnonzero(targets == target)]
        assert roc_auc_score(np.tile(np.arange(20) < 20 * share, len(tiles)), np.vstack(tiles)[:, target]) > 0.85
    json.dumps(learner.notes_, allow_nan=False)


@each_learner
def test_held_out_scores_are_on_the_scale_of_new_bags(make):
    learner = fitted(make(), *synthetic(0, count=120))
    bags, targets = synthetic(1, count=120)
    new = scores_of(learner, bags)
    for target in (0, 1):
        assert learner.held_out_scores_[targets == target].mean() == pytest.approx(new[targets == target].mean(), 0.4)


@pytest.mark.parametrize("name", ["mean", "top", "linear top", "attention"])
def test_a_held_out_score_owes_nothing_to_the_labels_of_its_fold(name):
    bags, targets = synthetic(0)
    train, test = folds(60)[0]
    scores = [
        LEARNERS[name]().fit(bags, labels, np.ones(60), [(train, test)]).held_out_scores_
        for labels in (targets, np.where(np.arange(60) < 20, 1 - targets, targets))
    ]
    assert np.isfinite(scores[0][test]).all()
    assert np.isnan(scores[0][train]).all()
    np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("name", ["auto", "attention"])
def test_shuffled_labels_give_chance(name):
    bags, targets = synthetic(0, count=240, size=8, width=64, stain=1)
    targets = np.random.default_rng(0).permutation(targets)
    assert 0.38 < roc_auc_score(targets, fitted(LEARNERS[name](), bags, targets).held_out_scores_) < 0.62


@pytest.mark.parametrize(
    ("data", "pooling"),
    [
        ({"share": 1, "shift": 0.8, "stain": 0.1}, "mean"),
        ({"share": 0.1, "shift": 6, "stain": 0.5, "size": 30}, "top"),
        ({"share": 0.01, "shift": 6, "stain": 0.3, "size": 1000}, "top"),
        ({"share": 0.1, "shift": 6, "stain": 0.5, "size": 30, "width": 96}, "top"),
    ],
    ids=["fills the bag", "a tenth", "a hundredth", "a tenth of normalised tiles"],
)
def test_auto_takes_the_pooling_that_suits_the_finding(data, pooling):
    learner = fitted(BagSVM(squared()), *synthetic(0, **data))
    bags, targets = synthetic(1, **data)
    assert learner.notes_["pooling"] == pooling
    assert roc_auc_score(targets, scores_of(learner, bags)) > 0.95


@each_learner
def test_results_depend_on_the_seed_alone_and_the_bags_are_left_as_they_were(make):
    bags, targets = synthetic(0, count=12, size=200)
    for bag in range(12):
        bags[bag].flags.writeable = False
    first, second = (fitted(make(), bags, targets) for _ in range(2))
    np.testing.assert_array_equal(first.held_out_scores_, second.held_out_scores_)
    np.testing.assert_array_equal(scores_of(first, bags), scores_of(second, bags))


@each_learner
@pytest.mark.parametrize("sizes", [(1, 1), (1, 7, 2, 40)])
@pytest.mark.parametrize("constant", [False, True])
def test_a_few_tiny_bags_without_inner_folds_give_finite_scores(make, sizes, constant):
    random = np.random.default_rng(0)
    bags = BagsInMemory([random.normal(size=(size, 3)) * (not constant) for size in sizes])
    learner = make().fit(bags, np.arange(len(bags)) % 2, np.ones(len(bags)), [])
    assert np.isnan(learner.held_out_scores_).all()
    assert np.isfinite(scores_of(learner, bags)).all()
    assert np.isfinite(learner.scorer_.tile_scores(bags[1])).all()


@each_learner
def test_weights_move_the_boundary(make):
    bags, targets = synthetic(0, shift=0)
    light, heavy = (make().fit(bags, targets, np.where(targets, weight, 2 - weight), []) for weight in (0.2, 1.8))
    new = synthetic(1, shift=0)[0]
    assert scores_of(light, new).mean() < 0 < scores_of(heavy, new).mean()


@pytest.mark.parametrize("name", ["mean", "linear mean"])
def test_tile_scores_of_the_mean_average_to_the_bag_and_lead_to_the_training_centre(name):
    bags, targets = synthetic(0)
    scorer, centre = fitted(LEARNERS[name](), bags, targets).scorer_, bags.means.mean(axis=0)
    tiles = np.vstack([bags[1], centre])
    scores = scorer.tile_scores(tiles)
    np.testing.assert_allclose(scores.mean(axis=0), scorer(tiles), atol=1e-4)
    np.testing.assert_allclose(scores[-1], scorer(centre[None]), atol=0.01)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["mean", "top", "attention"])
def test_scoring_a_huge_bag_needs_less_memory_than_the_bag(name):
    scorer = fitted(LEARNERS[name](), *synthetic(0, count=12, width=64)).scorer_
    tiles = np.random.default_rng(0).random((100_000, 64), dtype=np.float32)
    assert peak_bytes(lambda: (scorer(tiles), scorer.tile_scores(tiles))) < tiles.nbytes / 2


def test_the_sample_is_bounded_and_thins_only_the_largest_bags(monkeypatch):
    monkeypatch.setattr(tile_sample, "MOST_VALUES", 200)
    bags = BagsInMemory([np.c_[np.full(size, size), np.arange(size)] for size in (500, 3, 90, 17)])
    sample = tile_sample.sample_tiles(bags, np.random.default_rng(0), lambda tiles: tiles)
    assert sample.sizes.tolist() == [40, 3, 40, 17]
    np.testing.assert_array_equal(sample.tiles[:, 0], sample.spread(bags.sizes))
    assert len(np.unique(sample.tiles, axis=0)) == 100
    assert sample.tiles[sample.rows(0), 1].max() > 400


def test_the_scorers_import_no_training_library():
    code = "import sys, histofuse.learning.bags; sys.exit(bool({'sklearn', 'torch'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
