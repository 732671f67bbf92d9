"""A PyTorch network that takes raw pixels and stops at the last layer that is wanted."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from histofuse.encoders.network import LAST, LOGITS, OUTPUT, POOL, Architecture, Network
from histofuse.encoders.pytorch.backbones import build_backbone
from histofuse.errors import RecipeError, suggestion


class _Reached(Exception):
    """Every wanted layer has run."""


class CutNetwork(nn.Module):
    """(n, size, size, 3) pixels from 0 to 255 give an (n, channels, rows, columns) map for each layer."""

    mean: Tensor
    scale: Tensor

    def __init__(self, architecture: Architecture, backbone: nn.Module, layers: Sequence[str]) -> None:
        super().__init__()
        self.architecture, self.backbone, self.layers = architecture, backbone, tuple(layers)
        self.register_buffer("mean", 255 * torch.tensor(architecture.mean)[:, None, None])
        self.register_buffer("scale", 1 / (255 * torch.tensor(architecture.deviation)[:, None, None]))
        self._check(self.layers)
        if architecture.outputs:
            with torch.no_grad():
                width = self.eval().maps(self.blank(), [POOL])[0].shape[1]
            self.head = nn.Linear(width, architecture.outputs)

    @classmethod
    def rebuilt(cls, network: Network) -> "CutNetwork":
        """The PyTorch form of an exported network."""
        cut = cls(network.architecture, build_backbone(network.architecture), network.layers)
        # Layers after the cut have no saved weights, and never run.
        if unexpected := cut.load_state_dict(safetensors.torch.load(network.weights), strict=False).unexpected_keys:
            raise RecipeError(
                f"this release of {network.architecture.library} builds {network.architecture.name} without "
                f"{unexpected[0]}. Use --device cpu, which runs the saved graph."
            )
        return cut.eval()

    def blank(self, count: int = 2) -> Tensor:
        return torch.zeros((count, self.architecture.size, self.architecture.size, 3), dtype=torch.uint8)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.maps(pixels, self.layers))

    def logits(self, pixels: Tensor) -> Tensor:
        return self.maps(pixels, [LOGITS])[0].flatten(1)

    def maps(self, pixels: Tensor, layers: Sequence[str]) -> list[Tensor]:
        return [self.as_map(*pair) for pair in zip(layers, self.outputs_of(pixels, layers), strict=True)]

    def outputs_of(self, pixels: Tensor, layers: Sequence[str], copied: bool = True) -> list[Tensor]:
        """Each layer's tensor as it comes. A copy is safe from a later module that works in place."""
        sources = [self._source(POOL if layer == LOGITS else layer) for layer in layers]
        found: dict[str, Tensor] = {}

        def keep(source: str, value: Any) -> None:
            if source in sources:
                tensor = value if isinstance(value, Tensor) else value[0]
                found[source] = tensor.clone() if copied else tensor
                if found.keys() == set(sources):
                    raise _Reached

        with ExitStack() as hooks, suppress(_Reached):
            for source in set(sources) - {LAST, POOL, OUTPUT}:
                hook = partial(lambda name, _module, _inputs, value: keep(name, value), source)
                hooks.enter_context(self.backbone.get_submodule(source).register_forward_hook(hook))
            for source, value in self._stages((pixels.permute(0, 3, 1, 2).float() - self.mean) * self.scale):
                keep(source, value)
        if absent := [layer for layer, source in zip(layers, sources, strict=True) if source not in found]:
            raise RecipeError(f"{self.architecture.name} never runs a layer '{absent[0]}'. Choose another.")
        return [found[source] for source in sources]

    def _stages(self, images: Tensor) -> Any:
        backbone: Any = self.backbone
        match self.architecture.library:
            case "timm":
                last = backbone.forward_features(images)
                yield LAST, last
                yield POOL, backbone.forward_head(last, pre_logits=True)
                yield OUTPUT, backbone.forward_head(last)
            case "transformers":
                resizable = {"interpolate_pos_encoding": True} if self.architecture.name == "vit" else {}
                last = backbone(pixel_values=images, **resizable).last_hidden_state
                yield LAST, last
                yield POOL, last
            case "torchvision":
                yield OUTPUT, backbone(images)
            case "histofuse":
                yield POOL, backbone(images)

    def as_map(self, layer: str, value: Tensor) -> Tensor:
        if layer in (POOL, LOGITS) and value.ndim > 2:
            value = value[:, 0] if value.ndim == 3 else value.mean((2, 3))
        if layer == LOGITS:
            value = self.head(value)
        if value.ndim == 2:
            return value[:, :, None, None]
        shape = value.shape
        if value.ndim == 3:  # tokens: the patches come last, after any class and register tokens
            side = self.grid_side(shape[1])
            return value[:, shape[1] - side * side :].transpose(1, 2).reshape(-1, shape[2], side, side)
        channels_last = shape[1] == shape[2] != shape[3]
        return value.permute(0, 3, 1, 2) if channels_last else value

    def grid_side(self, tokens: int) -> int:
        # On a grid of 2 × 2, the class token and four registers would pass for a third row and column.
        patches = tokens - getattr(self.backbone, "num_prefix_tokens", 0)
        stated = getattr(getattr(self.backbone, "patch_embed", None), "num_patches", None)
        return math.isqrt(patches if patches == stated else tokens)

    def _source(self, layer: str) -> str:
        return self.architecture.aliases.get(layer, layer)

    def _check(self, layers: Sequence[str]) -> None:
        modules = [name for name, _ in self.backbone.named_modules() if name]
        for layer in layers:
            if self._source(layer) not in {LAST, POOL, OUTPUT, LOGITS, *modules}:
                known = [*self.architecture.aliases, LAST, POOL, OUTPUT, *modules]
                advice = suggestion(layer, known)
                if not advice.startswith("Did"):
                    advice = suggestion(layer, [name for name in known if name.count(".") < 2][:60])
                raise RecipeError(f"{self.architecture.name} has no layer '{layer}'. {advice}")
