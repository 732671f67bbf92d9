import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histofuse.cohort import splits
from histofuse.cohort.duplicates import without_conflicts
from histofuse.cohort.layouts import breakhis
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.cohort.splits import grouped_folds, joined, linked_groups, overlap, split_cohort
from histofuse.errors import DataError, OptionError, SplitError
from tests.cohort.builders import cohort_of, cohort_with, column, touch, written


@pytest.fixture(scope="module")
def all_of_breakhis(data, tmp_path_factory):
    names = [line.split("|")[0] for line in (data / "breakhis-folds/dsfold1.txt").read_text().split()]
    return touch(tmp_path_factory.mktemp("breakhis"), *names)


def held_out(cohort, folds, name="path"):
    return [frozenset(cohort.table[name].iloc[fold.test]) for fold in folds]


def test_only_identical_images_with_different_labels_are_left_out():
    cohort = cohort_of(list("abaaabab"), list("12345678"))
    keep, left_out = without_conflicts(cohort, np.array([2**63, 2**63, 2**63, 5, 5, 0, 0, 9], dtype=np.uint64))
    assert (keep.tolist(), left_out) == ([3, 4, 5, 6, 7], [["0.png", "1.png", "2.png"]])


def test_identical_images_chain_patients_and_blank_ones_do_not():
    cohort, fingerprints = cohort_of(list("aaaabb"), list("122345")), np.array([7, 7, 8, 8, 0, 0])
    assert linked_groups(cohort, fingerprints).tolist() == [0, 0, 0, 0, 1, 2]
    assert linked_groups(cohort, fingerprints, by="image").tolist() == [0, 0, 1, 1, 2, 3]
    assert overlap(cohort, np.array([0, 2, 4]), np.array([1, 3, 5]), fingerprints) == (1, 2)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1), st.integers(2, 5), st.integers(0, 9))
def test_folds_divide_whole_groups_and_none_is_empty(rows, count, seed):
    targets, groups = np.array(rows + [(0, 20 + extra) for extra in range(count - 1)]).T
    folds = grouped_folds(targets, groups, count, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(groups)))
    for train, test in folds:
        assert len(test)
        assert len(train) + len(test) == len(groups)
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("groups_in_all", [11, 80, 4000])
@pytest.mark.parametrize("mixed_share", [0, 0.3])
def test_each_class_has_as_many_groups_in_every_fold(groups_in_all, mixed_share):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(groups_in_all), random.integers(2, 40, groups_in_all))
    targets = random.choice(3, groups_in_all, p=[0.6, 0.3, 0.1])[groups]
    targets[(random.random(groups_in_all) < mixed_share)[groups] & (np.arange(len(groups)) % 2 == 0)] = 0
    folds = grouped_folds(targets, groups, 5, 1)
    counts = [[len(set(groups[test][targets[test] == target])) for _, test in folds] for target in range(3)]
    assert np.ptp(counts, axis=1).max() <= 1


def test_breakhis_folds_are_even_and_vary_with_the_seed(all_of_breakhis):
    cohort = load_cohort(all_of_breakhis)
    folds = split_cohort(cohort, SplitOptions(repeats=10)) + split_cohort(cohort, SplitOptions(seed=1, repeats=10))
    assert [(fold.repeat, fold.fold) for fold in folds[4:6]] == [(1, 5), (2, 1)]
    assert all(len(fold.test) == pytest.approx(7909 / 5, rel=0.15) for fold in folds)
    sets = held_out(cohort, folds, "patient")
    assert len(set(sets)) == 100
    # Two independent folds of a fifth of the patients share a fifth of theirs.
    assert np.mean([max(len(first & other) for other in sets[5:10]) / len(first) for first in sets[:5]]) < 0.5


def test_rare_subtypes_are_always_learned_from_some_case(all_of_breakhis):
    cohort = load_cohort(all_of_breakhis, DataOptions(target="subtype"))
    folds = split_cohort(cohort, SplitOptions(repeats=10)) + split_cohort(cohort, SplitOptions("holdout", repeats=10))
    assert {len(set(cohort.targets[fold.train])) for fold in folds} == {8}
    assert len(split_cohort(cohort_with(a=6, b=2, c=1), SplitOptions())) == 5


@pytest.mark.parametrize("split", ["patient", "holdout", "image"])
def test_a_split_does_not_depend_on_the_order_of_the_rows(split):
    cohort, random, options = cohort_with(a=12, b=14), np.random.default_rng(0), SplitOptions(split, repeats=2)
    fingerprints, order = np.arange(len(cohort)), random.permutation(len(cohort))
    fingerprints[[3, 20]] = 7, 25
    shuffled = cohort.take(order)
    folds = split_cohort(cohort, options, fingerprints)
    assert held_out(cohort, folds) == held_out(shuffled, split_cohort(shuffled, options, fingerprints[order]))
    assert any(fold.shared_patients and fold.shared_images for fold in folds) == (split == "image")


def test_a_leak_in_a_patient_split_would_be_caught(monkeypatch):
    monkeypatch.setattr(splits, "linked_groups", lambda cohort, *_, **__: np.arange(len(cohort)))
    with pytest.raises(SplitError, match="on both sides"):
        split_cohort(cohort_with(a=5, b=5), SplitOptions())


def test_holdout_follows_patients_or_a_papers_protocol(all_of_breakhis):
    cohort = load_cohort(all_of_breakhis)
    draws = held_out(cohort, split_cohort(cohort, SplitOptions("holdout", repeats=3)), "patient")
    assert (len(set(draws)), {len(draw) for draw in draws}) == (3, {21})
    folds = split_cohort(cohort, SplitOptions("holdout", repeats=5, by="specimen", test_share=26 / 82))
    for slides in held_out(cohort, folds, "specimen"):
        assert (len(slides), sum(slide.startswith("SOB_B") for slide in slides)) == (26, 8)
    assert any(fold.shared_patients for fold in folds)
    (fold,) = split_cohort(cohort, SplitOptions("holdout", by="image", test_share=0.2), np.ones(7909, dtype=int))
    assert (np.bincount(cohort.targets[fold.test]).tolist(), fold.shared_images) == ([496, 1086], 1582)


def test_the_official_breakhis_splits_share_six_to_eight_cases(all_of_breakhis, data):
    cohort = load_cohort(all_of_breakhis)
    folds = split_cohort(cohort, SplitOptions("official", files=[data / "breakhis-folds"]))
    assert [fold.repeat for fold in folds] == [1, 2, 3, 4, 5]
    assert all(6 <= fold.shared_patients <= 8 for fold in folds)
    assert len(folds[0].test) == (data / "breakhis-folds/dsfold1.txt").read_text().count("|test")
    with pytest.raises(SplitError, match="histofuse download breakhis-folds"):
        split_cohort(cohort, SplitOptions("official"))


def test_an_official_split_from_folders_or_a_table(tmp_path):
    cohort = load_cohort(touch(tmp_path, "d/test/0/a.png", "d/train/0/a.png", "d/valid/1/c.png") / "d")

    def sides(text=None):
        (fold,) = split_cohort(cohort, SplitOptions("official", files=[written(tmp_path, text)] if text else []))
        return fold.train.tolist(), fold.test.tolist(), fold.shared_patients

    assert sides() == ([1, 2], [0], 0)
    assert sides("Path;Split\ntest\\0\\a.png;train\nd/train/0/a.png;Test\nc.png;val\n") == ([0, 2], [1], 0)
    with pytest.raises(SplitError, match="leaves out 2 images"):
        sides("path,split\na.png,test\nc.png,train\n")
    with pytest.raises(DataError, match="another part\n  row 2"):
        sides("path,split\nc.png,test\nc.png,train\n")
    with pytest.raises(DataError, match=r"line 2 of cases.csv"):
        sides("a.png|40|1|train\nc.png|40\n")


def test_data_without_patients_needs_an_image_split():
    cohort = cohort_of(list("ab") * 5, [""] * 10)
    for split in ("patient", "holdout"):
        with pytest.raises(SplitError, match=r"(?s)class/patient/image.*--patient-pattern.*--split image"):
            split_cohort(cohort, SplitOptions(split))
    assert [(len(fold.test), fold.shared_patients) for fold in split_cohort(cohort, SplitOptions("image"))] == [
        (2, 0)
    ] * 5


def test_too_few_patients_are_told_what_works():
    cohort = cohort_with(a=9, b=3)
    with pytest.raises(SplitError, match=r"3 patients with 'b' images.*--folds 3, or --split holdout"):
        split_cohort(cohort, SplitOptions())
    for fold in split_cohort(cohort, SplitOptions(folds=3)) + split_cohort(cohort, SplitOptions("holdout")):
        assert set(cohort.targets[fold.test]) == {0, 1}
    with pytest.raises(SplitError, match=r"1 patient with 'b' images .patients who share an identical"):
        split_cohort(cohort, SplitOptions("holdout"), cohort.targets)


def test_joined_cohorts_know_their_common_patients():
    names = ["SOB_B_A-14-22549AB-40-001.png", "x.png", "SOB_B_A-14-22549G-40-001.png", "y.png", "z.png"]
    assert breakhis.parse_name(names[0]).specimen != breakhis.parse_name(names[2]).specimen
    both = joined(
        cohort_of(["a", "b"], ["one", "P7"], names[:2]), cohort_of(["A", "A", "A"], ["1", "p7", "8"], names[2:])
    )
    assert column(both, "patient") == ["one", "P7", "one", "P7", "8"]
    assert both.targets.tolist() == [0, 1, 0, 0, 0]
    (fold,) = split_cohort(both, SplitOptions("official"))
    assert (fold.test.tolist(), fold.shared_patients) == ([2, 3, 4], 2)


@pytest.mark.parametrize(
    "options",
    [
        {"split": "patients"},
        {"folds": 1},
        {"repeats": 0},
        {"seed": -1},
        {"test_share": 1},
        {"files": ["a"]},
        {"by": "image"},
    ],
)
def test_bad_split_options_are_refused(options):
    with pytest.raises(OptionError):
        SplitOptions(**options)
