import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import histofuse
from histofuse.encoders.devices import choose_hardware
from histofuse.errors import DataError, OutputError
from tests.running import write_table
from tests.slide_files import write_slide


def test_a_row_for_every_input_and_an_answer_for_every_patient(tiny_model, synthetic_files, tmp_path):
    (tmp_path / "cut.png").write_bytes(synthetic_files[0].read_bytes()[:99])
    Image.new("RGB", (64, 64), "white").save(tmp_path / "white.png")
    rows = [
        (synthetic_files[0], "007"),
        (synthetic_files[1], "007"),
        ("white.png", "007"),
        ("cut.png", "8"),
        ("white.png", "9"),
    ]
    histofuse.predict(tiny_model, write_table(tmp_path / "t.csv", rows, ("path", "patient")), out=tmp_path / "p.csv")
    images, patients = (pd.read_csv(tmp_path / name, dtype={"patient": str}) for name in ("p.csv", "p.patients.csv"))
    assert list(images) == ["path", "patient", "predicted", "p_benign", "p_malignant", "status", "reason"]
    assert images["status"][2:].tolist() == ["unfamiliar", "unreadable", "unfamiliar"]
    assert images.loc[3, ["predicted", "p_benign"]].isna().all()
    assert patients[["patient", "images", "images_used"]].to_numpy().tolist() == [
        ["007", 3, 2],
        ["8", 1, 0],
        ["9", 1, 1],
    ]
    assert patients["p_benign"][0] == pytest.approx(images["p_benign"][:2].mean())
    assert patients["status"][1:].tolist() == ["unreadable", "unfamiliar"]
    histofuse.predict(tiny_model, synthetic_files[0], out=tmp_path / "p.csv")
    assert not (tmp_path / "p.patients.csv").exists()


def test_the_model_and_the_versions_are_recorded_beside_the_answers(tiny_model, synthetic_files, tmp_path):
    histofuse.predict(tiny_model, synthetic_files[0], out=tmp_path / "p.csv")
    record = json.loads((tmp_path / "p.run.json").read_text(encoding="utf-8"))
    assert (record["model"], record["versions"]["numpy"]) == (histofuse.load_model(tiny_model).digest, np.__version__)


def test_an_answer_does_not_depend_on_the_other_images(tiny_model, synthetic_files, empty_cache):
    alone = histofuse.predict(tiny_model, synthetic_files[7]).table["p_benign"][0]
    assert histofuse.predict(tiny_model, synthetic_files).table["p_benign"][7] == pytest.approx(alone, abs=1e-5)


def test_answers_do_not_depend_on_the_threads(tiny_model, synthetic, tmp_path, monkeypatch):
    tables = []
    for workers in (1, 7):
        monkeypatch.setenv("HISTOFUSE_CACHE", str(tmp_path / str(workers)))
        tables.append(histofuse.predict(tiny_model, synthetic, workers=workers).table)
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_names_that_a_spreadsheet_would_run_stay_text(tiny_model, synthetic_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", "@SUM(A1).png", "-2+3.png", 'plain, "é".png']
    for name in names:
        shutil.copy(synthetic_files[0], name)
    histofuse.predict(tiny_model, names, out="p.csv")
    histofuse.features(names, "apvec", out="f.csv")
    for file in ("p.csv", "f.csv"):
        with open(file, encoding="utf-8") as table:
            assert [row["path"] for row in csv.DictReader(table)] == [f"'{name}" for name in names[:3]] + names[3:]


def test_no_input_or_earlier_model_is_overwritten(tiny_model, synthetic, synthetic_files, tmp_path):
    table = write_table(tmp_path / "t.csv", [(synthetic_files[0],)], ("path",))
    (tmp_path / "link.csv").symlink_to(table)
    model = shutil.copy(tiny_model, tmp_path / "m.hfm")
    before = table.read_bytes(), model.read_bytes()
    for out in (table, tmp_path / "link.csv", model, tmp_path):
        with pytest.raises(OutputError):
            histofuse.predict(model, table, out=out)
    with pytest.raises(OutputError, match="--overwrite"):
        histofuse.train(synthetic, "colour-only", out=model)
    assert (table.read_bytes(), model.read_bytes()) == before
    histofuse.train(synthetic, "colour-only", out=model, overwrite=True)
    assert histofuse.load_model(model).predictor.method.recipe.name == "colour-only"


def test_a_slide_is_pointed_to_the_slide_command(tiny_model, tmp_path):
    write_slide(tmp_path / "s.tif", (5000, 5000), {(0, 0): np.zeros((64, 64, 3), np.uint8)}, mpp=0.5)
    with pytest.raises(DataError, match="histofuse slide"):
        histofuse.predict(tiny_model, tmp_path / "s.tif")
    assert "histofuse slide" in histofuse.predict(tiny_model, tmp_path).table["reason"][0]


def test_fast_precision_is_used_only_where_it_pays_for_its_start(tiny_model, synthetic, tmp_path):
    def precision_used(images):
        histofuse.predict(tiny_model, images, precision="fast", device="cpu", out=tmp_path / "p.csv")
        return json.loads((tmp_path / "p.run.json").read_text(encoding="utf-8"))["precision"]

    copy = shutil.copytree(synthetic, tmp_path / "copy")
    assert precision_used(synthetic) == "full"
    assert precision_used([synthetic, copy]) == choose_hardware("cpu", "fast").precision
