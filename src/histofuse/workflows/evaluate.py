"""Score a recipe on held-out patients."""

from typing import Unpack

from histofuse.evaluation.evaluation import STRESSES, Evaluation, evaluate_method
from histofuse.evaluation.experiment import Protocol, prepare
from histofuse.recipe import Recipe, load_recipe
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.workflows.declarations import DEFAULT_RECIPE, EvaluateOptions, Location
from histofuse.workflows.options import Options
from histofuse.workflows.signatures import workflow

FILES = ("report.html", "metrics.json", "predictions.csv")
TILES = "tiles.csv"


@workflow
def evaluate(
    data: Location, recipe: Location | Recipe = DEFAULT_RECIPE, **options: Unpack[EvaluateOptions]
) -> Evaluation:
    """Fit a recipe in each fold of whole patients, and score it on the patients that it has not seen.

    Parameters
    ----------
    data : path or DataFrame
        A BreaKHis, PCam or IDC folder, folders by class, or a table with `path`, `label` and `patient`.

    Returns
    -------
    Evaluation
        `.metrics` is the content of metrics.json, and `.predictions` that of predictions.csv.

    Examples
    --------
    >>> evaluation = histofuse.evaluate("cases.csv", "colour-only", folds=2)
    >>> sorted(evaluation.metrics["overall"]["accuracy"])
    ['high', 'low', 'value']
    """
    how = Options("evaluate", options)
    folder = how["out"] and check_folder(how["out"], FILES, [data, how["test"], *how.split.files], how["overwrite"])
    stresses = STRESSES if how["stress"] else ()
    protocol = Protocol(how.split, how["by_magnification"], how["test"])
    experiment, (method,), colour = prepare(
        data, [load_recipe(recipe, how["settings"])], how.data, protocol, how.compute, stresses
    )
    has_bags = experiment.dataset.cohort.has_bags
    if folder and has_bags:
        folder.check([TILES])
    evaluation = evaluate_method(experiment, method, colour, stresses)
    if folder:
        from histofuse.reports.evaluation_page import evaluation_page

        page = evaluation_page(evaluation, how.command_line(data, recipe=recipe))
        files: dict[str, str | Columns] = dict(
            zip(FILES, (page, json_text(evaluation.metrics), evaluation.columns), strict=True)
        )
        if tiles := evaluation.tile_columns():
            files[TILES] = tiles
        write_files(folder, files, stale=[] if has_bags else [TILES])
    return evaluation
