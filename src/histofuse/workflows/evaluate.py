"""Score a recipe on held-out patients."""

from collections.abc import Mapping
from typing import Any

from histofuse.evaluation.evaluation import STRESSES, Evaluation, evaluate_method
from histofuse.evaluation.experiment import Protocol, prepare
from histofuse.recipe import Recipe, load_recipe
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.workflows.options import COMPUTE, DATA, SPLIT, Location, checked, command_line, sorted_options

FILES = ("report.html", "metrics.json", "predictions.csv")
TILES = "tiles.csv"


def evaluate(
    data: Location,
    recipe: Location | Recipe = "default",
    *,
    out: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    by_magnification: bool = False,
    test: Location | None = None,
    stress: bool = False,
    **options: Any,
) -> Evaluation:
    """Fit `recipe` in each fold of `data`, and score it on the rest. With `out`, write the report there."""
    how = sorted_options(options, DATA + SPLIT + COMPUTE)
    folder = out and check_folder(out, FILES, [data, test, *how.split.files], how.overwrite)
    stresses = STRESSES if stress else ()
    protocol = Protocol(how.split, bool(by_magnification), checked("test", test))
    experiment, (method,), colour = prepare(
        data, [load_recipe(recipe, settings)], how.data, protocol, how.compute, stresses
    )
    has_bags = experiment.dataset.cohort.has_bags
    if folder and has_bags:
        folder.check([TILES])
    evaluation = evaluate_method(experiment, method, colour, stresses)
    if folder:
        from histofuse.reports.evaluation_page import evaluation_page

        own = {
            "recipe": recipe,
            "settings": settings,
            "by_magnification": by_magnification,
            "test": test,
            "stress": stress,
        }
        page = evaluation_page(evaluation, command_line("evaluate", [data], own | options | {"out": out}))
        files: dict[str, str | Columns] = dict(
            zip(FILES, (page, json_text(evaluation.metrics), evaluation.columns), strict=True)
        )
        if tiles := evaluation.tile_columns():
            files[TILES] = tiles
        write_files(folder, files, stale=[] if has_bags else [TILES])
    return evaluation
