"""Encoders whose graphs ship in the package, so that they need no PyTorch. Their weights come from the hub.

A graph takes any size and gives every layer that has a short name. `scripts/make_graphs.py` writes them.
"""

import json
import lzma
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import PIL.Image
import safetensors
from pydantic import TypeAdapter

from histofuse.arrays import Matrix
from histofuse.encoders.binding import bind_weights
from histofuse.encoders.catalogue import ENCODERS
from histofuse.encoders.hub import hub_file
from histofuse.encoders.network import Architecture, Network
from histofuse.encoders.onnx_runner import onnx_run
from histofuse.errors import RecipeError, WeightsError

POSITIONS = "backbone.pos_embed"  # of a vision transformer: the one weight that depends on the size


def shipped_network(encoder: str, layers: Sequence[str], size: int | None) -> Network:
    """An encoder cut at some of its `shipped_layers`."""
    unbound, architecture, least_sizes = _graph_of(encoder)
    modules = [architecture.aliases.get(layer, layer) for layer in layers]
    size = size or architecture.size
    # ONNX Runtime would pool a single cell, where PyTorch and OpenVINO refuse.
    if size < (least := max(least_sizes[module] for module in modules)):
        raise RecipeError(f"cannot run {encoder} on {size} × {size} pixels. Choose a size of at least {least}.")
    architecture = replace(architecture, size=size)
    weights = _hub_weights(encoder, [value.name for value in unbound.graph.input[1:]])
    if POSITIONS in weights:
        architecture = replace(architecture, arguments=architecture.arguments | {"img_size": size})
        patch = weights["backbone.patch_embed.proj.weight"].shape[-1]
        weights[POSITIONS] = resample_positions(weights[POSITIONS], size // patch)
    outputs = [list(least_sizes).index(module) for module in modules]
    network = Network(architecture, tuple(layers), (), *bind_weights(unbound, outputs, size, weights))
    blank = np.zeros((1, size, size, 3), np.uint8)
    return replace(network, shapes=tuple(maps.shape[1:] for maps in onnx_run(network)(blank)))


def shipped_layers(encoder: str) -> list[str]:
    """The layers of an encoder that need no PyTorch."""
    if encoder not in ENCODERS or not graph_file(encoder).is_file():
        return []
    _, architecture, modules = _graph_of(encoder)
    return [*architecture.aliases, *modules]


def graph_file(encoder: str) -> Path:
    return Path(__file__).with_name("graphs") / f"{encoder}.onnx.xz"


def resample_positions(positions: Matrix, side: int) -> Matrix:
    """A (1, 1 + n², width) position embedding for a grid of another side: bicubic and antialiased, as in timm."""
    old = math.isqrt(positions.shape[1] - 1)
    planes = positions[0, 1:].T.reshape(-1, old, old)
    resized = [PIL.Image.fromarray(plane).resize((side, side), PIL.Image.Resampling.BICUBIC) for plane in planes]
    patches = np.dstack([np.asarray(plane) for plane in resized]).reshape(1, side * side, -1)
    return np.concatenate([positions[:, :1], patches], axis=1)


def _graph_of(encoder: str) -> tuple[onnx.ModelProto, Architecture, dict[str, int]]:
    """The graph, its architecture, and for each output its module and the least size of image that reaches it."""
    model = onnx.load_model_from_string(lzma.decompress(graph_file(encoder).read_bytes()))
    architecture, least_sizes = json.loads(model.doc_string)
    return model, TypeAdapter(Architecture).validate_python(architecture), least_sizes


def _hub_weights(encoder: str, names: Sequence[str]) -> dict[str, Matrix]:
    entry = ENCODERS[encoder]
    file = hub_file(entry.source, entry.file)
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            return {name: stored.get_tensor(name.removeprefix("backbone.")) for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise WeightsError(
            f"cannot load the encoder {encoder}: {error}\nDelete {file.resolve()}, and it will be downloaded again."
        ) from error
