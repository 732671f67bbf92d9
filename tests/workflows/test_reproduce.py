import h5py
import numpy as np
import pandas as pd
import pytest

import histofuse
from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.encoders.store import cut_encoder
from histofuse.errors import DataError, OptionError, WeightsError
from histofuse.evaluation.experiment import Experiment
from histofuse.extraction.options import Compute
from histofuse.method.method import layers_of
from histofuse.reproduction import cost, runs
from histofuse.reproduction.paper import load_paper, paper_names
from histofuse.reproduction.reproduction import Plan
from tests.running import rows_of, run_after, write_table
from tests.slide_files import stained_patch, write_slide

GLCM = {"tables": ["3"], "rows": ["GLCM1"], "repeats": 1, "folds": 2}

# Importing PyTorch or opening a socket ends the process.
SEALED = """
import os, sys
def watch(event, given):
    if event in ("socket.connect", "socket.getaddrinfo") or (event == "import" and given[0] == "torch"):
        os._exit(9)
sys.addaudithook(watch)
"""


@pytest.mark.parametrize("name", paper_names())
def test_every_row_is_a_recipe_with_a_figure_for_each_part(name):
    paper = load_paper(name)
    for table in paper.tables:
        assert len({row.name for row in table.rows}) == len(table.rows)
        for row in table.rows:
            assert histofuse.load_recipe(row.recipe).features
            assert len(row.image) in (0, 1 if table.pooled else 4)


def test_one_table_in_three_columns_and_again_from_the_cache(data, tmp_path, monkeypatch, caplog):
    options = {"tables": ["3"], "rows": ["GLCM1", "APVEC"], "out": tmp_path}
    result = histofuse.reproduce("three-channel.txt", data / "breakhis", **options)
    table = pd.read_csv(tmp_path / "tables.csv", dtype=str)
    assert table["published"][:4].tolist() == ["94.12", "92.65", "94.67", "90.98"]
    same = histofuse.evaluate(data / "breakhis", "three-channel", by_magnification=True).metrics["by_magnification"][
        "100X"
    ]
    assert result["tables"][0]["rows"][1]["columns"]["patients"]["value"] == same["scores"]["image_accuracy"]["value"]
    assert "slide folders" in result["protocols"]["protocol"]
    assert any("only a sample: 225 images" in line for line in result["warnings"])
    assert caplog.text.index("Table 3: APVEC") < caplog.text.index("Expect about")
    assert "patient accuracy" in result["tables"][0]["rows"][1]["columns"]["patients"]["detail"]
    monkeypatch.delattr(Experiment, "run")
    assert histofuse.reproduce("three-channel", data / "breakhis", **options)["tables"] == result["tables"]


@pytest.mark.extra("torch")
def test_a_row_without_weights_reads_not_run(synthetic, tmp_path, monkeypatch):
    def refuse(encoder, *_, **__):
        raise WeightsError(f"cannot download {encoder}")

    monkeypatch.setattr("histofuse.encoders.pytorch.pretrained.load_pretrained", refuse)
    result = histofuse.reproduce("hybrid-ann", synthetic, rows=["AlexNet + SVM"], out=tmp_path)
    assert [cell["text"] for cell in result["tables"][0]["rows"][0]["columns"].values()][1:] == ["not run"] * 2
    assert "cannot download alexnet" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert any("not the paper's data" in line for line in result["warnings"])


@pytest.mark.extra("torch")
def test_without_patient_ids_only_the_papers_own_split_of_images_runs(synthetic_files, tmp_path):
    table = write_table(tmp_path / "t.csv", [row[:2] for row in rows_of(synthetic_files[::4])], ("path", "label"))
    result = histofuse.reproduce("multi-cnn", table, rows="1-CNN", out=tmp_path)
    _, protocol, patients = result["tables"][0]["rows"][0]["columns"].values()
    assert (protocol["value"] is not None, patients["text"]) == (True, "not run")


def test_an_estimate_writes_nothing_and_grows_with_the_work(synthetic, tmp_path):
    once, twice = (
        histofuse.reproduce("three-channel", synthetic, estimate=True, out=tmp_path / "out", repeats=repeats)
        for repeats in (1, 2)
    )
    assert 0 < once["expected_seconds"] < twice["expected_seconds"] < sum(row["seconds"] for row in twice["rows"])
    assert not (tmp_path / "out").exists()
    with pytest.raises(OptionError, match="Choose from: 3, 5, 6, 7"):
        histofuse.reproduce("three-channel", synthetic, tables=["9"])


@pytest.mark.extra("torch")
def test_an_estimate_lists_every_row_with_no_connection_and_no_pytorch(synthetic, tmp_path, monkeypatch):
    for name in ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    (tmp_path / "hub/checkpoints" / cost.COSTS.networks["alexnet"].checkpoint).touch()
    done = run_after(SEALED, "reproduce", "densenet-glcm", synthetic, "--estimate", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    *lines, total = done.stderr.splitlines()
    said = {line.partition("  ")[0]: line for line in lines}
    tables = load_paper("densenet-glcm").tables
    assert list(said) == [f"Table {table.name}: {row.name}" for table in tables for row in table.rows]
    assert said["Table 4: VGG16"].endswith("553 MB to download")
    assert said["Table 4: AlexNet"].endswith("nothing to download")
    assert f"{81 + 553 + 102 + 52 + 5 + 224:,} MB" in total


@pytest.mark.parametrize("name", paper_names())
def test_every_recipe_of_a_paper_has_its_costs(name):
    for recipe in {row.recipe for table in load_paper(name).tables for row in table.rows}:
        recipe = histofuse.load_recipe(recipe)
        assert min(sum(cost.extraction_work(recipe, 1).values()), cost.fitting_seconds(recipe, 100, 2)) > 0


def test_the_stated_facts_of_densenet_are_its_own():
    recipes = [histofuse.load_recipe(row.recipe) for row in load_paper("densenet-glcm").tables[0].rows]
    blocks = {layers_of(recipe.features["deep"])[0]: recipe.features["deep"] for recipe in recipes}
    network = cut_encoder("densenet201", sorted(blocks))
    assert {layer: cost._width(block) for layer, block in blocks.items()} == {
        layer: np.prod(network.shape_of(layer)) for layer in blocks
    }
    assert cost.COSTS.networks["densenet201"].megabytes == pytest.approx(len(network.weights) / 1e6, abs=1)


def test_without_pytorch_the_other_rows_still_run(synthetic, monkeypatch):
    monkeypatch.setattr("histofuse.extras.find_spec", lambda name: name != "torch")
    options = {"tables": ["2", "4"], "rows": ["Average pool_1", "VGG16"], "repeats": 1, "folds": 2}
    monkeypatch.setattr("histofuse.reproduction.reproduction.load_recipe", small_recipe)
    frozen, trained = histofuse.reproduce("densenet-glcm", synthetic, estimate=True, **options)["rows"]
    assert ("reason" in frozen, "trains a network" in trained["reason"], trained["seconds"]) == (False, True, 0)
    frozen, tuned = histofuse.reproduce("densenet-glcm", synthetic, **options)["tables"]
    assert frozen["rows"][0]["columns"]["patients"]["value"] > 0.5
    assert tuned["rows"][0]["columns"]["patients"]["text"] == "not run"
    assert tuned["runs"]["VGG16"]["reason"] == trained["reason"]


def small_recipe(name):
    return histofuse.load_recipe(name + "+features.deep.size=32" * name.startswith("densenet"))


def test_ids_of_single_images_give_no_patient_accuracy(synthetic_files, tmp_path):
    table = write_table(tmp_path / "t.csv", [(*row[:2], n) for n, row in enumerate(rows_of(synthetic_files[::2]))])
    assert histofuse.reproduce("three-channel", table, out=tmp_path / "out", **GLCM)["data"]["ids"] == "image"
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8").lower()
    assert ("patient accuracy" in page, "resampling images" in page) == (False, True)


def test_rows_cached_by_another_version_are_run_again(synthetic, empty_cache, monkeypatch):
    for version in (runs.RUN_VERSION - 1, runs.RUN_VERSION):
        monkeypatch.setattr(runs, "RUN_VERSION", version)
        histofuse.reproduce("three-channel", synthetic, **GLCM)
    assert len(list((empty_cache / "reproductions").iterdir())) == 4


def test_each_tile_takes_its_slides_label_and_bags_of_features_are_refused(tmp_path):
    for n in range(8):
        write_slide(tmp_path / f"{n}.tif", (256, 256), {(0, 0): stained_patch((256, 256), n)}, downsamples=(1,))
        with h5py.File(tmp_path / f"{n}.h5", "w") as file:
            file["features"] = np.full((3, 4), float(n))
    slides, features = (
        write_table(tmp_path / f"{kind}.csv", [(f"{n}.{kind}", n % 2, n) for n in range(8)]) for kind in ("tif", "h5")
    )
    paper = load_paper("three-channel").narrowed(["3"], ["GLCM1"])
    plan = Plan.of(paper, slides, DataOptions(mpp=0.5, tile=128), SplitOptions(folds=2), 1, Compute())
    facts = plan.run()[0]["data"]
    assert (facts["unit"], facts["images"]) == ("image", 32)
    with pytest.raises(DataError, match="bags of features"):
        histofuse.reproduce("three-channel", features, **GLCM)
