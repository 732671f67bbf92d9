"""What a notebook passes: NumPy numbers, DataFrames, arrays and recipe objects."""

import numpy as np
import pandas as pd
import pytest

import histofuse
from histofuse.errors import OptionError
from histofuse.workflows.options import command_line
from tests.running import rows_of, write_table

TABLE, IMAGE = pd.DataFrame({"path": ["a.png"], "label": ["benign"]}), np.zeros((50, 50, 3), np.uint8)


def test_numpy_numbers_act_as_pythons(synthetic, tmp_path):
    digests = []
    for whole, real in ((int, float), (np.int64, np.float32)):
        options = {"seed": whole(1), "mpp": real(0.5), "settings": {"learner.C": whole(4)}}
        out = tmp_path / whole.__name__
        histofuse.evaluate(synthetic, "colour-only", folds=whole(3), out=out, **options)
        assert "--folds 3 --seed 1" in (out / "report.html").read_text(encoding="utf-8")
        digests.append(
            histofuse.train(synthetic, "colour-only", sensitivity=real(0.75), out=out / "m.hfm", **options).digest
        )
    assert digests[0] == digests[1]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda *_: histofuse.train(["a.png"]), "not a list"),
        (lambda *_: histofuse.ImageFeatures().transform(TABLE), "Give one column"),
        (lambda *_: histofuse.ImageFeatures().transform(IMAGE), "is one image"),
        (lambda _, model: histofuse.predict(model, [3]), "is no image"),
        (lambda data, _: histofuse.evaluate(data, test=["a.png"]), "Give the path"),
        (lambda data, _: histofuse.evaluate(data, folds=3.0), "whole number"),
        (lambda data, _: histofuse.evaluate(data, folds=3, split="holdout"), "has no folds"),
    ],
)
def test_a_wrong_kind_of_argument_is_refused_with_the_right_kind(call, words, synthetic, tiny_model):
    with pytest.raises(OptionError, match=words):
        call(synthetic, tiny_model)


@pytest.mark.parametrize("writes", [False, True])
def test_a_dataframe_acts_as_its_file(writes, synthetic_files, tmp_path):
    rows = rows_of(synthetic_files)
    frame = pd.DataFrame(rows, columns=["path", "label", "patient"])
    second = frame["patient"].isin(frame["patient"].unique()[::4])
    parts = {"all": frame, "first": frame[~second], "second": frame[second]}
    files = {name: write_table(tmp_path / f"{name}.csv", own.to_numpy().tolist()) for name, own in parts.items()}

    def results(tables, folder):
        def out(name):
            return {"out": tmp_path / folder / name if writes else None}

        model = histofuse.train(tables["first"], "colour-only", **out("m.hfm"))
        recipes = ["colour-only", "colour-only+learner.C=9"]
        explained = histofuse.explain(model, rows[0][0], reference=tables["second"], **out("x"))
        return [
            histofuse.evaluate(tables["first"], recipes[0], test=tables["second"], **out("e")).predictions.to_dict(),
            histofuse.compare(tables["all"], recipes, folds=2, **out("c")).table["auc"].tolist(),
            histofuse.audit(tables["all"], **out("a")).facts["balance"],
            model.predict(tables["second"], **out("p.csv")).patient_table.to_dict(),
            [own.path for own in explained.explanations[0].neighbours],
            histofuse.features(tables["second"], "hu", **out("f.csv")).table.to_dict(),
        ]

    assert results(parts, "frames") == results(files, "files")
    assert (tmp_path / "frames" / "e" / "report.html").exists() == writes


@pytest.mark.parametrize("writes", [False, True])
def test_arrays_act_as_their_files(writes, synthetic, synthetic_files, tmp_path):
    model, files = histofuse.train(synthetic, "colour-only"), synthetic_files[:3]
    arrays = [histofuse.read_image(file) for file in files]

    def results(images):
        out = {name: tmp_path / name if writes else None for name in ("p.csv", "f.csv", "x")}
        return [
            model.predict(images, out=out["p.csv"]).table["p_malignant"].tolist(),
            histofuse.features(images, "hu", out=out["f.csv"]).values.tolist(),
            [own.heat.tolist() for own in histofuse.explain(model, images, out=out["x"]).explanations],
        ]

    assert results(arrays) == results(np.stack(arrays)) == results(files)
    assert results(arrays[0]) == results(files[0])


def test_a_timestamp_can_be_the_seed(synthetic):
    recipe = "colour-only+learner.kind=ann+learner.epochs=1"
    assert len(histofuse.evaluate(synthetic, recipe, folds=2, seed=20270104123456).predictions) == 96


def test_a_reports_command_names_a_recipe_only_if_the_name_loads_it():
    recipe = histofuse.load_recipe("colour-only", {"learner.C": 4})
    changed = recipe.model_copy(update={"error_rate": 0.3})
    command = command_line("compare", ["cases.csv"], {"recipes": [recipe, changed]})
    assert command == "histofuse compare cases.csv --recipe colour-only+learner.C=4 --recipe YOUR-RECIPE.toml"
