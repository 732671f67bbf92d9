import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import histofuse
from histofuse.errors import HistofuseError, ModelFileError

SAVED = Path(__file__).with_name("saved")


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["model.json"])
    change(index, members)
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(index)}).items():
            archive.writestr(name, content)
    return target


@pytest.mark.parametrize(
    "recipe",
    [
        "{fused}",
        "{fused}+features.deep.finetune.epochs=1+features.deep.size=64",
        "three-channel+learner.kernel=linear+features.texture.pca=6+prepare=reinhard",
        "three-channel+learner.most_exact=10",
        "three-channel+learner.kind=ann+learner.layers=10+learner.epochs=2",
        "2-cnn+features.image.pixels=20+learner.epochs=1",
        "simple-cnn+features.image.pixels=74+learner.epochs=1",
        "finetune-resnet50+learner.network={encoder}+features.image.pixels=64+learner.epochs=1",
    ],
)
def test_a_loaded_model_predicts_as_before_and_names_no_file_or_patient(
    recipe, synthetic, tiny_recipe, tiny_encoder, tmp_path, monkeypatch
):
    path = tmp_path / "m.hfm"
    trained = histofuse.train(synthetic, recipe.format(fused=tiny_recipe, encoder=tiny_encoder), out=path)
    before = histofuse.predict(trained, synthetic).table
    monkeypatch.setenv("HISTOFUSE_CACHE", str(tmp_path / "another machine"))
    pd.testing.assert_frame_equal(histofuse.predict(path, synthetic).table, before)
    assert before["p_malignant"].nunique() > 10
    content = path.read_bytes()
    for private in (tmp_path.parent, sys.prefix, next((synthetic / "benign").iterdir()).name + '"'):
        assert str(private).encode() not in content
    with zipfile.ZipFile(path) as archive:
        assert {Path(name).suffix for name in archive.namelist()} <= {".json", ".safetensors", ".onnx"}


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.hfm")), ids=lambda file: file.stem)
def test_models_saved_in_each_format_give_the_answers_that_they_gave_then(file):
    """Pins today's output. Never regenerate these files once their format is released."""
    answers = {name: own for path in SAVED.glob("answers*.json") for name, own in json.loads(path.read_text()).items()}
    expected, images = answers[file.stem], sorted(SAVED.glob("*.png"))
    if "context" in file.stem:
        images = pd.DataFrame({"path": images, "x": [0, 1, 0, 1], "y": [0, 0, 1, 1]})
    table = histofuse.predict(file, images).table
    np.testing.assert_allclose(table["p_malignant"], expected["p_malignant"], atol=2e-3)
    # Format 1 holds no bound on its errors, so it earns no `ok`.
    stricter = {"ok": "uncertain"} if file.stem.startswith("format-1") else {}
    assert table["status"].tolist() == [stricter.get(status, status) for status in expected["status"]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda index, _: index.update(format=99), "Upgrade histofuse"),
        (lambda index, _: index["encoders"].clear(), "damaged"),
        (lambda index, _: index["card"]["classes"].pop(), "damaged"),
        (lambda index, _: index["first"]["scorer"].update(centre={"$array": "0"}), "damaged"),
        (lambda index, _: index["encoders"]["deep"].update(graph={"$file": "../elsewhere.onnx"}), "damaged"),
        (
            lambda _, members: members.update({next(n for n in members if n.endswith(".onnx")): b"location"}),
            "another file",
        ),
    ],
)
def test_altered_models_are_refused(change, words, tiny_model, tmp_path):
    with pytest.raises(ModelFileError, match=words):
        histofuse.load_model(rewritten(tiny_model, tmp_path / "m.hfm", change))


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


def test_fuzzed_models_predict_or_are_refused_and_open_no_other_file(tiny_model, synthetic_files, tmp_path):
    random, whole, path = np.random.default_rng(0), tiny_model.read_bytes(), tmp_path / "m.hfm"
    oddities = [
        None,
        -1,
        0,
        10**12,
        1e308,
        "",
        str(tmp_path / "bait"),
        [],
        {},
        [[]],
        {"$array": "1"},
        {"$file": "model.json"},
    ]

    def change_a_value(index, _):
        tree, key = (places := list(leaves(index)))[random.integers(len(places))]
        tree[key] = oddities[random.integers(len(oddities))]

    def change_a_byte(_, members):
        name = list(members)[random.integers(1, len(members))]
        place = random.integers(min(len(members[name]), 6000))
        members[name] = members[name][:place] + random.bytes(1) + members[name][place + 1 :]

    baited, refused = [], 0
    sys.addaudithook(
        lambda event, arguments: event == "open" and "bait" in str(arguments[0]) and baited.append(arguments)
    )
    for trial in range(400):
        if trial % 8 == 0:
            path.write_bytes(whole[: random.integers(len(whole))])
        else:
            rewritten(tiny_model, path, change_a_byte if trial % 4 == 1 else change_a_value)
        try:
            assert histofuse.predict(path, synthetic_files[0]).answers.probabilities.sum() == pytest.approx(1)
        except HistofuseError:
            refused += 1
    assert (refused > 200, baited) == (True, [])
