"""Rank several recipes on the same folds."""

from collections.abc import Mapping, Sequence
from typing import Any

from histofuse.errors import OptionError
from histofuse.evaluation.comparison import Comparison, compare_methods
from histofuse.evaluation.experiment import Protocol, prepare
from histofuse.recipe import Recipe, load_recipe
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import json_text, write_files
from histofuse.workflows.evaluate import FILES
from histofuse.workflows.options import COMPUTE, DATA, SPLIT, Location, as_list, checked, command_line, sorted_options


def compare(
    data: Location,
    recipes: Sequence[Location | Recipe],
    *,
    out: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    by_magnification: bool = False,
    test: Location | None = None,
    **options: Any,
) -> Comparison:
    """`settings` changes every recipe; one of a recipe's own follows its name, as in `default+learner.C=4`."""
    how = sorted_options(options, DATA + SPLIT + COMPUTE)
    folder = out and check_folder(out, FILES, [data, test, *how.split.files], how.overwrite)
    loaded = [load_recipe(recipe, settings) for recipe in as_list(recipes)]
    if len(loaded) < 2 or len({recipe.name for recipe in loaded}) < len(loaded):
        raise OptionError("compare needs two or more recipes with different names. Pass --recipe for each.")
    experiment, methods, colour = prepare(
        data, loaded, how.data, Protocol(how.split, bool(by_magnification), checked("test", test)), how.compute
    )
    comparison = compare_methods(experiment, methods, colour, pictures=bool(folder))
    if folder:
        from histofuse.reports.evaluation_page import comparison_page

        own = {"recipes": recipes, "settings": settings, "by_magnification": by_magnification, "test": test}
        page = comparison_page(comparison, command_line("compare", [data], own | options | {"out": out}))
        write_files(folder, dict(zip(FILES, (page, json_text(comparison.metrics), comparison.columns), strict=True)))
    return comparison
