"""Export a cut network to ONNX, keeping only the weights that run before the cut."""

import warnings
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import onnx
import torch
import xxhash
from torch import Tensor, nn
from torch.export import Dim

from histofuse.encoders.binding import bind_weights, nodes_within
from histofuse.encoders.network import EXPORT_VERSION, Network
from histofuse.encoders.pytorch.cutting import CutNetwork
from histofuse.encoders.pytorch.devices import TORCH_LOCK
from histofuse.errors import RecipeError
from histofuse.storage import keep, kept

_OPSET = 20  # the first with a Gelu operator: ONNX Runtime does not fuse the exporter's longhand for it


class _WeightsAsInputs(nn.Module):
    """Calls a network with given weights, so that the exporter can neither fold nor merge them."""

    def __init__(self, cut: CutNetwork) -> None:
        super().__init__()
        # Not a submodule: torch.export follows the calls of those, and would fail when the cut leaves one early.
        self._held = (cut,)

    def forward(self, pixels: Tensor, weights: dict[str, Tensor]) -> tuple[Tensor, ...]:
        return torch.func.functional_call(self._held[0], weights, (pixels,), tie_weights=False)


def export(cut: CutNetwork) -> Network:
    """The network as data. Its graph does not depend on its weights, so it is traced once and kept in the cache."""
    cut = cut.cpu().eval()
    name, size = cut.architecture.name, cut.architecture.size
    try:
        with torch.no_grad():
            shapes = tuple((maps.shape[1], maps.shape[2], maps.shape[3]) for maps in cut(cut.blank(1)))
        unbound = _cached_graph(cut)
    except RuntimeError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise RecipeError(
            f"cannot run {name} on {size} × {size} pixels: {cause}\nTry another size or layer."
        ) from error
    arrays = {name: tensor.numpy() for name, tensor in _weights(cut).items()}
    return Network(cut.architecture, cut.layers, shapes, *bind_weights(unbound, range(len(shapes)), size, arrays))


def trace(cut: CutNetwork, free_axes: Mapping[str, tuple[int, ...]]) -> onnx.ModelProto:
    """The ONNX graph whose inputs are `pixels` and each weight. `free_axes` of these may have any length."""
    weights = _weights(cut)
    free = {name: dict.fromkeys(free_axes.get(name, ()), Dim.DYNAMIC) for name in ["pixels", *weights]}
    with TORCH_LOCK, torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.export.export(
            _WeightsAsInputs(cut).eval(),
            (cut.blank(), weights),
            dynamic_shapes=(free.pop("pixels"), free),
            strict=False,
        )
        converted = torch.onnx.export(program, input_names=["pixels", *weights], opset_version=_OPSET, verbose=False)
    assert converted is not None
    model = converted.model_proto
    # The exporter's notes hold stack traces, with the paths of this machine.
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *nodes_within(graph.node), *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    return model


def _weights(cut: CutNetwork) -> dict[str, Tensor]:
    """All that is learned. The normalisation belongs to the architecture, and stays in the graph."""
    return {name: own.contiguous() for name, own in cut.state_dict().items() if name not in ("mean", "scale")}


def _cached_graph(cut: CutNetwork) -> onnx.ModelProto:
    libraries = [version(library) for library in ("torch", "onnxscript", cut.architecture.library)]
    identity = repr((EXPORT_VERSION, _OPSET, libraries, cut.architecture, cut.layers, cut))
    name = f"{xxhash.xxh3_128_hexdigest(identity.encode())}.unbound"
    if content := kept("networks", name):
        return onnx.load_model_from_string(content)
    model = trace(cut, {"pixels": (0,)})
    keep("networks", name, model.SerializeToString())
    return model
