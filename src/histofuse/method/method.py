"""A recipe with its pretrained networks: the blocks that extraction must fill for it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from histofuse.encoders.catalogue import entry_of
from histofuse.encoders.devices import Hardware
from histofuse.encoders.encoder import Encoder
from histofuse.encoders.network import LOGITS, Network
from histofuse.encoders.runners import Runner
from histofuse.encoders.store import cut_encoder, require_cuttable
from histofuse.errors import UnreadableImageError
from histofuse.extraction.blocks import Block, Described, Given, Pixels
from histofuse.extraction.options import Compute
from histofuse.extras import require_extra
from histofuse.images.reading import read_image
from histofuse.images.ref import ImageRef, View
from histofuse.recipe.schema import DescriptorBlock, EncoderBlock, GivenBlock, Recipe

_IMAGES_MEASURED = 9


@dataclass(frozen=True)
class Method:
    """`runners` has one for each encoder block that is not fine-tuned."""

    recipe: Recipe
    runners: dict[str, Runner] = field(default_factory=dict)
    sizes: dict[str, int | None] = field(default_factory=dict)  # of each encoder block's input, for this cohort
    hardware: Hardware = field(default_factory=Hardware)

    def block(self, name: str, trained: Runner | None = None) -> Block:
        """One block of the recipe. One that is still to be trained gives the pixels to train it on."""
        settings, runner = self.recipe.features[name], trained or self.runners.get(name)
        extractor: Described | Encoder | Given | Pixels
        if isinstance(settings, DescriptorBlock):
            extractor = Described(settings.descriptor, settings.channels, settings.convention)
        elif isinstance(settings, GivenBlock):
            extractor = Given(settings.given, settings.width)
        elif isinstance(settings, EncoderBlock):
            if runner:
                extractor = Encoder(runner, layers_of(settings), settings.pooling, settings.turns)
            else:
                extractor = Pixels(self.sizes.get(name) or _own_size(settings.encoder, settings.architecture))
        else:
            extractor = Encoder(runner, (LOGITS,), ("mean",)) if runner else Pixels(settings.pixels)
        return Block(extractor, self.recipe.prepare)

    def blocks(self, trained: dict[str, Network]) -> dict[str, Block]:
        """Name every block of the recipe, with the networks that were trained for some of them."""
        runners = runners_of(trained, self.hardware)
        return {name: self.block(name, runners.get(name)) for name in self.recipe.features}

    def on(self, compute: Compute) -> "Method":
        if not self.recipe.runs_a_network or compute.hardware == self.hardware:
            return self
        networks = {name: runner.network for name, runner in self.runners.items()}
        return replace(self, runners=runners_of(networks, compute.hardware), hardware=compute.hardware)

    @property
    def views(self) -> list[View | None]:
        """The image itself, and then its augmented copies."""
        copies = max(self.recipe.augment.negative, self.recipe.augment.positive)
        return [None, *(View("moved", draw) for draw in range(1, copies))]

    def training_blocks(self) -> list[Block]:
        blocks = [self.block(name) for name in self.recipe.features]
        return [block.seen_as(view) for block in blocks for view in (self.views if block.cached else [None])]

    @property
    def trains_networks(self) -> bool:
        return self.recipe.fine_tunes or self.recipe.learner.uses_torch


def layers_of(settings: EncoderBlock) -> tuple[str, ...]:
    return settings.layers or entry_of(settings.encoder).layers


def methods_for(recipes: Sequence[Recipe], images: Sequence[ImageRef], compute: Compute) -> list[Method]:
    """Blocks that use one encoder at one size share a network, so that all their layers come from one pass."""
    # Looking for a GPU may import PyTorch.
    hardware = compute.hardware if any(recipe.runs_a_network for recipe in recipes) else Hardware()
    encoders = [
        {name: settings for name, settings in recipe.features.items() if isinstance(settings, EncoderBlock)}
        for recipe in recipes
    ]
    every = [settings for blocks in encoders for settings in blocks.values()]
    side = _usual_side(images) if any(settings.most_zoom for settings in every) else 0

    def size_of(settings: EncoderBlock) -> int | None:
        if settings.size and settings.most_zoom and side:
            return min(
                settings.size, settings.size_step * max(2, round(side * settings.most_zoom / settings.size_step))
            )
        return settings.size

    def source_of(settings: EncoderBlock) -> tuple[str, int | None, str | None]:
        return settings.encoder, size_of(settings), settings.architecture

    wanted: dict[tuple[str, int | None, str | None], set[str]] = defaultdict(set)
    for settings in every:
        if not settings.finetune:
            wanted[source_of(settings)] |= set(layers_of(settings))
    shared = {
        source: Runner(cut_encoder(source[0], sorted(layers), *source[1:]), hardware)
        for source, layers in wanted.items()
    }
    for recipe in recipes:
        require_weights(recipe, frozen=False)
    return [
        Method(
            recipe,
            {name: shared[source_of(settings)] for name, settings in blocks.items() if not settings.finetune},
            {name: size_of(settings) for name, settings in blocks.items()},
            hardware,
        )
        for recipe, blocks in zip(recipes, encoders, strict=True)
    ]


def runners_of(networks: dict[str, Network], hardware: Hardware) -> dict[str, Runner]:
    by_digest = {network.digest: Runner(network, hardware) for network in networks.values()}
    return {name: by_digest[network.digest] for name, network in networks.items()}


def require_install(recipe: Recipe) -> None:
    """Refuse a recipe that needs an absent extra. Nothing is downloaded."""
    _require_training(recipe)
    for block in recipe.features.values():
        if isinstance(block, EncoderBlock):
            require_cuttable(block.encoder, layers_of(block), block.architecture)


def _require_training(recipe: Recipe) -> None:
    if recipe.fine_tunes or recipe.learner.uses_torch:
        require_extra("torch", f"the recipe {recipe.name} trains a network, which")


def require_weights(recipe: Recipe, frozen: bool = True) -> None:
    """Load the weights that a fold will train, and with `frozen` the others, so that a failure comes early."""
    _require_training(recipe)
    blocks = [block for block in recipe.features.values() if isinstance(block, EncoderBlock)]
    sources = [(block.encoder, block.architecture) for block in blocks if block.finetune]
    for block in blocks:
        if frozen and not block.finetune:
            cut_encoder(block.encoder, sorted(layers_of(block)), block.size, block.architecture)
    sources += [(encoder, None) for encoder in recipe.learner.pretrained]
    for encoder, architecture in sources:
        _own_size(encoder, architecture)


@cache
def _own_size(encoder: str, architecture: str | None) -> int:
    from histofuse.encoders.pytorch.pretrained import load_pretrained

    return load_pretrained(encoder, architecture=architecture)[0].size


def _usual_side(images: Sequence[ImageRef]) -> float:
    """The median longer side of a few images, or 0 if none of them can be read."""
    sides = []
    for image in sorted(images)[:: max(1, len(images) // _IMAGES_MEASURED)]:
        with suppress(UnreadableImageError):
            sides.append(max(read_image(image).shape[:2]))
    return float(np.median(sides)) if sides else 0
