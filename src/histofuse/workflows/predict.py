"""A model's answer for each image."""

from collections.abc import Sequence
from typing import Any

from histofuse.cohort.inputs import load_inputs
from histofuse.errors import DataError
from histofuse.images.discovery import is_slide
from histofuse.model.file import as_model
from histofuse.model.model import Model
from histofuse.model.predictions import Predictions
from histofuse.reports.destinations import check_file
from histofuse.reports.files import Columns, json_text, write_files
from histofuse.storage import user_path
from histofuse.workflows.options import COMPUTE, INPUTS, Location, as_list, sorted_options


def predict(
    model: Location | Model, paths: Location | Sequence[Location], *, out: Location | None = None, **options: Any
) -> Predictions:
    """`paths` is files, folders or one table. With patients, `<out>.patients.csv` has one answer for each."""
    how, paths = sorted_options(options, INPUTS + COMPUTE), as_list(paths)
    folder, name = check_file(out, [".csv"], [model, *paths], how.overwrite) if out else (None, "")
    record_name, patients_name = (name[: -len(".csv")] + ending for ending in (".run.json", ".patients.csv"))
    if slides := [given for given in paths if user_path(given).is_file() and is_slide(given)]:
        raise DataError(f"{slides[0]} is a whole slide. Use `histofuse slide MODEL SLIDE --out DIR`.")
    loaded, inputs = as_model(model), load_inputs(paths, how.data)
    if folder:
        folder.check([record_name, patients_name] if inputs.patients else [record_name])
    loaded = loaded.for_work(how.compute, len(inputs.images))
    predictions = Predictions(
        loaded, inputs.names, inputs.patients, loaded.answer_all(inputs.images, how.compute, inputs.patients)
    )
    if folder:
        contents: dict[str, str | Columns] = {name: predictions.columns(), record_name: json_text(loaded.record())}
        if inputs.patients:
            contents[patients_name] = predictions.patient_columns()
        # An earlier run's patients would be mistaken for this one's.
        write_files(folder, contents, stale=[] if inputs.patients else [patients_name])
    return predictions
