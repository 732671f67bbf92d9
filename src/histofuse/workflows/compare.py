"""Rank several recipes on the same folds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from histofuse.errors import OptionError
from histofuse.evaluation.comparison import Comparison as Record
from histofuse.evaluation.comparison import compare_methods
from histofuse.evaluation.experiment import Protocol, prepare
from histofuse.progress import check_cancelled
from histofuse.recipe import Recipe, load_recipe
from histofuse.reports import overviews
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import json_text, write_files
from histofuse.reports.overviews import Overview
from histofuse.workflows.declarations import CompareOptions
from histofuse.workflows.display import Displayed, as_public
from histofuse.workflows.evaluate import FILES
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Location, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison(Record, Displayed):
    """The result of `compare`.

    Attributes
    ----------
    metrics : dict
        The content of metrics.json.
    table : DataFrame
        The ranking, best first.

    Examples
    --------
    >>> histofuse.compare("cases.csv", ["colour-only", "three-channel"], folds=2).plot().savefig("ranking.png")
    """

    def overview(self) -> Overview:
        return overviews.of_comparison(self.metrics)

    def plot(self) -> "Figure":
        """Plot each recipe's score with its interval."""
        from histofuse.reports import plots

        return plots.of_comparison(self.metrics)


@workflow
def compare(data: Table, recipes: Sequence[Location | Recipe], **options: Unpack[CompareOptions]) -> Comparison:
    """Rank recipes on the same folds, and show which gaps are noise.

    `settings` changes every recipe.

    Parameters
    ----------
    data : path or DataFrame
        A BreaKHis, PCam or IDC folder, folders by class, or a table with `path`, `label` and `patient`.

    Returns
    -------
    Comparison
        `.metrics` is the content of metrics.json, and `.table` has a row for each recipe.

    Examples
    --------
    >>> comparison = histofuse.compare("cases.csv", ["colour-only", "three-channel"], folds=2)
    >>> len(comparison.table)
    2
    """
    how = Options("compare", options)
    folder = how["out"] and check_folder(how["out"], FILES, [data, how["test"], *how.split.files], how["overwrite"])
    loaded = [load_recipe(recipe, how["settings"]) for recipe in as_list(recipes)]
    if len(loaded) < 2 or len({recipe.name for recipe in loaded}) < len(loaded):
        raise OptionError("compare needs two or more recipes with different names. Pass --recipe for each.")
    experiment, methods, colour = prepare(
        data, loaded, how.data, Protocol(how.split, how["by_magnification"]), how.compute, test=how["test"]
    )
    comparison = compare_methods(experiment, methods, colour, pictures=bool(folder))
    if folder:
        from histofuse.reports.evaluation_page import comparison_page

        page = comparison_page(comparison, how.command_line(data, recipes=recipes))
        check_cancelled()
        write_files(folder, dict(zip(FILES, (page, json_text(comparison.metrics), comparison.columns), strict=True)))
    return as_public(Comparison, comparison)
