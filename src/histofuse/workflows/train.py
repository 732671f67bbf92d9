"""Fit a recipe to a whole cohort."""

from dataclasses import replace
from typing import Unpack

from histofuse.cohort.groups import require_patients
from histofuse.cohort.loading import load_cohort
from histofuse.dataset.bags import given_features, training_dataset
from histofuse.errors import OptionError
from histofuse.fitting.model import train_model
from histofuse.fitting.predictor import check_sensitivity
from histofuse.method.adapting import adapted
from histofuse.method.method import methods_for
from histofuse.model.file import save_model
from histofuse.progress import check_cancelled
from histofuse.recipe import Recipe, load_recipe
from histofuse.reports.destinations import MODEL_SUFFIX, check_file
from histofuse.reports.files import result_file
from histofuse.workflows.declarations import DEFAULT_RECIPE, Location, TrainOptions
from histofuse.workflows.display import as_public
from histofuse.workflows.model import Model
from histofuse.workflows.options import Options
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Table


@workflow
def train(data: Table, recipe: Location | Recipe = DEFAULT_RECIPE, **options: Unpack[TrainOptions]) -> Model:
    """Fit a recipe to every image of a cohort.

    Parameters
    ----------
    data : path or DataFrame
        A BreaKHis, PCam or IDC folder, folders by class, or a table with `path`, `label` and `patient`.

    Returns
    -------
    Model
        Its `.predict` answers for new images.

    Examples
    --------
    >>> histofuse.train("cases.csv", "colour-only", out="colour.hfm").card.classes
    ['benign', 'malignant']
    """
    how = Options("train", options)
    target = how["out"] and check_file(how["out"], [MODEL_SUFFIX], [data], how["overwrite"])
    if how.split.split not in ("patient", "image"):
        raise OptionError("train uses every image. Its --split is patient, or image to ignore patients.")
    loaded, cohort = load_recipe(recipe, how["settings"]), load_cohort(data, how.data)
    if by_patient := how.split.split == "patient":
        require_patients(cohort)
    check_sensitivity(how["sensitivity"], len(cohort.classes))
    (method,) = methods_for([adapted(loaded, given_features(cohort), cohort.has_bags)], cohort.images, how.compute)
    dataset = replace(training_dataset(cohort, method.training_blocks(), how.compute), by_patient=by_patient)
    model = train_model(method, dataset, how.data, how.split.seed, how["sensitivity"])
    check_cancelled()
    if target:
        with result_file(*target) as draft:
            model = save_model(model, draft)
    return as_public(Model, model)
