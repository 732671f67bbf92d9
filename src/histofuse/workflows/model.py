"""A trained model, as a caller holds it."""

from typing import TYPE_CHECKING, Unpack

from histofuse.model import file, model
from histofuse.reports.overviews import Overview
from histofuse.workflows.declarations import PredictOptions
from histofuse.workflows.display import Displayed, as_public
from histofuse.workflows.predict import Predictions, predict
from histofuse.workflows.signatures import workflow
from histofuse.workflows.types import Images, Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model(model.Model, Displayed):
    """A trained model, from `train` or `load_model`.

    Attributes
    ----------
    card : Card
        What it was trained on: its `classes`, `images`, `patients` and `mpp`.
    digest : str
        The hash of the file that it was saved to or loaded from. Empty if there is none.

    Examples
    --------
    >>> histofuse.load_model("model.hfm").statements()[0]
    'The model is ..., trained on 96 ...images of 16 patients.'
    """

    @workflow
    def predict(self, images: Images, **options: Unpack[PredictOptions]) -> Predictions:
        """Answer for each image, as `histofuse.predict` does.

        Parameters
        ----------
        images : path, DataFrame, array, or a list of paths or arrays
            Images, folders, or one table with a `path` column. An array is uint8, of shape (rows, columns, 3).

        Returns
        -------
        Predictions
            `.table` has a row for each image or bag.

        Examples
        --------
        >>> len(histofuse.load_model("model.hfm").predict(["image.png"]).table)
        1
        """
        return predict(self, images, **options)

    def overview(self) -> Overview:
        return Overview(lines=[*self.notes, *self.statements()])

    def plot(self) -> "Figure":
        """Plot its training images of each class, and how many of each it got right when they were held out."""
        from histofuse.reports import plots

        return plots.of_model(self)


def load_model(path: Location) -> Model:
    """Open a saved model. That runs no code from the file, and opens no other file.

    Parameters
    ----------
    path : path
        A .hfm file from `train`, of this release or an earlier one.

    Returns
    -------
    Model
        Its `.predict` answers for new images.

    Examples
    --------
    >>> histofuse.load_model("model.hfm").card.classes
    ['benign', 'malignant']
    """
    return as_public(Model, file.load_model(path))
