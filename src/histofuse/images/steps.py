"""The `prepare` steps that a recipe can name. None changes its input, or an image's shape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module

from histofuse.arrays import Image

STEPS_VERSION = 1  # part of the cache key: raise it when a step, a view, resizing or decoding gives other pixels


@dataclass(frozen=True)
class _Step:
    """A function that is imported when first called, so that checking a recipe does not load OpenCV."""

    module: str
    function: str

    def __call__(self, image: Image) -> Image:
        return getattr(import_module(f"histofuse.images.{self.module}"), self.function)(image)


STEPS: Mapping[str, Callable[[Image], Image]] = {
    "colour-scale": _Step("enhancement", "colour_scale"),
    "mean-filter": _Step("enhancement", "mean_filter"),
    "laplacian": _Step("enhancement", "subtract_laplacian"),
    "macenko": _Step("stains", "macenko"),
    "reinhard": _Step("stains", "reinhard"),
    "stain-jitter": _Step("stains", "stain_jitter"),
}
