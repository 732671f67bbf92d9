"""Adapt a recipe to what a cohort has: features of its own, or bags; and to a user's own learner."""

from histofuse.encoders.devices import Hardware
from histofuse.errors import RecipeError
from histofuse.extraction.blocks import Given
from histofuse.recipe.learners import Estimator
from histofuse.recipe.schema import Augment, GivenBlock, Recipe


def with_own_parts(recipe: Recipe, classifier: object | None, has_features: bool) -> Recipe:
    """Put a user's scikit-learn classifier in place of the recipe's learner, and name what then runs."""
    if classifier is None:
        return (
            recipe.model_copy(update={"name": f"{recipe.name}'s learner on your features"}) if has_features else recipe
        )
    if recipe.learner.takes_pixels:
        raise RecipeError(f"{recipe.name} learns from pixels, so it has no features for a learner. Choose another.")
    learner = Estimator.of(classifier)
    name = f"{learner.name} on " + ("your features" if has_features else f"{recipe.name}'s features")
    # Its own boundary may ignore the weights, and so the prevalence that the probabilities are said to assume.
    return recipe.model_copy(update={"learner": learner, "name": name, "description": "", "boundary": "calibrated"})


def adapted(recipe: Recipe, given: Given | None, has_bags: bool) -> Recipe:
    """Put `given` features in place of the recipe's blocks, and check that its learner suits the data."""
    if given:
        if recipe.learner.takes_pixels:
            raise RecipeError(f"{recipe.name} learns from pixels, and the data has features. Choose another recipe.")
        scale, weight = ("none", None) if recipe.learner.scales_itself else ("standard", 1)
        block = GivenBlock(given=given.encoder, width=given.width, scale=scale, weight=weight)
        recipe = recipe.model_copy(update={"features": {"given": block}, "prepare": (), "augment": Augment()})
    if has_bags:
        recipe.learner.bag_estimator(0)
        if recipe.two_stage or recipe.augment != Augment() or recipe.fine_tunes:
            raise RecipeError(
                f"{recipe.name} has two stages, augments or fine-tunes, and bags take none of these. Choose another "
                "recipe, or pass --bag none to give each tile its slide's label."
            )
    elif not recipe.learner.uses_torch:
        recipe.learner.estimator(0, Hardware)
    return recipe
