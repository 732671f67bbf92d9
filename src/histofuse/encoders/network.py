"""A network as data: how to build it, its ONNX graph and its weights."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import safetensors.numpy
import xxhash

from histofuse.arrays import Matrix

EXPORT_VERSION = 1

Library = Literal["timm", "torchvision", "transformers", "histofuse"]

# Layers that every network has, beside its own modules.
LAST = "last"  # the last feature map
POOL = "pool"  # the embedding that its authors classify from
OUTPUT = "output"  # what the pretrained network returns
LOGITS = "logits"  # a head trained here

OWN_NETWORKS = ("multi-cnn", "simple-cnn")  # defined in pytorch/small_cnns, with no pretrained weights

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Architecture:
    """All that PyTorch needs to build a network again, weights aside."""

    library: Library
    name: str
    size: int
    arguments: dict[str, Any] = field(default_factory=dict)
    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION
    aliases: dict[str, str] = field(default_factory=dict)  # a layer's short name, and its module
    outputs: int = 0  # the width of a new linear head on POOL; 0 for none


@dataclass(frozen=True)
class Network:
    """Takes (n, size, size, 3) bytes and gives an (n, channels, rows, columns) map for each of `layers`.

    The graph names its weights and does not hold them, so one copy serves ONNX and PyTorch, at any size.
    """

    architecture: Architecture
    layers: tuple[str, ...]
    shapes: tuple[tuple[int, int, int], ...]
    graph: bytes = field(repr=False)
    weights: bytes = field(repr=False)  # safetensors

    def __post_init__(self) -> None:
        if not 0 < self.architecture.size <= 2048 or any(math.prod(shape) > 10**7 for shape in self.shapes):
            raise ValueError("its network's input or a layer of it is too large")
        # ONNX reaches other files only through an entry of this name.
        if b"location" in self.graph:
            raise ValueError("its network refers to another file")

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.graph + xxhash.xxh3_128_digest(self.weights))

    def arrays(self) -> dict[str, Matrix]:
        return safetensors.numpy.load(self.weights)

    def shape_of(self, layer: str) -> tuple[int, int, int]:
        return self.shapes[self.layers.index(layer)]
