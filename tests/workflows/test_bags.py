"""One label and one answer for a slide, a file of features or a group of images."""

import json

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import histofuse
from histofuse.errors import DataError, OptionError, RecipeError
from histofuse.images.synthetic import write_synthetic_cohort
from tests.cohort.test_slide_tiles import feature, ring
from tests.running import write_table
from tests.slide_files import write_slide

CUT = {"mpp": 0.5, "tile": 64}
HEADINGS = ("path", "label", "patient", "annotations")


def auc(result):
    return result.metrics["overall"]["scores"]["auc"]


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """Rows for 32 synthetic slides of 12 tiles. Every other one is malignant, in its first two tiles only."""
    folder = tmp_path_factory.mktemp("slides")
    fields = write_synthetic_cohort(folder / "fields", patients=64, images=12, size=64)
    benign, malignant = (
        [sorted(own.iterdir()) for own in sorted((fields / kind).iterdir())] for kind in ("benign", "malignant")
    )
    (folder / "focus.geojson").write_text(json.dumps([feature("Tumor", [ring(0, 0, 128, 64)])]))
    rows = []
    for number in range(32):
        files = malignant[number][:2] + benign[number][2:] if number % 2 else benign[number]
        tiles = {(at % 4 * 64, at // 4 * 64): histofuse.read_image(file) for at, file in enumerate(files)}
        path = write_slide(folder / f"s{number:02}.tif", (2304, 512), tiles)
        rows.append(
            (path, ("benign", "malignant")[number % 2], f"p{number}", folder / "focus.geojson" if number % 2 else "")
        )
    return rows


@pytest.fixture
def feature_table(tmp_path):
    """60 synthetic files. In a positive one, a twentieth of the tiles is shifted."""
    random, rows = np.random.default_rng(0), []
    for number in range(60):
        values = random.normal(size=(random.integers(40, 80), 16)) + 0.3 * random.normal(size=16)
        values[:3, :4] += 3 * (number % 2)
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file["features"] = values.astype(np.float32)
            file["coords"] = 256 * np.column_stack(np.divmod(np.arange(len(values)), 8))
        rows.append((f"{number}.h5", number % 2, f"p{number // 4}-{number % 2}"))
    return write_table(tmp_path / "slides.csv", rows)


def test_slides_and_a_spreadsheet_give_a_diagnosis_for_each_new_slide(slides, tmp_path):
    table = write_table(tmp_path / "t.csv", [row[:3] for row in slides[:24]])
    result = histofuse.evaluate(table, out=tmp_path / "run", **CUT)
    assert sorted(result.predictions["path"]) == [str(row[0]) for row in slides[:24]]
    assert "24 patients that it had not seen (24 slides)" in result.metrics["summary"]
    tiles = pd.read_csv(tmp_path / "run/tiles.csv")
    assert tiles.groupby("slide").size().tolist() == [12] * 24
    assert "mage accuracy" not in (tmp_path / "run/report.html").read_text(encoding="utf-8")

    histofuse.train(table, out=tmp_path / "m.hfm", **CUT)
    new = write_table(tmp_path / "new.csv", [row[:3] for row in slides[24:]])
    answers = histofuse.predict(tmp_path / "m.hfm", new, out=tmp_path / "p.csv")
    assert roc_auc_score([0, 1] * 4, answers.table["p_malignant"]) > 0.85
    assert len(pd.read_csv(tmp_path / "p.patients.csv")) == 8
    tiles = pd.read_csv(tmp_path / "p.tiles.csv")
    focus = tiles["slide"].isin([str(row[0]) for row in slides[25::2]]) & (tiles["x"] < 128) & (tiles["y"] == 0)
    assert roc_auc_score(focus, tiles["p_malignant"]) > 0.85
    alone = histofuse.predict(tmp_path / "m.hfm", slides[25][0]).table
    assert alone["p_malignant"][0] == pytest.approx(answers.table["p_malignant"][1], abs=1e-5)


def test_outlines_beside_the_diagnosis_score_tiles_and_slides(slides, tmp_path):
    outlined = histofuse.evaluate(
        write_table(tmp_path / "t.csv", slides, HEADINGS), "three-channel+equal=classes", out=tmp_path, **CUT
    )
    assert outlined.predictions["label"].value_counts().to_dict() == {"benign": 352, "malignant": 32}
    by_slide, table = outlined.metrics["by_slide"], outlined.predictions.query("status != 'unfamiliar'")
    peaks = table.groupby("patient")["p_malignant"].apply(lambda own: own.nlargest(3).mean())
    peaks = peaks.reindex([row[2] for row in slides], fill_value=0)
    assert 0.75 < by_slide["auc"]["value"] == pytest.approx(roc_auc_score([0, 1] * 16, peaks))
    inherited = histofuse.evaluate(
        write_table(tmp_path / "u.csv", [row[:3] for row in slides]), "three-channel", bag="none", **CUT
    )
    assert len(inherited.predictions) == 384
    assert auc(inherited)["value"] + 0.15 < auc(outlined)["value"]


def test_a_slide_that_cannot_be_read_loses_no_other_answer(slides, tmp_path):
    model = histofuse.train(write_table(tmp_path / "t.csv", [row[:3] for row in slides[:8]]), "colour-only", **CUT)
    (tmp_path / "cut.svs").write_bytes(b"no slide")
    write_slide(tmp_path / "glass.tif", (2304, 512))
    table = histofuse.predict(model, [tmp_path / "cut.svs", slides[9][0], tmp_path / "glass.tif"]).table
    assert (table["status"] == "unreadable").tolist() == [True, False, True]
    assert table["reason"][2] == "no tissue was found"


@pytest.mark.parametrize("recipe", ["default", "attention"])
def test_feature_files_are_learned_saved_and_answered(recipe, feature_table, tmp_path):
    result = histofuse.evaluate(feature_table, recipe, out=tmp_path / "run")
    assert (auc(result)["value"] > 0.85, result.metrics["baselines"]["colour-only"]) == (True, None)
    assert result.predictions.groupby("patient")["fold"].nunique().eq(1).all()
    trained = histofuse.train(feature_table, recipe, out=tmp_path / "m.hfm")
    assert trained.card.pooling == {"default": "top", "attention": "attention"}[recipe]
    before, after = (histofuse.predict(model, feature_table) for model in (trained, tmp_path / "m.hfm"))
    pd.testing.assert_frame_equal(before.table, after.table)
    assert (len(after.table), len(after.patient_table)) == (60, 30)
    assert after.tile_table.iloc[9][["path", "x", "y"]].tolist() == ["0.h5#9", 256, 256]


def test_bags_with_labels_shuffled_among_patients_score_at_chance(data, tmp_path):
    table, found = pd.read_csv(data / "tcga-brca/slides.csv").iloc[:200], []
    table["path"] = [data / "tcga-brca" / path for path in table["path"]]
    for seed in range(4):
        coins = dict(zip(table["patient"], np.random.default_rng(seed).integers(2, size=len(table)), strict=True))
        table.assign(label=table["patient"].map(coins)).to_csv(tmp_path / "t.csv", index=False)
        result = histofuse.evaluate(tmp_path / "t.csv")
        found.append(auc(result)["value"])
        assert result.metrics["by_status"]["ok"]["share"] == 0
    assert np.mean(found) == pytest.approx(0.5, abs=0.07)


def test_recipes_are_compared_on_bags(feature_table, tmp_path):
    ranking = histofuse.compare(
        feature_table, ["default", "default+learner.pool_tiles=mean"], out=tmp_path / "run"
    ).table
    assert ranking["recipe"][0] == "default"


def test_features_of_another_kind_or_no_numbers_are_refused_by_name(feature_table, synthetic_files, tmp_path):
    model = histofuse.train(feature_table)
    with pytest.raises(DataError, match="trained on files of features"):
        histofuse.predict(model, synthetic_files[0])
    with h5py.File(tmp_path / "7.h5", "r+") as file:
        file["features"][3, 3] = np.nan
    with pytest.raises(DataError, match=r"7\.h5.*not numbers"):
        histofuse.train(feature_table)
    assert histofuse.evaluate(feature_table, skip_unreadable=True).metrics["overall"]["images"] == 59
    with h5py.File(tmp_path / "7.h5", "w") as file:
        file["features"] = np.ones((5, 9))
    for work in (histofuse.train, lambda table: histofuse.predict(model, table)):
        with pytest.raises(DataError, match=r"7\.h5 .*9 features"):
            work(feature_table)


def test_rows_that_share_a_column_are_one_bag(synthetic_files, tmp_path):
    rows = [
        (file, file.parts[-3], file.parts[-2], f"{file.parts[-2]}/{at % 2}") for at, file in enumerate(synthetic_files)
    ]
    table = write_table(tmp_path / "t.csv", rows, ("path", "label", "patient", "Block"))
    result = histofuse.evaluate(table, "three-channel", bag="Block", stress=True, repeats=2)
    assert (len(result.predictions), len(result.tiles)) == (64, 192)
    assert len(histofuse.predict(histofuse.train(table, "three-channel", bag="Block"), table).table) == 32
    assert len(histofuse.evaluate(table, "colour-only", bag="patient").predictions) == 16
    with pytest.raises(RecipeError, match="--bag none"):
        histofuse.train(table, "1-cnn", bag="Block")
    with pytest.raises(RecipeError, match="attention learns from bags"):
        histofuse.train(table, "attention")
    with pytest.raises(OptionError, match="--bag names a column"):
        histofuse.train(synthetic_files[0].parents[2], "colour-only", bag="Block")
    write_table(table, [*rows[:-1], (*rows[-1][:3], rows[0][3])], ("path", "label", "patient", "Block"))
    with pytest.raises(DataError, match="a bag has one label"):
        histofuse.train(table, "colour-only", bag="Block")


def test_bags_that_share_a_flipped_tile_stay_on_one_side(synthetic_files, tmp_path):
    rows = [(file, file.parts[-3], file.parts[-2]) for file in synthetic_files]
    cv2.imwrite(str(tmp_path / "copy.png"), cv2.imread(str(synthetic_files[0]))[::-1])
    table = write_table(tmp_path / "t.csv", [*rows, (tmp_path / "copy.png", *rows[-1][1:])])
    answers = histofuse.evaluate(table, "colour-only", bag="patient", repeats=6).predictions
    pair = answers[answers["patient"].isin([rows[0][2], rows[-1][2]])]
    assert (len(pair), pair.groupby("repeat")["fold"].nunique().max()) == (12, 1)


def test_a_patient_is_not_ok_if_one_of_their_slides_disagrees_or_is_missing(feature_table, tmp_path):
    model = histofuse.train(feature_table, settings={"error_rate": 0.4})
    table = histofuse.predict(model, feature_table).table.sort_values("p_1")
    negatives, positive = table["path"][:8].tolist(), table["path"].iloc[-1]
    for extra, reason in (([], ""), ([positive], "has another answer"), (["gone.h5"], "cannot be read")):
        listed = write_table(tmp_path / "new.csv", [(path, "x") for path in negatives + extra], ("path", "patient"))
        (patient,) = histofuse.predict(model, listed).patient_table.itertuples()
        assert (patient.predicted, patient.status) == ("0", "uncertain" if extra else "ok")
        assert reason in patient.reason


def test_answers_saved_in_another_folder_can_be_read_back(feature_table, tmp_path):
    model = histofuse.train(feature_table)
    first = histofuse.predict(model, feature_table, out=tmp_path / "elsewhere/p.csv").table
    for name in ("p.csv", "p.tiles.csv"):
        np.testing.assert_array_equal(
            histofuse.predict(model, tmp_path / "elsewhere" / name).table["p_1"], first["p_1"]
        )


def test_a_model_of_tiles_shrinks_no_scan_to_one_image(synthetic, synthetic_files, tmp_path):
    cv2.imwrite(str(tmp_path / "scan.jpg"), np.tile(cv2.imread(str(synthetic_files[0])), (2, 40, 1)))
    (row,) = histofuse.predict(histofuse.train(synthetic, "colour-only"), tmp_path / "scan.jpg").table.itertuples()
    assert (row.status, "histofuse slide" in row.reason) == ("unreadable", True)
