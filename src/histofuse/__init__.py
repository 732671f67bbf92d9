"""Classify breast histopathology images, and learn how well a model does on new patients.

Each command is a function here. Start with `audit` and `evaluate`, then `train` and `predict`. The examples assume a
table cases.csv of 96 images of 16 patients, one of its images as image.png, a model.hfm and a slide case.tif.

A name's code is imported on first use, so `import histofuse` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "CancelledError",
    "ClusterError",
    "Comparison",
    "DataError",
    "DownloadError",
    "Evaluation",
    "Explained",
    "FeatureFiles",
    "Features",
    "HistofuseError",
    "ImageFeatures",
    "Mapped",
    "MissingExtraError",
    "Model",
    "ModelFileError",
    "OptionError",
    "OutputError",
    "Predictions",
    "Progress",
    "Recipe",
    "RecipeError",
    "Reproduction",
    "SlideError",
    "SplitError",
    "UnreadableImageError",
    "WeightsError",
    "audit",
    "compare",
    "demo",
    "describe",
    "download",
    "evaluate",
    "explain",
    "feature_names",
    "features",
    "load_model",
    "load_recipe",
    "predict",
    "read_image",
    "recipes",
    "reproduce",
    "slide",
    "train",
]

_HOMES = {
    "descriptors": "describe feature_names",
    "images.reading": "read_image",
    "progress": "Progress",
    "recipe": "Recipe load_recipe",
    "workflows.audit": "audit Audit",
    "workflows.compare": "compare Comparison",
    "workflows.demo": "demo",
    "workflows.download": "download",
    "workflows.evaluate": "evaluate Evaluation",
    "workflows.explain": "explain Explained",
    "workflows.features": "features",
    "workflows.model": "Model load_model",
    "workflows.predict": "predict Predictions",
    "workflows.recipes": "recipes",
    "workflows.reproduce": "reproduce",
    "workflows.results": "FeatureFiles Features Mapped Reproduction",
    "workflows.slide": "slide",
    "workflows.train": "train",
    "workflows.transformer": "ImageFeatures",
    "errors": " ".join(name for name in __all__ if name.endswith("Error")),
}

if TYPE_CHECKING:
    from histofuse.descriptors import describe, feature_names
    from histofuse.errors import (
        CancelledError,
        ClusterError,
        DataError,
        DownloadError,
        HistofuseError,
        MissingExtraError,
        ModelFileError,
        OptionError,
        OutputError,
        RecipeError,
        SlideError,
        SplitError,
        UnreadableImageError,
        WeightsError,
    )
    from histofuse.images.reading import read_image
    from histofuse.progress import Progress
    from histofuse.recipe import Recipe, load_recipe
    from histofuse.workflows.audit import Audit, audit
    from histofuse.workflows.compare import Comparison, compare
    from histofuse.workflows.demo import demo
    from histofuse.workflows.download import download
    from histofuse.workflows.evaluate import Evaluation, evaluate
    from histofuse.workflows.explain import Explained, explain
    from histofuse.workflows.features import features
    from histofuse.workflows.model import Model, load_model
    from histofuse.workflows.predict import Predictions, predict
    from histofuse.workflows.recipes import recipes
    from histofuse.workflows.reproduce import reproduce
    from histofuse.workflows.results import FeatureFiles, Features, Mapped, Reproduction
    from histofuse.workflows.slide import slide
    from histofuse.workflows.train import train
    from histofuse.workflows.transformer import ImageFeatures
else:  # a type checker that saw this would accept any name

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"histofuse.{home}"), name)
        raise AttributeError(f"module 'histofuse' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted([*__all__, "__all__", "__doc__", "__file__", "__name__", "__version__"])
