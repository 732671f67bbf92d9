"""A tile's neighbours count as far as held-out tiles show that they should."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import histofuse
from histofuse.cohort.places import Places, places_of
from histofuse.fitting.context import fit_context
from histofuse.fitting.trust import HeldOut, fit_trust
from histofuse.images.ref import ImageRef
from histofuse.model.context import blended, log_odds, surroundings
from tests.running import write_table

SIDE, SLIDES = 24, 12
SLIDE, Y, X = np.indices((SLIDES, SIDE, SIDE)).reshape(3, -1)
PLACES = Places(SLIDE.astype(str).astype(object), 50.0 * X, 50.0 * Y, np.full(len(X), 50.0))


def test_with_both_weights_at_one_it_is_a_gaussian_filter_within_each_slide():
    values = np.random.default_rng(0).normal(size=(SLIDES, SIDE, SIDE))
    logits = np.column_stack([-values.ravel(), values.ravel()]) / 2
    found = blended(logits, *surroundings(logits, PLACES, 1.0), 1, 1)[:, 1]
    smooth, weight = (gaussian_filter(own, (0, 1, 1), mode="constant") for own in (values, np.ones_like(values)))
    np.testing.assert_allclose(found, expit(smooth / weight).ravel(), atol=0.02)


@pytest.mark.parametrize("lone", [False, True])
def test_neighbours_count_among_regions_and_lone_tumours_are_still_found(lone):
    """Synthetic sections, where a tenth of the tiles is tumour."""

    def drawn(seed):
        random = np.random.default_rng(seed)
        field = gaussian_filter(random.normal(size=(SLIDES, SIDE, SIDE)), (0, 0, 0) if lone else (0, 3, 3)).ravel()
        truth = (field > np.quantile(field, 0.9)).astype(int)
        positive = expit(2 * (2 * truth - 1 + random.normal(size=len(truth))))
        return HeldOut(np.arange(len(truth)), np.column_stack([1 - positive, positive]), truth, SLIDE)

    held, new = drawn(0), drawn(1)
    context = fit_context(held, PLACES, np.where(held.targets, 9.0, 1.0), lambda own: fit_trust(own, 2, 0.1, None))
    logits = log_odds(new.probabilities)
    found = context.probabilities(logits, *surroundings(logits, PLACES, context.width))[:, 1]
    gain = roc_auc_score(new.targets, found) - roc_auc_score(new.targets, new.probabilities[:, 1])
    recalls = [(own[new.targets == 1] >= 0.5).mean() for own in (found, new.probabilities[:, 1])]
    assert gain > (-0.003 if lone else 0.04)
    assert recalls[0] > recalls[1] - 0.03


@pytest.mark.parametrize("step", [1, 256, 112.5])
def test_a_tables_places_may_be_in_any_unit(step):
    cells = {"x": [str(step * own) for own in (0, 1, 5, 0)], "y": ["0"] * 4, "slide": [*"aaab"]}
    places = places_of([ImageRef(f"{number}.png") for number in range(4)], cells)
    assert (surroundings(np.ones((4, 2)), places, 1.0)[1] > 0).tolist() == [True, True, False, False]
    del cells["slide"]  # two tiles now share a place
    assert not places_of([ImageRef(f"{number}.png") for number in range(4)], cells).known.any()


def test_neighbours_help_on_a_real_section_and_the_tiles_own_probability_is_kept(data, tmp_path):
    patients = sorted(folder for folder in (data / "idc-dense").iterdir() if folder.is_dir())
    sparse = [folder for folder in sorted((data / "idc").iterdir())[:12] if folder.name != patients[0].name]
    files = [file for folder in (*patients[1:], *sparse) for file in sorted(folder.rglob("*.png"))]
    table = write_table(tmp_path / "t.csv", [(file, file.parent.name, file.parts[-3]) for file in files])
    recipe = "three-channel+context=true+equal=classes+learner.loss=squared"
    histofuse.train(table, recipe, out=tmp_path / "m.hfm")
    tested = sorted(patients[0].rglob("*.png"))
    answers, truth = histofuse.predict(tmp_path / "m.hfm", tested).table, [file.parent.name == "1" for file in tested]
    assert 1 - roc_auc_score(truth, answers["p_1"]) < 0.7 * (1 - roc_auc_score(truth, answers["own_1"]))
    assert ((answers["p_1"] >= 0.5) == (answers["predicted"] == "1")).all()
    alone = histofuse.predict(tmp_path / "m.hfm", tested[5]).table
    assert alone["p_1"][0] == alone["own_1"][0] == pytest.approx(answers["own_1"][5], abs=1e-5)
    result = histofuse.evaluate(table, recipe, folds=3)
    labels = pd.Series(result.predictions["label"] == "1")
    own = result.metrics["without_context"]["scores"]["auc"]["value"]
    assert own == pytest.approx(roc_auc_score(labels, result.predictions["own_1"]))
    assert "own_1" not in histofuse.predict(histofuse.train(table, "colour-only"), tested[:9]).table
    assert "With them:" in histofuse.load_model(tmp_path / "m.hfm").statements()[-1]
