"""The feature maps of a frozen encoder's layers, even of one that is the mean of a map."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from histofuse.arrays import Matrix
from histofuse.encoders.encoder import Encoder, on_host
from histofuse.encoders.network import Network
from histofuse.encoders.runners import Run

_RESHAPING = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})


def feature_maps(encoder: Encoder, pixels: Matrix) -> Sequence[Matrix] | None:
    """(n, channels, rows, columns) for each layer. None if one has no positions, as a class token or a dense layer."""
    runner, network = encoder.runner, encoder.runner.network
    pooled = tuple(layer for layer in encoder.layers if network.shape_of(layer)[1] == 1)
    run: Run | None = _unpooled(network, pooled) if pooled else runner
    if run is None:
        return None
    passes = [run(pixels[first : first + runner.batch]) for first in range(0, len(pixels), runner.batch)]
    return [np.concatenate([on_host(own[network.layers.index(layer)]) for own in passes]) for layer in encoder.layers]


@lru_cache(maxsize=4)
def _unpooled(network: Network, layers: tuple[str, ...]) -> Run | None:
    """The network on a CPU, with each of `layers` cut before its global average pooling. None if one has none."""
    import onnx

    from histofuse.encoders.onnx_runner import onnx_run

    model = onnx.load_model_from_string(network.graph)
    makers = {name: node for node in model.graph.node for name in node.output}
    for layer in layers:
        output = model.graph.output[network.layers.index(layer)]
        node = makers[output.name]
        while node.op_type in _RESHAPING:
            node = makers[node.input[0]]
        if node.op_type != "GlobalAveragePool":
            return None
        model.graph.node.append(onnx.helper.make_node("Identity", node.input, [f"{output.name}.unpooled"]))
        output.CopyFrom(onnx.helper.make_tensor_value_info(f"{output.name}.unpooled", onnx.TensorProto.FLOAT, None))
    return onnx_run(replace(network, graph=model.SerializeToString()))
