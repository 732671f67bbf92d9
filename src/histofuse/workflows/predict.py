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
    path = out and check_file(out, [".csv"], [model, *paths])
    patients_path = path and check_file(path.with_suffix(".patients.csv"), [".csv"], paths)
    record_path = path and check_file(path.with_suffix(".run.json"), [".json"])
    if slides := [given for given in paths if user_path(given).is_file() and is_slide(given)]:
        raise DataError(f"{slides[0]} is a whole slide. Use `histofuse slide MODEL SLIDE --out DIR`.")
    loaded, inputs = as_model(model), load_inputs(paths, how.data)
    loaded = loaded.for_work(how.compute, len(inputs.images))
    predictions = Predictions(loaded, inputs.names, inputs.patients, loaded.answer_all(inputs.images, how.compute))
    if path and patients_path and record_path:
        contents: dict[str, str | Columns] = {
            path.name: predictions.columns(),
            record_path.name: json_text(loaded.record()),
        }
        if inputs.patients:
            contents[patients_path.name] = predictions.patient_columns()
        write_files(path.parent, contents)
        if not inputs.patients:
            patients_path.unlink(missing_ok=True)  # an earlier run's would be mistaken for this one's
    return predictions
