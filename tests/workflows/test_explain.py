import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.stats import ttest_rel
from sklearn.metrics import mutual_info_score, roc_auc_score

import histofuse
from histofuse.explanation.likeness import likeness
from tests.running import write_table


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


@pytest.fixture(scope="module")
def mosaics(idc_unseen, tmp_path_factory):
    """2 × 2 real patches of unseen patients, of which two hold tumour."""
    folder, random = tmp_path_factory.mktemp("mosaics"), np.random.default_rng(0)
    patches = [
        [
            own
            for file in idc_unseen
            if file.parent.name == label and (own := histofuse.read_image(file)).shape[:2] == (50, 50)
        ]
        for label in "01"
    ]
    layouts = {folder / f"{n}.png": random.permutation([0, 0, 1, 1]).reshape(2, 2) for n in range(60)}
    for file, layout in layouts.items():
        Image.fromarray(
            np.vstack([np.hstack([patches[own][random.integers(len(patches[own]))] for own in row]) for row in layout])
        ).save(file)
    return layouts


def test_the_map_finds_the_tumour_patches_of_a_mosaic(idc_model, mosaics):
    maps = [own.heat for own in histofuse.explain(idc_model, list(mosaics)).explanations]
    quarters = [cv2.resize(heat - heat.mean(), (2, 2), interpolation=cv2.INTER_AREA) for heat in maps]
    assert roc_auc_score(np.ravel(list(mosaics.values())), np.ravel(quarters)) > 0.75


def test_hiding_the_hottest_regions_moves_the_score_more_than_hiding_random_ones(idc_model, mosaics, tmp_path):
    random, hidden = np.random.default_rng(0), {"hot": [], "random": []}
    for explanation in histofuse.explain(idc_model, list(mosaics)).explanations:
        heat = cv2.resize(explanation.heat, (4, 4), interpolation=cv2.INTER_AREA).ravel()
        for kind, cells in (("hot", np.argsort(-heat)[:4]), ("random", random.permutation(16)[:4])):
            image = histofuse.read_image(explanation.path).copy()
            image[np.kron(np.isin(np.arange(16), cells).reshape(4, 4), np.ones((25, 25))) > 0] = image.mean(axis=(0, 1))
            hidden[kind].append(tmp_path / f"{kind}{len(hidden[kind])}.png")
            Image.fromarray(image).save(hidden[kind][-1])
    assert ttest_rel(*(log_odds(idc_model, files) for files in hidden.values()), alternative="less").pvalue < 0.001


def test_neighbours_blocks_and_pages(tiny_model, synthetic, synthetic_files, tmp_path):
    (bad := tmp_path / "index.png").write_text("no")
    same_name = [synthetic_files[0], synthetic_files[-6]]
    explained = histofuse.explain(tiny_model, [*same_name, bad], reference=synthetic, out=tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 3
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
