import pandas as pd
import pytest

import histofuse
from histofuse.errors import OptionError, WeightsError
from histofuse.evaluation.experiment import Experiment
from histofuse.reproduction.paper import load_paper, paper_names
from tests.running import rows_of, write_table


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
    assert "Expect about" in caplog.text
    monkeypatch.delattr(Experiment, "run")
    assert histofuse.reproduce("three-channel", data / "breakhis", **options)["tables"] == result["tables"]


def test_a_row_without_weights_reads_not_run(synthetic, tmp_path, monkeypatch):
    def refuse(encoder, *_, **__):
        raise WeightsError(f"cannot download {encoder}")

    monkeypatch.setattr("histofuse.encoders.pytorch.pretrained.load_pretrained", refuse)
    result = histofuse.reproduce("hybrid-ann", synthetic, rows=["AlexNet + SVM"], out=tmp_path)
    assert [cell["text"] for cell in result["tables"][0]["rows"][0]["columns"].values()][1:] == ["not run"] * 2
    assert "cannot download alexnet" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert any("not the paper's data" in line for line in result["warnings"])


def test_without_patient_ids_only_the_papers_own_split_of_images_runs(synthetic_files, tmp_path):
    table = write_table(tmp_path / "t.csv", [row[:2] for row in rows_of(synthetic_files[::4])], ("path", "label"))
    result = histofuse.reproduce("multi-cnn", table, rows="1-CNN", out=tmp_path)
    _, protocol, patients = result["tables"][0]["rows"][0]["columns"].values()
    assert (protocol["value"] is not None, patients["text"]) == (True, "not run")


def test_an_estimate_runs_nothing(synthetic, tmp_path):
    assert histofuse.reproduce("multi-cnn", synthetic, estimate=True, out=tmp_path / "out")["expected_seconds"] > 1
    assert not (tmp_path / "out").exists()
    with pytest.raises(OptionError, match="Choose from: 3, 5, 6, 7"):
        histofuse.reproduce("three-channel", synthetic, tables=["9"])
