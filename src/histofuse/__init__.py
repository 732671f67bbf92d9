"""Classify breast histopathology images, and learn how well a model does on new patients.

Each command is a function here. Its code is imported on first use, so `import histofuse` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_COMMANDS = "audit compare demo download evaluate explain features predict recipes reproduce slide train"
_HOMES = {name: f"workflows.{name}" for name in _COMMANDS.split()} | {
    "HistofuseError": "errors",
    "ImageFeatures": "workflows.transformer",
    "describe": "descriptors",
    "feature_names": "descriptors",
    "load_model": "model.file",
    "load_recipe": "recipe",
    "read_image": "images.reading",
}

if TYPE_CHECKING:
    from histofuse.descriptors import describe as describe
    from histofuse.descriptors import feature_names as feature_names
    from histofuse.errors import HistofuseError as HistofuseError
    from histofuse.images.reading import read_image as read_image
    from histofuse.model.file import load_model as load_model
    from histofuse.recipe import load_recipe as load_recipe
    from histofuse.workflows.audit import audit as audit
    from histofuse.workflows.compare import compare as compare
    from histofuse.workflows.demo import demo as demo
    from histofuse.workflows.download import download as download
    from histofuse.workflows.evaluate import evaluate as evaluate
    from histofuse.workflows.explain import explain as explain
    from histofuse.workflows.features import features as features
    from histofuse.workflows.predict import predict as predict
    from histofuse.workflows.recipes import recipes as recipes
    from histofuse.workflows.reproduce import reproduce as reproduce
    from histofuse.workflows.slide import slide as slide
    from histofuse.workflows.train import train as train
    from histofuse.workflows.transformer import ImageFeatures as ImageFeatures
else:  # a type checker that saw this would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'histofuse' has no attribute '{name}'")
        return getattr(import_module(f"histofuse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "__version__"])
