"""Nothing fitted may depend on a test patient."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import histofuse
from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.evaluation.experiment import Protocol, prepare
from histofuse.extraction.options import Compute
from histofuse.extraction.rows import Rows
from histofuse.fitting.predictor import fit_predictor
from histofuse.fitting.stage import _inner_folds
from histofuse.images.synthetic import write_synthetic_cohort
from histofuse.learning.base import Learner
from histofuse.model.file import _packed
from histofuse.model.schema import to_tables
from tests.running import write_table

RECIPES = [
    "three-channel+features.texture.pca=5+boundary=calibrated+equal=patients+features.texture.weight=1",
    "three-channel+augment.negative=3+augment.positive=2+learner.most_exact=20",
    "three-channel+learner.kind=ann+learner.epochs=3",
    "1-cnn+features.image.pixels=16+learner.epochs=1",
]


def prepared(folder, recipe):
    experiment, (method,), _ = prepare(
        folder, [histofuse.load_recipe(recipe)], DataOptions(), Protocol(SplitOptions()), Compute("cpu")
    )
    return experiment, method


def everything_in(predictor):
    arrays, files = {}, {}
    learned = to_tables([predictor.first, predictor.trust, predictor.familiarity])
    return _packed(learned, arrays, files), {name: array.tobytes() for name, array in arrays.items()}, files


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_fit_is_the_same_whatever_the_test_rows_hold(recipe, synthetic):
    experiment, method = prepared(synthetic, recipe)
    dataset, fold = experiment.dataset, experiment.folds[0]

    def fitted_with_spoilt(rows):
        extracted, table = {}, dataset.cohort.table.copy()
        for key, matrix in dataset.extracted.items():
            values = matrix[:]
            values[rows] = values[rows] * 3 + 1
            extracted[key] = Rows(values, np.arange(len(values)))
        table.loc[rows, ["label", "diagnosis"]] = "benign"
        spoilt = replace(dataset, extracted=extracted, cohort=replace(dataset.cohort, table=table))
        return everything_in(fit_predictor(method, spoilt, fold.train, sensitivity=0.9).predictor)

    clean = fitted_with_spoilt([])
    assert fitted_with_spoilt(fold.test) == clean
    assert fitted_with_spoilt(fold.train[:1]) != clean


def test_outer_and_inner_folds_keep_patients_and_their_copies_whole(synthetic, monkeypatch):
    experiment, method = prepared(synthetic, "colour-only+augment.negative=2+augment.positive=2")
    seen, fit = [], Learner.fit
    monkeypatch.setattr(Learner, "fit", lambda self, X, y, w, inner: seen.append(inner) or fit(self, X, y, w, inner))
    patients = experiment.dataset.patients
    for fold in experiment.folds:
        assert not set(patients[fold.train]) & set(patients[fold.test])
        fit_predictor(method, experiment.dataset, fold.train)
        of_example = np.tile(patients[fold.train], 2)
        assert len(seen[-1]) == 5
        for train, test in seen[-1]:
            assert not set(of_example[train]) & set(of_example[test])
            assert len(train) + 2 * len(test) == len(of_example)


def test_identical_images_under_two_patients_stay_on_one_side(synthetic, tmp_path):
    folder = shutil.copytree(synthetic, tmp_path / "copy")
    one, other = sorted((folder / "benign").iterdir())[:2]
    shutil.copy(next(one.iterdir()), other / "copy.png")
    table = histofuse.evaluate(folder, "colour-only", repeats=6).predictions
    assert table[table["patient"].isin([one.name, other.name])].groupby("repeat")["fold"].nunique().eq(1).all()


def test_labels_shuffled_among_patients_score_at_chance_unless_images_are_split(data, tmp_path):
    files = sorted((data / "breakhis").rglob("*.png"))
    cases = ["".join(filter(str.isdigit, file.name.split("-")[2])) for file in files]
    scores = {"patient": [], "image": []}
    for seed in range(8):
        labels = dict(zip(sorted(set(cases)), np.random.default_rng(seed).permutation(31) % 2, strict=True))
        table = write_table(
            tmp_path / "t.csv", [(file, labels[case], case) for file, case in zip(files, cases, strict=True)]
        )
        for split, found in scores.items():
            overall = histofuse.evaluate(table, "three-channel+equal=patients", split=split).metrics["overall"]
            found.append(overall["scores"]["auc"]["value"])
    assert np.mean(scores["patient"]) == pytest.approx(0.5, abs=0.1)
    assert np.mean(scores["image"]) > 0.65


def test_a_fine_tuned_encoder_is_calibrated_only_on_patients_that_it_did_not_learn_from(
    synthetic, tiny_recipe, monkeypatch
):
    seen, fit = [], Learner.fit
    monkeypatch.setattr(Learner, "fit", lambda self, X, y, w, inner: seen.append(inner) or fit(self, X, y, w, inner))
    histofuse.train(synthetic, f"{tiny_recipe}+features.deep.finetune.epochs=1")
    tuning, calibrating = seen
    assert not set(tuning[0][0]) & {row for _, test in calibrating for row in test}


def test_a_second_cohort_without_ids_is_answered_by_the_model_that_train_makes(synthetic, tmp_path):
    files = sorted(write_synthetic_cohort(tmp_path / "other", patients=4, size=64, seed=9).rglob("*.png"))
    table = write_table(tmp_path / "t.csv", [(file, file.parts[-3]) for file in files], ("path", "label"))
    (model,) = histofuse.evaluate(synthetic, "colour-only", test=table).metrics["models"]
    assert (
        model["held_out_patients"] == histofuse.train(synthetic, "colour-only").predictor.trust.held_out_patients == 8
    )


def test_no_inner_fold_holds_out_the_only_patient_of_a_class():
    groups = np.arange(44) // 4
    targets = np.where(groups == 10, 2, groups % 2)
    folds = _inner_folds(targets, groups, 0)
    assert [set(targets[train]) for train, _ in folds] == [{0, 1, 2}] * 5
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(40))
