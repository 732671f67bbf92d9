"""A method as data: `prepare` steps, then `features` blocks, then a `learner`."""

from histofuse.recipe.loading import builtin_names, builtin_text, load_recipe
from histofuse.recipe.schema import Recipe

__all__ = ["Recipe", "builtin_names", "builtin_text", "load_recipe"]
