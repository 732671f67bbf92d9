"""Score a recipe on held-out patients."""

from typing import TYPE_CHECKING, Unpack

from histofuse.evaluation.evaluation import STRESSES, evaluate_method
from histofuse.evaluation.evaluation import Evaluation as Record
from histofuse.evaluation.experiment import Protocol, prepare
from histofuse.method.adapting import with_own_parts
from histofuse.progress import check_cancelled
from histofuse.recipe import Recipe, load_recipe
from histofuse.reports import overviews
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.reports.overviews import Overview
from histofuse.workflows.declarations import DEFAULT_RECIPE, EvaluateOptions
from histofuse.workflows.display import Displayed, as_public
from histofuse.workflows.options import Options
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Location, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("report.html", "metrics.json", "predictions.csv")
TILES = "tiles.csv"


class Evaluation(Record, Displayed):
    """The result of `evaluate`.

    Attributes
    ----------
    metrics : dict
        The content of metrics.json.
    predictions : DataFrame
        A row for each image or bag, and repeat.
    tiles : DataFrame or None
        For bags, a row for each tile and repeat.

    Examples
    --------
    >>> histofuse.evaluate("cases.csv", "colour-only", folds=2).plot().savefig("roc.png")
    """

    def overview(self) -> Overview:
        return overviews.of_evaluation(self.metrics)

    def plot(self) -> "Figure":
        """Plot the ROC curve and the reliability of the probabilities."""
        from histofuse.reports import plots

        return plots.of_evaluation(self)


@workflow
def evaluate(data: Table, recipe: Location | Recipe = DEFAULT_RECIPE, **options: Unpack[EvaluateOptions]) -> Evaluation:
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
    >>> sorted(evaluation.metrics["overall"]["scores"]["auc"])
    ['high', 'low', 'value']

    With your own features, and your own classifier:

    >>> import pandas as pd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> table = pd.read_csv("cases.csv")
    >>> matrix = histofuse.features(table["path"], "hu").values
    >>> histofuse.evaluate(table, features=matrix, learner=GaussianNB(), folds=2)
    On 16 patients that it had not seen (96 ...images), GaussianNB on your features scored ...
    """
    how = Options("evaluate", options)
    folder = how["out"] and check_folder(how["out"], FILES, [data, how["test"], *how.split.files], how["overwrite"])
    stresses = STRESSES if how["stress"] else ()
    loaded = with_own_parts(load_recipe(recipe, how["settings"]), how["learner"], how["features"] is not None)
    protocol = Protocol(how.split, how["by_magnification"])
    experiment, (method,), colour = prepare(
        data, [loaded], how.data, protocol, how.compute, stresses, test=how["test"], features=how["features"]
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
        check_cancelled()
        write_files(folder, files, stale=[] if has_bags else [TILES])
    return as_public(Evaluation, evaluation)
