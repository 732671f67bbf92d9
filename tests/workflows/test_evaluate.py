import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import histofuse
from histofuse.errors import DataError, OptionError, OutputError, SplitError
from histofuse.images.synthetic import write_synthetic_cohort
from tests.running import rows_of, write_table


def value(scored, name="balanced_patient_accuracy"):
    return scored["scores"][name]["value"]


def used_for_diagnosis(table):
    familiar = table["status"] != "unfamiliar"
    return table[familiar | ~familiar.groupby([table["repeat"], table["patient"]]).transform("any")]


def test_the_files_agree_with_each_other(synthetic, tiny_recipe, tmp_path):
    histofuse.evaluate(synthetic, tiny_recipe, out=tmp_path, repeats=2, stress=True)
    table, metrics = pd.read_csv(tmp_path / "predictions.csv"), json.loads((tmp_path / "metrics.json").read_text())
    assert list(table)[:8] == ["path", "patient", "label", "repeat", "fold", "predicted", "p_benign", "p_malignant"]
    assert table.groupby(["repeat", "path"]).size().tolist() == [1] * 192
    assert ((table["p_malignant"] >= 0.5) == (table["predicted"] == "malignant")).all()
    right = table["label"] == table["predicted"]
    assert value(metrics["overall"], "patient_accuracy") == pytest.approx(right.groupby(table["patient"]).mean().mean())
    assert value(metrics["overall"], "auc") == pytest.approx(roc_auc_score(table["label"], table["p_malignant"]))
    by_fold = right.groupby([table["repeat"], table["fold"]]).mean()
    assert metrics["by_fold"]["deviation"]["image_accuracy"] == pytest.approx(by_fold.std())
    diagnosed = (
        used_for_diagnosis(table).groupby(["repeat", "patient", "label"])["p_malignant"].mean().ge(0.5).reset_index()
    )
    expected = (diagnosed["p_malignant"] == (diagnosed["label"] == "malignant")).mean()
    assert value(metrics["by_patient"]["diagnosis"], "image_accuracy") == pytest.approx(expected)
    colour = histofuse.evaluate(synthetic, "colour-only", repeats=2).metrics
    assert metrics["baselines"]["colour-only"]["scores"] == colour["overall"]["scores"]
    assert set(metrics["stress"]) == {"restained", "blurred", "recompressed"}
    assert value(metrics["stress"]["blurred"], "auc") != value(metrics["overall"], "auc")
    assert "synthetic" in metrics["summary"]
    assert f"Of all the images, {right.mean():.0%} were right" in metrics["summary"]
    assert (
        f"Its AUC is {value(metrics['overall'], 'auc'):.2f} against {value(colour['overall'], 'auc'):.2f}"
        in metrics["verdict"]
    )
    assert "stain" not in metrics["verdict"]


def test_results_follow_the_seed_and_not_the_threads(synthetic):
    one, same, other = (
        histofuse.evaluate(synthetic, "three-channel", **own).predictions
        for own in ({"workers": 1}, {"workers": 3}, {"seed": 1})
    )
    pd.testing.assert_frame_equal(one, same, atol=1e-4)
    assert one["path"].tolist() != other["path"].tolist()


def test_the_papers_method_is_near_its_known_figure_on_real_fields(data):
    overall = histofuse.evaluate(data / "breakhis", "densenet-glcm", repeats=5).metrics["overall"]
    assert (overall["patients"], overall["images"]) == (31, 225)
    assert 0.60 < value(overall) < 0.74  # far above that would be a leak


def test_official_splits_state_what_they_share(data):
    metrics = histofuse.evaluate(data / "breakhis", "three-channel", split_files=data / "breakhis-folds").metrics
    assert [fold["shared_images"] for fold in metrics["by_fold"]["folds"]] == [1, 0, 1, 0, 1]
    assert "5 patients and 1 identical image" in metrics["warnings"][0]
    assert "may have seen" in metrics["summary"]


@pytest.mark.parametrize("two_stage", [False, True])
def test_subtypes_by_magnification(two_stage, data, tmp_path):
    options = {"target": "subtype", "by_magnification": True, "settings": {"two_stage": two_stage}}
    evaluation = histofuse.evaluate(data / "breakhis", "three-channel", out=tmp_path, **options)
    metrics, table = evaluation.metrics, evaluation.predictions
    assert [len(paths) for paths in metrics["data"]["conflicts"]] == [2]
    assert list(metrics["by_magnification"]) == ["40X", "100X", "200X", "400X"]
    assert len(metrics["by_class"]) == len(evaluation.curves["roc"]) == 8
    assert any(own["scores"]["sensitivity"]["low"] is None for own in metrics["by_class"].values())
    np.testing.assert_allclose(table.filter(like="p_").sum(axis=1), 1)
    if two_stage:
        diagnosis = histofuse.evaluate(
            data / "breakhis", "three-channel", **options | {"by_magnification": False}
        ).predictions
        malignant = diagnosis.filter(regex="^p_.*carcinoma").sum(axis=1)
        assert ((malignant >= 0.5) == diagnosis["predicted"].str.contains("carcinoma")).all()


def test_a_class_of_one_patient_is_marked_not_estimable(synthetic_files, tmp_path):
    rows = [
        (file, "rare" if n < 6 else label, patient) for n, (file, label, patient) in enumerate(rows_of(synthetic_files))
    ]
    metrics = histofuse.evaluate(write_table(tmp_path / "t.csv", rows), "three-channel", out=tmp_path).metrics
    assert value(metrics["by_class"]["rare"], "sensitivity") is None
    assert "not estimable" in (tmp_path / "report.html").read_text()


def test_without_patient_ids_only_an_image_split_runs_and_says_so(synthetic_files, tmp_path):
    table = write_table(tmp_path / "t.csv", [row[:2] for row in rows_of(synthetic_files)], ("path", "label"))
    for workflow in (histofuse.evaluate, histofuse.train):
        with pytest.raises(SplitError, match="--split image"):
            workflow(table, "colour-only")
    histofuse.evaluate(table, "colour-only", split="image", out=tmp_path)
    assert all("Patients were ignored" in (tmp_path / name).read_text() for name in ("report.html", "metrics.json"))
    assert set(pd.read_csv(tmp_path / "predictions.csv")["split"]) == {"image"}
    assert not any("atient accuracy" in (tmp_path / name).read_text() for name in ("report.html", "metrics.json"))
    assert "patients were ignored" in repr(histofuse.train(table, "colour-only", split="image"))


def test_a_second_cohort(synthetic, synthetic_files, tmp_path):
    other = sorted(write_synthetic_cohort(tmp_path / "other", patients=6, size=64, seed=9).rglob("*.png"))
    renamed = [(file, label.upper(), f"new {patient}") for file, label, patient in rows_of(other)]
    result = histofuse.evaluate(synthetic, "three-channel", test=write_table(tmp_path / "t.csv", renamed))
    assert (result.metrics["overall"]["patients"], len(result.predictions)) == (6, 36)
    malignant = write_table(tmp_path / "t.csv", renamed[-12:])
    assert (
        value(histofuse.evaluate(synthetic, "three-channel", test=malignant, out=tmp_path).metrics["overall"]) is None
    )
    with pytest.raises(SplitError, match="shares 0 patients and 1 identical image"):
        histofuse.evaluate(
            synthetic,
            "three-channel",
            test=write_table(tmp_path / "t.csv", [*renamed, (synthetic_files[0], "benign", "x")]),
        )
    with pytest.raises(SplitError, match="shares 16 patients"):
        histofuse.evaluate(synthetic, "three-channel", test=synthetic)


def test_unreadable_images_are_listed_together_and_the_rest_stay_cached(synthetic, tmp_path, empty_cache):
    folder = shutil.copytree(synthetic, tmp_path / "copy")
    for file in sorted(folder.rglob("*.png"))[::40]:
        file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(DataError, match=r"(?s)3 of 96 images cannot be read(.*\.png){3}.*other 93 are cached"):
        histofuse.evaluate(folder, "three-channel", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    metrics = histofuse.evaluate(folder, "three-channel", skip_unreadable=True).metrics
    assert (len(metrics["data"]["unreadable"]), metrics["run"]["from_cache"], metrics["overall"]["images"]) == (
        3,
        93,
        93,
    )


def test_the_report_says_when_the_svm_is_approximate(synthetic, tmp_path):
    histofuse.evaluate(synthetic, "three-channel+learner.most_exact=20", out=tmp_path, split="holdout")
    assert "Nyström" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_refusals_before_any_work(synthetic, synthetic_files, tmp_path):
    with pytest.raises(OutputError, match="is an input"):
        histofuse.evaluate(write_table(tmp_path / "predictions.csv", rows_of(synthetic_files)), out=tmp_path)
    with pytest.raises(OptionError, match="Did you mean 'folds'"):
        histofuse.evaluate(synthetic, fold=3)
    with pytest.raises(OptionError, match="needs the magnification"):
        histofuse.evaluate(synthetic, by_magnification=True)
    with pytest.raises(SplitError, match="--folds 8"):
        histofuse.evaluate(synthetic, folds=10)


def test_pcam_as_hdf5_with_its_own_split(synthetic_files, tmp_path):
    for number, part in enumerate(("train", "valid", "test")):
        files, stem = synthetic_files[number::3], f"{tmp_path}/camelyonpatch_level_2_split_{part}"
        with h5py.File(f"{stem}_x.h5", "w") as x, h5py.File(f"{stem}_y.h5", "w") as y:
            x["x"] = [histofuse.read_image(file) for file in files]
            y["y"] = np.array([file.parts[-3] == "malignant" for file in files], np.uint8).reshape(-1, 1, 1, 1)
    evaluation = histofuse.evaluate(tmp_path, "three-channel", split="official", out=tmp_path / "run")
    assert evaluation.predictions["path"].str.contains("test_x.h5#").tolist() == [True] * 32
    assert value(evaluation.metrics["overall"], "auc") > 0.8
    assert "no patient ids" in evaluation.metrics["warnings"][0]


def test_the_order_of_a_tables_rows_changes_nothing(synthetic_files, tmp_path):
    tables = [write_table(tmp_path / f"{step}.csv", rows_of(synthetic_files[::step])) for step in (1, -1)]
    recipe = "three-channel+learner.most_exact=10+learner.landmarks=16"
    pd.testing.assert_frame_equal(*(histofuse.evaluate(table, recipe).predictions for table in tables))


def test_an_untested_class_is_named_beside_the_score(synthetic_files, tmp_path):
    rows = [
        (path, "rare" if patient == "patient-01" else label, patient)
        for path, label, patient in rows_of(synthetic_files)
    ]
    metrics = histofuse.evaluate(write_table(tmp_path / "cases.csv", rows), "colour-only", split="holdout").metrics
    assert "No image of rare was tested" in metrics["warnings"][-1]
    assert not any("mistakes" in note for note in metrics["notes"])


def test_in_two_stages_a_patient_is_answered_as_predict_would(data):
    result = histofuse.evaluate(data / "breakhis", "three-channel+two_stage=true", target="subtype")
    used = used_for_diagnosis(result.predictions)
    assert len(used) < len(result.predictions)
    malignant = used.filter(like="_carcinoma").sum(axis=1).groupby(used["patient"]).mean()
    answers = {row["patient"]: row["diagnosis"] for row in result.metrics["by_patient"]["patients"] if row["diagnosis"]}
    assert len(answers) > 20
    assert {name: own.endswith("carcinoma") for name, own in answers.items()} == (
        malignant[list(answers)] >= 0.5
    ).to_dict()
