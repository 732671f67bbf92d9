"""A model's answer for each image."""

from collections.abc import Sequence
from typing import Unpack

from histofuse.cohort.bags import load_bags
from histofuse.cohort.inputs import load_inputs
from histofuse.cohort.places import places_of
from histofuse.errors import DataError, OptionError
from histofuse.images.discovery import is_slide
from histofuse.model.bags import answer_bags
from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.model.predictions import Predictions
from histofuse.reports.destinations import check_file
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.storage import user_path
from histofuse.workflows.declarations import Location, PredictOptions
from histofuse.workflows.options import Options, as_list
from histofuse.workflows.signatures import workflow


@workflow
def predict(
    model: Location | Model, paths: Location | Sequence[Location], **options: Unpack[PredictOptions]
) -> Predictions:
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
    how, paths = Options("predict", options), as_list(paths)
    folder, name = check_file(how["out"], [".csv"], [model, *paths], how["overwrite"]) if how["out"] else (None, "")
    record, patients, tiles = (name[: -len(".csv")] + end for end in (".run.json", ".patients.csv", ".tiles.csv"))
    loaded = as_model(model)
    if loaded.card.bags is not None:
        bags = load_bags(paths, how.data, loaded.card.bags)
        if folder:
            folder.check([record, tiles] + [patients] * all(bag.patient for bag in bags))
        loaded = loaded.for_work(how.compute)
        predictions = Predictions.of_bags(loaded, bags, answer_bags(loaded, bags, how.compute))
    else:
        if slides := [given for given in paths if user_path(given).is_file() and is_slide(given)]:
            raise DataError(f"{slides[0]} is a whole slide. Use `histofuse slide MODEL SLIDE --out DIR`.")
        if how.data.bag:
            raise OptionError("the model answers for each image. Leave --bag out, or train it with --bag.")
        inputs = load_inputs(paths, how.data)
        if folder:
            folder.check([record] + [patients] * bool(inputs.patients))
        loaded = loaded.for_work(how.compute, len(inputs.images))
        places = places_of(inputs.images, inputs.cells) if loaded.predictor.context else None
        answers = loaded.answer_all(inputs.images, how.compute, inputs.patients, places)
        predictions = Predictions(loaded, inputs.names, inputs.patients, answers)
    if folder:
        contents: dict[str, str | Columns] = {name: predictions.columns(), record: json_text(loaded.record())}
        if predictions.patients:
            contents[patients] = predictions.patient_columns()
        if predictions.bags:
            contents[tiles] = predictions.tile_columns()
        # An earlier run's side files would be mistaken for this one's.
        write_files(folder, contents, stale=[own for own in (patients, tiles) if own not in contents])
    return predictions
