"""A model's answer for each image."""

import os
from os import PathLike
from typing import TYPE_CHECKING, Unpack

from histofuse.cohort.bags import load_bags
from histofuse.cohort.inputs import as_inputs, load_inputs
from histofuse.cohort.places import places_of
from histofuse.cohort.sheets import is_table
from histofuse.errors import DataError, OptionError
from histofuse.images.discovery import is_slide
from histofuse.model.bags import answer_bags
from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.model.predictions import Predictions as Record
from histofuse.progress import check_cancelled
from histofuse.reports import overviews
from histofuse.reports.destinations import check_file
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.reports.overviews import Overview
from histofuse.storage import user_path
from histofuse.workflows.declarations import Location, PredictOptions
from histofuse.workflows.display import Displayed, as_public
from histofuse.workflows.options import Options
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Images

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Predictions(Record, Displayed):
    """The result of `predict`.

    Attributes
    ----------
    table : DataFrame
        A row for each image or bag: `predicted`, `p_<class>`, `status` and `reason`.
    patient_table : DataFrame or None
        A row for each patient, if patients were given.
    tile_table : DataFrame or None
        For bags, a row for each tile.
    unreadable : list of dict
        The `path` and `reason` of each input that could not be read.

    Examples
    --------
    >>> histofuse.predict("model.hfm", "cases.csv").patient_table.shape[0]
    16
    """

    def __repr__(self) -> str:
        return overviews.answer_counts(self)

    def overview(self) -> Overview:
        return overviews.of_predictions(self)._replace(grids=[overviews.first_rows(self.columns())])

    def plot(self) -> "Figure":
        """Plot a histogram of the probabilities, by status."""
        from histofuse.reports import plots

        return plots.of_predictions(self)


@workflow
def predict(model: Location | Model, paths: Images, **options: Unpack[PredictOptions]) -> Predictions:
    """Answer for each image, and say when the model is unsure.

    With patients and `out`, `<out>.patients.csv` has one answer for each patient.

    Parameters
    ----------
    model : path or Model
        A .hfm file, or the result of `train` or `load_model`.
    paths : path, DataFrame, array, or a list of paths or arrays
        Images, folders, or one table with a `path` column. An array is uint8, of shape (rows, columns, 3).

    Returns
    -------
    Predictions
        `.table` has a row for each image or bag, `.patient_table` for each patient, and `.tile_table` for each tile
        of a bag.

    Examples
    --------
    >>> list(histofuse.predict("model.hfm", "image.png").table)
    ['path', 'predicted', 'p_benign', 'p_malignant', 'status', 'reason']
    """
    how, paths = Options("predict", options), as_inputs(paths)
    folder, name = check_file(how["out"], [".csv"], [model, *paths], how["overwrite"]) if how["out"] else (None, "")
    record, patients, tiles = (name[: -len(".csv")] + end for end in (".run.json", ".patients.csv", ".tiles.csv"))
    loaded = as_model(model)
    if loaded.card.bags is not None:
        bags = load_bags(paths, how.data, loaded.card.bags, loaded.card)
        if folder:
            folder.check([record, tiles] + [patients] * all(bag.patient for bag in bags))
        loaded = loaded.for_work(how.compute)
        predictions = Record.of_bags(loaded, bags, answer_bags(loaded, bags, how.compute))
    else:
        names = [given for given in paths if isinstance(given, str | PathLike)]
        if slides := [given for given in names if user_path(given).is_file() and is_slide(given)]:
            raise DataError(f"{slides[0]} is a whole slide. Use `histofuse slide MODEL SLIDE --out DIR`.")
        if how.data.bag:
            raise OptionError("the model answers for each image. Leave --bag out, or train it with --bag.")
        inputs = load_inputs(paths, how.data, loaded.card)
        if folder:
            folder.check([record] + [patients] * bool(inputs.patients))
        loaded = loaded.for_work(how.compute, len(inputs.images))
        places = places_of(inputs.images, inputs.cells) if loaded.predictor.context else None
        answers = loaded.answer_all(inputs.images, how.compute, inputs.patients, places)
        predictions = Record(loaded, inputs.names, inputs.patients, answers)
    if folder:
        # Where the paths count from, so that these tables can be read back.
        tables = [user_path(own) for own in paths if isinstance(own, str | PathLike) and is_table(user_path(own))]
        run = loaded.record() | {"data": {"folders": [str(own.absolute().parent) for own in tables] + [os.getcwd()]}}
        contents: dict[str, str | Columns] = {name: predictions.columns(), record: json_text(run)}
        if predictions.patients:
            contents[patients] = predictions.patient_columns()
        if predictions.bags:
            contents[tiles] = predictions.tile_columns()
        # An earlier run's side files would be mistaken for this one's.
        check_cancelled()
        write_files(folder, contents, stale=[own for own in (patients, tiles) if own not in contents])
    return as_public(Predictions, predictions)
