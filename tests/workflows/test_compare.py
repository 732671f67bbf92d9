import pytest

import histofuse
from histofuse.errors import OptionError

RECIPES = ["three-channel", "colour-only", "three-channel+features.texture.descriptor=clbp"]


def test_each_recipe_scores_as_it_does_alone(synthetic, tmp_path):
    comparison = histofuse.compare(synthetic, RECIPES, out=tmp_path)
    alone = {recipe: histofuse.evaluate(synthetic, recipe) for recipe in RECIPES}
    ranking, table = comparison.metrics["ranking"], comparison.table
    assert {row["name"]: row["scores"] for row in ranking} == {
        n: own.metrics["overall"]["scores"] for n, own in alone.items()
    }
    assert table["balanced_patient_accuracy"].is_monotonic_decreasing
    gaps = table["balanced_patient_accuracy"] - table["balanced_patient_accuracy"][0]
    assert table["from_best_value"].tolist() == pytest.approx(gaps.tolist())
    assert (table["milliseconds_per_image"] > 0).all()
    assert [own.title for own in comparison.maps][-1] == "Fusion of all the blocks"

    right = 0
    for fold in range(5):  # each fold's choice must rest on its inner scores alone
        chosen = max(RECIPES, key=lambda name: alone[name].metrics["models"][fold]["held_out_score"])
        right += len(alone[chosen].predictions.query("fold == @fold + 1 and label == predicted"))
    assert comparison.metrics["nested"]["scores"]["image_accuracy"]["value"] == pytest.approx(right / 96)


def test_one_recipe_is_not_a_comparison(synthetic):
    with pytest.raises(OptionError, match="two or more"):
        histofuse.compare(synthetic, ["default", "default"])
