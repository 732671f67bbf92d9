"""A rough forecast of a recipe's time on a CPU, and of its downloads. It runs no network and makes no connection."""

import os
import tomllib
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from histofuse.descriptors import feature_names
from histofuse.encoders.catalogue import ENCODERS
from histofuse.encoders.hub import cached_hub_file
from histofuse.errors import UnreadableImageError
from histofuse.images.reading import read_image
from histofuse.images.ref import ImageRef
from histofuse.method.method import layers_of
from histofuse.recipe.learners import Cnn
from histofuse.recipe.schema import DescriptorBlock, EncoderBlock, Recipe
from histofuse.recipe.settings import Settings

_SECONDS_A_MODEL = 0.05
_SECONDS_A_VALUE = 3e-8  # to copy and scale


class NetworkCost(Settings):
    size: int
    running: float
    training: float
    megabytes: int = 0
    checkpoint: str | None = None
    widths: dict[str, int] = {}  # noqa: RUF012  # pydantic copies it


class Costs(Settings):
    a_megapixel: dict[str, float]
    networks: dict[str, NetworkCost]


COSTS = Costs.model_validate(tomllib.loads(Path(__file__).with_name("costs.toml").read_text(encoding="utf-8")))


def megapixels_of(images: Sequence[ImageRef]) -> float:
    """The size of the first of a few images that can be read."""
    for image in images[:10]:
        with suppress(UnreadableImageError):  # extraction will report it
            return read_image(image).size / 3e6
    return 0


def extraction_work(recipe: Recipe, megapixels: float) -> dict[Hashable, float]:
    """A core's seconds for one image, by piece of work. Recipes that share a piece give it the same key."""
    views, rates = max(recipe.augment.negative, recipe.augment.positive), COSTS.a_megapixel
    work: dict[Hashable, float] = {"read": rates["read"] * megapixels}
    for view in range(views):
        work["view", view] = rates["view"] * megapixels * (view > 0)
        work[recipe.prepare, view] = sum(rates[step] for step in recipe.prepare) * megapixels
        for block in recipe.features.values():
            if isinstance(block, DescriptorBlock):
                seconds = rates[block.descriptor] * megapixels / (1 if block.channels == "rgb" else 3)
                work[block.descriptor, block.channels, block.convention, recipe.prepare, view] = seconds
            elif isinstance(block, EncoderBlock):
                work[block.encoder, recipe.prepare, view] = COSTS.networks[block.encoder].running
    return work


def fitting_seconds(recipe: Recipe, images: float, cores: int) -> float:
    """For one model."""
    learner, rows = recipe.learner, images * (recipe.augment.negative + recipe.augment.positive) / 2
    if isinstance(learner, Cnn):
        return rows * learner.epochs * learner.branches * COSTS.networks[learner.network].training / cores
    width = sum(map(_width, recipe.features.values()))
    return _SECONDS_A_MODEL + learner.seconds(rows, width) + rows * width * _SECONDS_A_VALUE


def download_bytes(recipes: Sequence[Recipe]) -> int:
    """The size of the weights that are not on this machine yet."""
    encoders = {encoder for recipe in recipes for encoder in recipe.encoders}
    return sum(10**6 * COSTS.networks[encoder].megabytes for encoder in encoders if not _is_downloaded(encoder))


def _width(block: object) -> int:
    if isinstance(block, DescriptorBlock):
        return len(feature_names(block.descriptor, channels=block.channels))
    assert isinstance(block, EncoderBlock)
    widths = COSTS.networks[block.encoder].widths
    return sum(widths.get(layer) or widths["other"] for layer in layers_of(block))


def _is_downloaded(encoder: str) -> bool:
    if checkpoint := COSTS.networks[encoder].checkpoint:
        # PyTorch's documented folder: asking PyTorch itself would take seconds.
        home = os.environ.get("TORCH_HOME") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
        return Path(home, "hub", "checkpoints", checkpoint).expanduser().is_file()
    return bool(cached_hub_file(ENCODERS[encoder].source, ENCODERS[encoder].file))
