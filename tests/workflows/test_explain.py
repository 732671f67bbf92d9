from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.stats import ttest_rel
from sklearn.metrics import mutual_info_score, roc_auc_score

import histofuse
from benchmarks import heat_maps
from histofuse.cohort.layouts.breakhis import parse_name
from histofuse.errors import OutputError
from histofuse.explanation.feature_maps import feature_maps
from histofuse.explanation.likeness import likeness
from histofuse.explanation.placements import PLACEMENTS, SIDE, tissue_map
from histofuse.model.file import as_model
from tests.running import modules_after, rows_of, write_table


def log_odds(model, files):
    table = histofuse.predict(model, files).table
    return np.log(table["p_malignant"] / table["p_benign"]).to_numpy()


@pytest.fixture(scope="module")
def spotted(tmp_path_factory):
    """Noise, where the positive class has a dark chequered square somewhere."""
    folder, random, rows, places = tmp_path_factory.mktemp("spotted"), np.random.default_rng(0), [], {}
    for number in range(160):
        image = random.normal((200, 150, 190), 12, (64, 64, 3))
        if number % 2:
            places[folder / f"{number}.png"] = top, left = 8 + 16 * random.integers(3, size=2)
            image[top : top + 16, left : left + 16] -= (
                60 + 60 * (np.indices((16, 16)) // 2).sum(axis=0)[..., None] % 120
            )
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
        rows.append((f"{number}.png", ("benign", "malignant")[number % 2], number // 8))
    return write_table(folder / "t.csv", rows), places


@pytest.mark.parametrize(
    "recipe",
    [
        "{fused}+features.texture=none",
        "{fused}+features.texture=none+features.deep.pooling=flatten+features.deep.layers=layer2+learner.kernel=linear",
        "{fused}+learner.kind=ann+learner.epochs=30",
        "{fused}+features.texture=none+features.deep.layers=output",
        "colour-only",
        "2-cnn+features.image.pixels=32+learner.epochs=5",
        "simple-cnn+features.image.pixels=147+learner.epochs=3",
    ],
)
def test_the_map_of_every_kind_of_recipe_finds_a_planted_sign(recipe, spotted, tiny_recipe):
    table, places = spotted
    model = histofuse.train(table, recipe.format(fused=tiny_recipe))
    found = []
    for explanation, (top, left) in zip(
        histofuse.explain(model, list(places)[:8]).explanations, places.values(), strict=False
    ):
        heat, inside = cv2.resize(explanation.heat, (64, 64)), np.zeros((64, 64), bool)
        inside[top : top + 16, left : left + 16] = True
        found.append(roc_auc_score(inside.ravel(), heat.ravel()))
        assert explanation.heat.mean() == pytest.approx(log_odds(model, explanation.path)[0], abs=1e-3)
    assert np.mean(found) > 0.8


def test_the_pattern_that_stays_with_the_frame_is_taken_away():
    random = np.random.default_rng(0)
    tissue, position = (cv2.resize(random.normal(size=(9, 9)), (SIDE, SIDE)) for _ in range(2))
    maps = [own.of(tissue) + 10 * position + random.normal() for own in PLACEMENTS]
    np.testing.assert_allclose(tissue_map(np.array(maps)), tissue - tissue.mean(), atol=0.02)


@pytest.mark.parametrize(
    "settings",
    ["", "+learner.kernel=linear+features.deep.pca=5", "+learner.kind=ann+learner.layers=2+learner.epochs=3"],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_gradients_add_up_to_the_change_in_log_odds(settings, classes, synthetic_files, tiny_recipe, tmp_path):
    rows = [
        (file, "third" if n % 3 + 2 < classes else label, who)
        for n, (file, label, who) in enumerate(rows_of(synthetic_files))
    ]
    model = histofuse.train(write_table(tmp_path / "t.csv", rows), f"{tiny_recipe}{settings}")
    evidence = heat_maps.evidence_of(model, histofuse.read_image(synthetic_files[-1]))
    usual = {name: own.mean[None] for name, own in evidence.stage.scalings.items()}
    total = sum((evidence.features[name] - usual[name])[0] @ own for name, own in evidence.gradients.items())
    assert total == pytest.approx(evidence.log_odds - replace(evidence, features=usual).log_odds, rel=0.02)


def test_the_maps_of_a_vision_transformer_follow_the_tissue(data, tmp_path):
    files = sorted((data / "breakhis").rglob("*.png"))[::12]
    rows = [(file, (field := parse_name(file.name)).diagnosis, field.patient) for file in files]
    model = histofuse.train(write_table(tmp_path / "t.csv", rows))
    fields = [histofuse.read_image(file) for file in sorted((data / "ucsb").rglob("*.jpg"))[::7]]
    found = heat_maps.agreements(model, fields, {"turned": np.rot90}, {"shifted": (3, 4)})
    assert min(np.mean(found["turned"]), np.mean(found["shifted"])) > 0.7
    assert np.mean(found["unrelated"]) < 0.15


@pytest.fixture(scope="module")
def mosaics(idc_model, idc_unseen):
    model, mosaics = as_model(idc_model), heat_maps.mosaics_of(idc_unseen)
    return model, mosaics, [heat_maps.map_of(model, image) for image, _ in mosaics]


def test_the_map_finds_the_tumour_patches_of_a_mosaic(mosaics):
    _, mosaics, maps = mosaics
    assert heat_maps.mosaic_auc(maps, mosaics) > 0.85


def test_hiding_the_hottest_regions_moves_the_score_more_than_hiding_others(mosaics):
    model, mosaics, maps = mosaics
    losses = heat_maps.lost_by_hiding(model, [image for image, _ in mosaics], maps)
    for others in ("random", "same shape"):
        assert ttest_rel(losses["hottest"], losses[others], alternative="greater").pvalue < 0.01


def test_a_pooled_layer_gives_the_map_that_it_is_the_mean_of(synthetic, synthetic_files, tiny_recipe):
    model = histofuse.train(synthetic, f"{tiny_recipe}+features.deep.layers=pool")
    encoder, pixels = model.predictor.stage_blocks[0]["deep"].extractor, histofuse.read_image(synthetic_files[0])[None]
    (maps,) = feature_maps(encoder, pixels)
    assert maps.shape[2] > 1
    np.testing.assert_allclose(maps.mean(axis=(2, 3)), encoder.pooled(encoder.runner(pixels)), atol=1e-4)


def test_the_map_follows_the_labels_that_were_learned(spotted, tiny_recipe):
    """A map that only found odd tissue would mark the sign whichever class it stood for."""
    table, places = spotted
    model = histofuse.train(table, tiny_recipe, positive="benign")
    for own, (top, left) in zip(histofuse.explain(model, list(places)[:4]).explanations, places.values(), strict=False):
        assert cv2.resize(own.heat, (64, 64))[top : top + 16, left : left + 16].mean() < own.heat.mean()


@pytest.mark.parametrize("shape", [(1, 50), (3, 2), (30, 400)])
def test_a_sliver_has_a_map(shape, tiny_model, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)).save(tmp_path / "a.png")
    assert np.isfinite(histofuse.explain(tiny_model, tmp_path / "a.png").explanations[0].heat).all()


def test_frozen_encoders_and_descriptors_need_no_torch(tiny_model, synthetic_files, tmp_path):
    assert "torch" not in modules_after("explain", tiny_model, synthetic_files[0], "--out", tmp_path)


def test_what_is_known_of_an_image_is_shown(tiny_model, synthetic, synthetic_files, tmp_path):
    seen, new = synthetic_files[0], tmp_path / "new.png"
    Image.fromarray(histofuse.read_image(seen) // 2).save(new)
    table = write_table(tmp_path / "t.csv", [(seen, ""), (new, "<odd>")], ("path", "Finding"))
    options = {"reference": synthetic, "columns": {"label": "Finding"}}
    explained = histofuse.explain(tiny_model, table, out=tmp_path / "out", **options).explanations
    assert [(own.trained_on, own.label) for own in explained] == [(True, "benign"), (False, "<odd>")]
    pages = [(tmp_path / "out" / f"{file.stem}.html").read_text(encoding="utf-8") for file in (seen, new)]
    assert ["was in the training set" in page for page in pages] == [True, False]
    assert ["own patient is not known" in page for page in pages] == [False, True]
    assert "Its label is &lt;odd&gt;." in pages[1]


@pytest.mark.parametrize("known_by", ["copy", "table", "name"])
def test_similar_images_are_of_other_patients_one_each(known_by, tiny_model, synthetic_files, tmp_path):
    ids = {name: str(n) for n, name in enumerate(dict.fromkeys(file.parent.name for file in synthetic_files), 10)}
    reference = write_table(
        tmp_path / "r.csv", [(file, label, ids[who]) for file, label, who in rows_of(synthetic_files)]
    )
    image = histofuse.read_image(synthetic_files[0]).copy()
    image[0, 0] += known_by != "copy"
    Image.fromarray(image).save(given := tmp_path / ("10_idx5_x1_y1_class0.png" if known_by == "name" else "a.png"))
    if known_by == "table":
        given = write_table(tmp_path / "t.csv", [(given, "010")], ("path", "patient"))
    (own,) = histofuse.explain(tiny_model, given, reference=reference).explanations
    patients = {neighbour.patient for neighbour in own.neighbours}
    assert (len(patients), own.other_patients) == (6, True)
    assert "10" not in {*patients, own.nearest_negative.patient}


def test_the_negative_class_need_not_be_called_benign(synthetic_files, tmp_path):
    names = {"benign": "normal", "malignant": "tumour"}
    rows = [
        (file, names[label], who, f"{names[label]} {n % 2}")
        for n, (file, label, who) in enumerate(rows_of(synthetic_files))
    ]
    table = write_table(tmp_path / "t.csv", rows, ("path", "label", "patient", "subtype"))
    model = histofuse.train(table, "colour-only", target="subtype")
    (own,) = histofuse.explain(model, synthetic_files[-1], reference=table).explanations
    assert (own.label, own.nearest_negative.label.split()[0]) == ("tumour 1", "normal")


def test_the_answers_are_those_of_predict(synthetic, synthetic_files, tmp_path):
    """Among many unfamiliar images, a familiar one is uncertain too."""
    for n, file in enumerate(synthetic_files[:12]):
        Image.fromarray(255 - histofuse.read_image(file)).save(tmp_path / f"{n}.png")
    model, files = histofuse.train(synthetic, "colour-only"), [*tmp_path.iterdir(), synthetic_files[0]]
    answers = [own.answer for own in histofuse.explain(model, files).explanations]
    assert answers == histofuse.predict(model, files).table[list(answers[0])].to_dict("records")
    assert "this run's tissue is unfamiliar" in answers[-1]["reason"]


def test_an_edited_page_is_kept_until_it_is_given_up(tiny_model, synthetic_files, tmp_path):
    explain = partial(histofuse.explain, tiny_model, synthetic_files[0], out=tmp_path)
    explain()
    explain()
    (page := tmp_path / f"{synthetic_files[0].stem}.html").write_text("notes")
    with pytest.raises(OutputError, match="--overwrite"):
        explain()
    assert page.read_text() == "notes"
    explain(overwrite=True)
    assert "Heat map" in page.read_text(encoding="utf-8")


def test_neighbours_blocks_and_pages(tiny_model, synthetic, synthetic_files, tmp_path):
    (bad := tmp_path / "index.png").write_text("no")
    same_name = [synthetic_files[0], synthetic_files[-6]]
    explained = histofuse.explain(tiny_model, [*same_name, bad], reference=synthetic, out=tmp_path / "out")
    assert len(list((tmp_path / "out").glob("*.html"))) == 3
    assert explained.unreadable[0]["path"] == str(bad)
    for own, file in zip(explained.explanations, same_name, strict=True):
        distances = [neighbour.distance for neighbour in own.neighbours]
        assert (distances == sorted(distances), len(distances), list(own.contributions)) == (
            True,
            6,
            ["deep", "texture"],
        )
        assert str(file) not in [neighbour.image.path for neighbour in own.neighbours]
        assert own.nearest_negative.label == "benign"


def test_likeness_measures():
    random = np.random.default_rng(0)
    one, other = (
        np.dstack([cv2.resize(random.integers(0, 256, (48, 48), dtype=np.uint8), (256, 256))] * 3) for _ in range(2)
    )
    same, shifted, apart = (likeness(one, own) for own in (one, np.roll(one, 9, axis=1), other))
    assert [same[name] for name in ("cross_correlation", "ratio_uniformity", "squared_difference")] == pytest.approx(
        [1, 0, 0]
    )
    assert shifted["phase_correlation"] > 0.99 > 0.1 > apart["phase_correlation"]
    assert shifted["matched_points"] > 100 > 15 > apart["matched_points"]
    assert apart["cross_correlation"] == pytest.approx(np.corrcoef(one.ravel(), other.ravel())[0, 1])
    assert apart["mutual_information"] == pytest.approx(
        mutual_info_score(one.ravel() // 8, other.ravel() // 8) / np.log(2)
    )


@pytest.mark.parametrize("recipe", ["{fused}", "1-cnn+learner.epochs=1"])
def test_threads_change_no_explanation(recipe, synthetic, synthetic_files, tiny_recipe):
    model = histofuse.train(synthetic, recipe.format(fused=tiny_recipe))
    one, four = (histofuse.explain(model, synthetic_files[::12], workers=count).explanations for count in (1, 4))
    np.testing.assert_equal([(own.path, own.heat) for own in one], [(own.path, own.heat) for own in four])
