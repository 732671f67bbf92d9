"""Slides and a spreadsheet in; a diagnosis and a map, or a file of features, for each slide out."""

import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import histofuse
from histofuse.cli.commands import app
from histofuse.errors import DataError, OptionError, OutputError, SlideError
from histofuse.extraction import loop
from tests.running import write_table
from tests.slide_files import damage_tile, stained_patch, write_slide

ANSWER = ["predicted", "p_benign", "p_malignant", "status", "reason"]
CUT = {"mpp": 0.5, "tile": 64}


@pytest.fixture(scope="module")
def table(synthetic_files, tmp_path_factory):
    """Two synthetic slides a patient. The lower row of a malignant one is tumour, and the first states no scale."""
    folder, rows = tmp_path_factory.mktemp("slides"), []
    images = [histofuse.read_image(file) for file in synthetic_files]
    images[48:] = [(0.7 * image).astype(np.uint8) for image in images[48:]]  # plain enough for so few patients
    for number in range(16):
        label, own = number // 2 % 2, range(3 * number, 3 * number + 3)
        placed = {(64 * n, 64 * row): images[48 * row * label + at] for row in range(2) for n, at in enumerate(own)}
        write_slide(folder / f"{number}.svs", (512, 256), placed, mpp=0.5 if number else None)
        rows.append((f"{number}.svs", ("benign", "malignant")[label], f"P{number // 2}", "" if number else 0.5))
    return write_table(folder / "slides.csv", rows, ("path", "label", "patient", "mpp"))


@pytest.fixture(scope="module")
def model(table):
    histofuse.train(table, "three-channel", out=table.with_name("bags.hfm"), **CUT)
    return table.with_name("bags.hfm")


def test_diagnoses_and_patients_are_those_of_predict(model, table, tmp_path):
    done = CliRunner().invoke(app, ["slide", str(model), str(table), "--out", str(tmp_path)])
    predicted = histofuse.predict(model, table, out=tmp_path / "p.csv")
    summary = pd.read_csv(tmp_path / "summary.csv")
    pd.testing.assert_frame_equal(summary[["patient", *ANSWER]], pd.read_csv(tmp_path / "p.csv")[["patient", *ANSWER]])
    assert (tmp_path / "patients.csv").read_text() == (tmp_path / "p.patients.csv").read_text()
    page, words = (
        (tmp_path / "2.html").read_text(encoding="utf-8"),
        f"called malignant ({summary['p_malignant'][2]:.1%})",
    )
    assert words in page
    assert f"2: The slide is {words}" in " ".join(done.stdout.split())
    assert "neither it nor its regions have an error bound" in page
    tiles = pd.read_csv(tmp_path / "2.tiles.csv")
    np.testing.assert_allclose(tiles["p_malignant"], predicted.bags[2].evidence[:, 1], atol=1e-7)
    assert tiles["p_malignant"][3:].mean() > tiles["p_malignant"][:3].mean()
    assert tiles["reason"].str.contains("no error bound").all()
    drawn = json.loads((tmp_path / "2.geojson").read_text())["features"]
    names = [own["properties"]["classification"]["name"] for own in drawn]
    assert names == ("evidence of " + tiles["predicted"]).tolist()


def test_a_diagnosis_among_many_unfamiliar_slides_is_doubted_as_in_predict(model, table, tmp_path):
    loaded = histofuse.load_model(model)
    familiarity = replace(loaded.predictor.familiarity, most_share=0.1)
    loaded = replace(loaded, predictor=replace(loaded.predictor, familiarity=familiarity))
    others = [write_slide(tmp_path / f"x{n}.svs", (256, 256), {(0, 0): stained_patch((64, 64), n)}) for n in range(7)]
    slides = [table.with_name("2.svs"), *others]
    histofuse.slide(loaded, slides, out=tmp_path)
    reasons = pd.read_csv(tmp_path / "summary.csv")["reason"].tolist()
    assert reasons == histofuse.predict(loaded, slides).table["reason"].tolist()
    assert "of this run's tissue is unfamiliar" in reasons[0]
    assert "tissue is unfamiliar" in (tmp_path / "2.html").read_text(encoding="utf-8")


def test_overlap_makes_the_map_finer_and_leaves_the_diagnosis(model, table):
    plain, fine = (histofuse.slide(model, table.with_name("2.svs"), overlap=share).maps[0] for share in (0, 0.6))
    assert len(fine.boxes) > 3 * len(plain.boxes)
    assert [fine.summary()[name] for name in ANSWER] == [plain.summary()[name] for name in ANSWER]


def test_empty_and_damaged_slides_are_answered_as_in_predict(model, table, tmp_path):
    write_slide(tmp_path / "empty.svs", (512, 256))
    tile = histofuse.read_image(histofuse.slide(model, table.with_name("2.svs")).maps[0].tile(0))
    damage_tile(write_slide(tmp_path / "torn.svs", (512, 256), {(0, 0): tile, (256, 0): tile}), 300, 0)
    slides = sorted(tmp_path.iterdir())
    histofuse.slide(model, slides, out=tmp_path)
    histofuse.predict(model, slides, out=tmp_path / "p.csv")
    summary = pd.read_csv(tmp_path / "summary.csv")
    pd.testing.assert_frame_equal(summary[ANSWER], pd.read_csv(tmp_path / "p.csv")[ANSWER])
    assert (summary["status"][0], summary["unreadable_tiles"][1] > 0) == ("unreadable", True)


def test_a_diagnosis_harms_no_column_of_the_users_and_goes_with_its_model(model, tiny_model, table, tmp_path):
    slide, file = table.with_name("2.svs"), tmp_path / "summary.csv"
    histofuse.slide(tiny_model, slide, out=tmp_path)
    pd.read_csv(file).assign(status="ok").to_csv(file, index=False)
    histofuse.slide(model, slide, out=tmp_path)
    row = pd.read_csv(file).iloc[0]
    assert (row["status (yours)"], row["status"], np.isnan(row["peak_malignant"])) == ("ok", "uncertain", True)
    histofuse.slide(tiny_model, slide, out=tmp_path)
    row = pd.read_csv(file).iloc[0]
    assert (row["status (yours)"], row[ANSWER].isna().all()) == ("ok", True)


def test_slides_to_feature_files_to_a_diagnosis(table, tmp_path):
    found = histofuse.features(table, ["glcm1", "apvec"], out=tmp_path, **CUT)
    listed = pd.read_csv(tmp_path / "features.csv")
    pd.testing.assert_frame_equal(listed[["label", "patient"]], pd.read_csv(table)[["label", "patient"]])
    model = histofuse.train(write_table(tmp_path / "train.csv", listed.to_numpy()[:12], listed.columns))
    predictions = histofuse.predict(model, found.files[12:])
    assert predictions.table["predicted"].tolist() == listed["label"][12:].tolist()
    assert predictions.tile_table[["x", "y"]][:6].to_numpy().tolist() == [[x, y] for y in (0, 64) for x in (0, 64, 128)]
    other = histofuse.features(found.paths[1], ["glcm1", "apvec"], prepare=["macenko"], out=tmp_path / "other", **CUT)
    with pytest.raises(DataError, match=r"1\.h5 holds .* of glcm1 and apvec \(macenko\)"):
        histofuse.predict(model, other.files)
    with pytest.raises(OptionError, match="files of features"):
        histofuse.slide(model, found.paths[1])


def test_a_feature_file_has_tridents_layout_and_covers_the_strip(tmp_path):
    image = stained_patch((128, 300))
    slide = write_slide(tmp_path / "s.tif", (300, 128), {(0, 0): image}, mpp=0.25, offset=(1000, 500))
    (path,) = histofuse.features(slide, "apvec", out=tmp_path, **CUT).files
    with h5py.File(path) as file:
        assert file["coords"][:].tolist() == [[1000, 500], [1128, 500], [1172, 500]]
        means = [image[:, left : left + 128].mean(axis=(0, 1)) for left in (0, 128, 172)]
        np.testing.assert_allclose(file["features"], means, atol=0.2)
        assert (file["features"].dtype, dict(file["features"].attrs)) == ("f4", {"encoder": "apvec", "name": "s"})
        sides = {"patch_size": 64, "patch_size_level0": 128, "overlap": 0, "level0_width": 2300, "level0_height": 1128}
        scales = {"level0_magnification": 40, "target_magnification": 20}
        assert dict(file["coords"].attrs) == pytest.approx(sides | scales | {"name": "s"})


def test_no_feature_file_takes_the_place_of_another_slides_or_of_the_users(table, tmp_path):
    for case, number in (("a", 1), ("b", 2)):
        (tmp_path / case).mkdir()
        shutil.copy(table.with_name(f"{number}.svs"), tmp_path / case / "HE.svs")
    names = [histofuse.features(tmp_path / case, "apvec", out=tmp_path, **CUT).files[0].name for case in "abba"]
    assert names == ["HE.h5", "HE-2.h5", "HE-2.h5", "HE.h5"]
    (tmp_path / "3.h5").write_text("mine")
    with pytest.raises(OutputError, match="--overwrite"):
        histofuse.features(table.with_name("3.svs"), "apvec", out=tmp_path, **CUT)
    assert (tmp_path / "3.h5").read_text() == "mine"


def test_a_run_that_was_stopped_leaves_whole_files_and_resumes(table, tmp_path, empty_cache, monkeypatch):
    slides, measure, measured = [table.with_name(f"{n}.svs") for n in (1, 2)], loop.measure_here, []

    def counting(blocks, wanted):
        wanted = list(wanted)
        if len(measured) == 8 and not (tmp_path / "again").exists():
            raise KeyboardInterrupt
        measured.extend(wanted)
        return measure(blocks, iter(wanted))

    monkeypatch.setattr(loop, "measure_here", counting)
    with pytest.raises(KeyboardInterrupt):
        histofuse.features(slides, "apvec", out=tmp_path / "out", workers=1, **CUT)
    assert [file.name for file in (tmp_path / "out").iterdir() if file.suffix in (".h5", ".partial")] == ["1.h5"]
    (tmp_path / "again").touch()
    assert len(histofuse.features(slides, "apvec", out=tmp_path / "out", workers=1, **CUT).files) == 2
    assert len(measured) == 12


def test_a_damaged_or_empty_slide_gets_no_feature_file_unasked(table, tmp_path):
    write_slide(tmp_path / "empty.svs", (512, 256))
    damage_tile(write_slide(tmp_path / "torn.svs", (512, 256), {(192, 0): stained_patch((64, 128))}), 300, 0)
    slides = [*sorted(tmp_path.iterdir()), table.with_name("1.svs")]
    with pytest.raises(DataError, match=r"2 of 3 slides have no file\n.*no tile has tissue\n.*damaged tiles"):
        histofuse.features(slides, "apvec", out=tmp_path, **CUT)
    assert [file.name for file in tmp_path.glob("*.h5")] == ["1.h5"]
    found = histofuse.features(slides, "apvec", out=tmp_path, skip_unreadable=True, **CUT)
    with h5py.File(found.files[0]) as file:
        assert (file["coords"][:].tolist(), len(file["features"]), len(found.unreadable)) == ([[192, 0]], 1, 2)


def test_what_slides_need_is_asked_for(table, tmp_path):
    with pytest.raises(OptionError, match="with --mpp"):
        histofuse.features(table, "apvec", out=tmp_path)
    with pytest.raises(OptionError, match="a folder with --out"):
        histofuse.features(table, "apvec", out=tmp_path / "f.csv", **CUT)
    with pytest.raises(SlideError, match="columns path and mpp"):
        histofuse.features(table.with_name("0.svs"), "apvec", out=tmp_path, **CUT)
