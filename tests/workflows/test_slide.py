import json
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import tifffile

import histofuse
from histofuse.errors import DataError, OptionError, SlideError
from histofuse.images.tissue import tissue_mask
from tests.running import rows_of, run_after, write_table
from tests.slide_files import damage_tile, write_slide


@pytest.fixture(scope="module")
def patches(synthetic_files):
    return {
        (64 * (3 + 2 * n), 64 * (2 + n % 3)): histofuse.read_image(file) for n, file in enumerate(synthetic_files[::8])
    }


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_40000_pixel_slide_of_real_patches_is_mapped_to_the_tile_in_under_2_gb(idc_model, idc_unseen, tmp_path):
    images = {file: image for file in idc_unseen[::3] if (image := histofuse.read_image(file)).shape[:2] == (50, 50)}
    files = [file for file, image in images.items() if tissue_mask(image, 1.0).mean() > 0.9 and image.mean() < 200]
    cells = np.random.default_rng(0).choice(800 * 800, len(files), replace=False)
    placed = {(50 * int(cell % 800), 50 * int(cell // 800)): file for cell, file in zip(cells, files, strict=True)}
    write_slide(
        tmp_path / "big.tif", (40_000, 40_000), {place: images[file] for place, file in placed.items()}, mpp=1.0
    )
    peak = "print([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"
    done = run_after("", "slide", idc_model, tmp_path / "big.tif", "--out", tmp_path, epilogue=peak)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[-1]) < 2_000_000
    tiles = pd.read_csv(tmp_path / "big.tiles.csv")
    places = list(zip(tiles["x"], tiles["y"], strict=True))
    assert len(placed) > 150
    assert set(places) == set(placed)
    alone = histofuse.predict(idc_model, [placed[place] for place in places]).table
    np.testing.assert_allclose(tiles["own_malignant"], alone["own_malignant"], atol=1e-4)  # the neighbours differ
    drawn = pd.DataFrame(
        own["properties"]["measurements"] for own in json.loads((tmp_path / "big.geojson").read_text())["features"]
    )
    assert list(drawn) == ["p_benign", "p_malignant", "own_benign", "own_malignant"]
    np.testing.assert_allclose(drawn, tiles[list(drawn)], atol=1e-5)


def test_the_files_of_a_slide_with_an_offset_scan_region(tiny_model, patches, tmp_path):
    write_slide(tmp_path / "s.tif", (3072, 2560), patches, mpp=0.5, offset=(512, 256))
    (mapped,) = histofuse.slide(tiny_model, tmp_path / "s.tif", out=tmp_path).maps
    tiles, summary = pd.read_csv(tmp_path / "s.tiles.csv"), pd.read_csv(tmp_path / "summary.csv").iloc[0]
    assert list(tiles) == [
        "x",
        "y",
        "width",
        "height",
        "path",
        "predicted",
        "p_benign",
        "p_malignant",
        "status",
        "reason",
    ]
    assert mapped.bounds[:2] == (512, 256)
    features = json.loads((tmp_path / "s.geojson").read_text())["features"]
    assert len(features) == len(patches)
    for feature, tile in zip(features, tiles.itertuples(), strict=True):
        ring, properties = feature["geometry"]["coordinates"][0], feature["properties"]
        assert (ring[0], ring[2], ring[4]) == ([tile.x - 512, tile.y - 256], [tile.x - 448, tile.y - 192], ring[0])
        assert properties["classification"]["name"] == (tile.predicted if tile.status == "ok" else tile.status)
        assert properties["measurements"]["p_malignant"] == pytest.approx(tile.p_malignant, abs=1e-5)
    assert summary["share_not_judged"] == pytest.approx((tiles["status"] != "ok").mean())
    assert summary[["share_benign", "share_malignant", "share_not_judged"]].sum() == pytest.approx(1)
    assert summary["tissue_mm2"] == pytest.approx(len(patches) * 0.032**2, rel=0.3)


def test_tiles_are_cut_at_the_models_scale(tiny_model, patches, tmp_path):
    doubled = {(2 * x, 2 * y): np.kron(patch, np.ones((2, 2, 1), np.uint8)) for (x, y), patch in patches.items()}
    write_slide(tmp_path / "fine.tif", (6144, 5120), doubled, mpp=0.25)
    write_slide(tmp_path / "same.tif", (3072, 2560), patches, mpp=0.5)
    fine, same = histofuse.slide(tiny_model, tmp_path).maps
    np.testing.assert_array_equal(fine.boxes, 2 * same.boxes)
    np.testing.assert_allclose(fine.answers.probabilities, same.answers.probabilities, atol=1e-4)


def test_no_tissue_and_a_damaged_tile_do_not_end_the_run(tiny_model, patches, tmp_path):
    write_slide(tmp_path / "empty.tif", (3072, 2560), {}, mpp=0.5)
    write_slide(tmp_path / "torn.tif", (3072, 2560), patches, mpp=0.5)
    damage_tile(tmp_path / "torn.tif", 200, 130)
    mapped = histofuse.slide(tiny_model, tmp_path, out=tmp_path / "out")
    summary = pd.read_csv(tmp_path / "out" / "summary.csv")
    assert summary["tiles"][0] == 0
    assert 0 < summary["unreadable_tiles"][1] < summary["tiles"][1]
    assert "damaged tiles" in mapped.unreadable[0]["reason"]
    assert "No tissue" in (tmp_path / "out" / "empty.html").read_text(encoding="utf-8")


def test_runs_into_one_folder_add_up_and_no_slide_takes_anothers_name(tiny_model, patches, tmp_path):
    for case, count in (("a", 3), ("b", 5)):
        (tmp_path / case).mkdir()
        write_slide(tmp_path / case / "=HE.tif", (3072, 2560), dict(list(patches.items())[:count]))
    for case in "abab":
        histofuse.slide(tiny_model, tmp_path / case, out=tmp_path / "maps")
    summary = pd.read_csv(tmp_path / "maps" / "summary.csv")
    assert summary[["slide", "tiles"]].to_numpy().tolist() == [["'=HE", 3], ["'=HE-2", 5]]
    assert [len(pd.read_csv(file)) for file in sorted(tmp_path.glob("maps/*.tiles.csv"))] == [5, 3]


def test_a_summary_that_was_edited_or_removed_costs_no_note_and_no_map(tiny_model, patches, tmp_path):
    first, second = (write_slide(tmp_path / f"HE.{n}", (3072, 2560), dict(list(patches.items())[:n])) for n in (1, 2))
    summary = tmp_path / "maps" / "summary.csv"
    histofuse.slide(tiny_model, first, out=summary.parent)
    pd.read_csv(summary).assign(note="seen").to_csv(summary, index=False, encoding="utf-8-sig")
    (tmp_path / "link").symlink_to(tmp_path)
    histofuse.slide(tiny_model, tmp_path / "link" / first.name, out=summary.parent)
    assert pd.read_csv(summary)[["slide", "note"]].to_numpy().tolist() == [["HE", "seen"]]
    summary.unlink()
    histofuse.slide(tiny_model, second, out=summary.parent)
    assert [len(pd.read_csv(summary.with_name(f"{name}.tiles.csv"))) for name in ("HE", "HE-2")] == [1, 2]


def test_runs_at_the_same_time_lose_no_slide(tiny_model, patches, tmp_path, monkeypatch):
    slides = [write_slide(tmp_path / f"HE.{n}", (3072, 2560), dict(list(patches.items())[:n])) for n in range(1, 7)]
    together, workflow = threading.Barrier(len(slides), timeout=60), sys.modules[histofuse.slide.__module__]
    draw = workflow.slide_page
    monkeypatch.setattr(workflow, "slide_page", lambda *given: (draw(*given), together.wait())[0])
    with ThreadPoolExecutor(len(slides)) as pool:
        list(pool.map(lambda slide: histofuse.slide(tiny_model, slide, out=tmp_path / "maps"), slides))
    summary = pd.read_csv(tmp_path / "maps" / "summary.csv").sort_values("path")
    written = [len(pd.read_csv(tmp_path / "maps" / f"{name}.tiles.csv")) for name in summary["slide"]]
    assert written == summary["tiles"].tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("two_stage", [False, True])
def test_a_model_of_subtypes_gives_the_share_called_malignant(synthetic_files, patches, tmp_path, two_stage):
    rows = [(*row, f"{row[1][0]}{int(row[2][-2:]) // 2 % 2}") for row in rows_of(synthetic_files)]
    table = write_table(tmp_path / "cases.csv", rows, ("path", "label", "patient", "subtype"))
    settings = {"two_stage": two_stage, "error_rate": 0.8}
    histofuse.train(table, "three-channel", target="subtype", settings=settings, mpp=0.5, out=tmp_path / "m.hfm")
    histofuse.slide(tmp_path / "m.hfm", write_slide(tmp_path / "s.tif", (3072, 2560), patches), out=tmp_path)
    tiles, summary = pd.read_csv(tmp_path / "s.tiles.csv"), pd.read_csv(tmp_path / "summary.csv").iloc[0]
    called = tiles["predicted"].where(tiles["status"] == "ok")
    assert 0 < summary["share_malignant"] == pytest.approx(called.isin(["m0", "m1"]).mean())
    familiar = tiles["predicted"].where(tiles["status"] != "unfamiliar")
    assert summary["called_malignant"] == pytest.approx(familiar.isin(["m0", "m1"]).mean())
    assert summary["called_malignant"] + summary["called_benign"] > 1 - summary["share_not_judged"]
    assert summary["subtype_share_m0"] == pytest.approx((called == "m0").mean())
    assert summary[["share_benign", "share_malignant", "share_not_judged"]].sum() == pytest.approx(1)
    assert '<select id="layer"><option>malignant</option>' in (tmp_path / "s.html").read_text(encoding="utf-8")


def test_a_dicom_series_with_no_extensions_is_one_slide(tiny_model, data, tmp_path):
    for number, file in enumerate(sorted((data / "slides").rglob("*.dcm"))):
        shutil.copy(file, tmp_path / f"IM{number:04}")
    assert [own.name for own in histofuse.slide(tiny_model, tmp_path, mpp=0.5).maps] == ["IM0000"]


def test_no_slide_in_a_folder_is_passed_over(tiny_model, patches, tmp_path):
    write_slide(tmp_path / "flat.tif", (3072, 2560), patches, downsamples=(1,))
    content = write_slide(tmp_path / "cut.tif", (3072, 2560), patches).read_bytes()
    for name, length in (("cut.tif", len(content) // 2), ("empty.tiff", 0), ("other.vsi", 99)):
        (tmp_path / name).write_bytes(content[:length])
    tifffile.imwrite(tmp_path / "label.tif", next(iter(patches.values())))
    mapped = histofuse.slide(tiny_model, tmp_path, skip_unreadable=True)
    assert ([own.name for own in mapped.maps], len(mapped.unreadable)) == (["flat"], 3)


def test_a_scale_for_one_slide_does_not_replace_anothers(tiny_model, patches, tmp_path):
    for name, mpp in (("known", 0.5), ("unknown", None)):
        write_slide(tmp_path / f"{name}.tif", (3072, 2560), patches, mpp=mpp)
    with pytest.raises(OptionError, match=r"known.tif states 0.5"):
        histofuse.slide(tiny_model, tmp_path, mpp=0.25)
    assert len(histofuse.slide(tiny_model, tmp_path, mpp=0.5).maps) == 2


def test_neither_scale_is_guessed(tiny_model, synthetic, synthetic_files, patches, tmp_path):
    write_slide(tmp_path / "s.tif", (3072, 2560), patches, mpp=25_400 / 72)
    with pytest.raises(SlideError, match="--mpp"):
        histofuse.slide(tiny_model, tmp_path / "s.tif")
    rows = [(file, file.parts[-3], file.parts[-2], 0.25 * (1 + n % 2)) for n, file in enumerate(synthetic_files)]
    for source in (synthetic, write_table(tmp_path / "mixed.csv", rows, ("path", "label", "patient", "mpp"))):
        model = histofuse.train(source, "colour-only")
        with pytest.raises(OptionError, match="--model-mpp"):
            histofuse.slide(model, tmp_path / "s.tif", mpp=0.5)
    assert len(histofuse.slide(model, tmp_path / "s.tif", mpp=0.5, model_mpp=0.5).maps[0].boxes) == len(patches)


def test_annotated_slides_are_training_data(synthetic_files, tmp_path):
    rows = []
    for number in range(6):
        own = [synthetic_files[row * 48 + number * 6 + n] for row in range(2) for n in range(6)]
        placed = {(64 * (n % 6), 64 * (n // 6)): histofuse.read_image(file) for n, file in enumerate(own)}
        write_slide(tmp_path / f"{number}.tif", (3072, 2560), placed, mpp=0.5)
        regions = [
            {
                "type": "Feature",
                "geometry": {
                    "type": "Polygon",
                    "coordinates": [[[0, top], [384, top], [384, top + 64], [0, top + 64], [0, top]]],
                },
                "properties": {"classification": {"name": name}},
            }
            for top, name in ((0, "Stroma"), (64, "Tumor"))
        ]
        (tmp_path / f"{number}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": regions}))
        rows.append((f"{number}.tif", f"{number}.geojson", number))
    table = write_table(tmp_path / "slides.csv", rows, ("path", "annotations", "patient"))
    assert (
        histofuse.evaluate(table, "three-channel", mpp=0.5, tile=64, folds=3, out=tmp_path).metrics["overall"]["images"]
        == 72
    )
    (mapped,) = histofuse.slide(histofuse.train(table, "three-channel", mpp=0.5, tile=64), tmp_path / "0.tif").maps
    assert mapped.classes == ["Stroma", "Tumor"]
    assert mapped.answers.probabilities[6:, 1].mean() > mapped.answers.probabilities[:6, 1].mean()


def test_slides_beside_images_are_cut_alike_and_a_missing_one_is_unreadable(tiny_model, synthetic, patches, tmp_path):
    write_slide(tmp_path / "a.svs", (3072, 2560), {(x, 0): np.tile(patches[192, 128], (4, 4, 1)) for x in (0, 256)})
    table = write_table(tmp_path / "slides.csv", [("a.svs", "benign", "a"), ("gone.svs", "malignant", "b")])
    with pytest.raises(OptionError, match="--tile 64"):
        histofuse.explain(tiny_model, next(synthetic.rglob("*.png")), reference=table, mpp=0.5)
    evaluate = partial(histofuse.evaluate, synthetic, "colour-only", test=table, mpp=0.5, bag="none")
    with pytest.raises(OptionError, match="with --tile"):
        evaluate()
    with pytest.raises(DataError, match=r"row 3  gone.svs.*no such file"):
        evaluate(tile=64)
    metrics = evaluate(tile=256, skip_unreadable=True).metrics
    assert (metrics["overall"]["images"], len(metrics["data"]["unreadable"])) == (2, 1)
    assert "100% of the test images were unfamiliar" in metrics["warnings"][-1]


def test_real_slides(idc_model, data):
    mapped = histofuse.slide(idc_model, data / "slides", skip_unreadable=True)
    assert [own.name for own in mapped.maps] == ["CMU-1-Small-Region", "boxes_0", "small"]
    assert mapped.maps[0].tissue_mm2 == pytest.approx(0.6, abs=0.1)
    assert ["--mpp" in own["reason"] for own in mapped.unreadable] == [True, True]
