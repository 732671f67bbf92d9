"""Adapt a recipe to what a cohort has: features of its own, or bags."""

from histofuse.encoders.devices import Hardware
from histofuse.errors import RecipeError
from histofuse.extraction.blocks import Given
from histofuse.recipe.schema import Augment, GivenBlock, Recipe


def adapted(recipe: Recipe, given: Given | None, has_bags: bool) -> Recipe:
    """Put `given` features in place of the recipe's blocks, and check that its learner suits the data."""
    if given:
        if recipe.learner.takes_pixels:
            raise RecipeError(f"{recipe.name} learns from pixels, and the data has features. Choose another recipe.")
        block = GivenBlock(given=given.encoder, width=given.width, scale="standard", weight=1)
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
