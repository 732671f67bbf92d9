"""The feature maps of a frozen encoder's layers, even of one that is the mean of a map."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from histofuse.arrays import Matrix
from histofuse.encoders.encoder import Encoder
from histofuse.encoders.network import Network
from histofuse.encoders.runners import Run

_MEANS = ("GlobalAveragePool", "ReduceMean")


def feature_maps(encoder: Encoder, pixels: Matrix) -> Sequence[Matrix] | None:
    """(n, channels, rows, columns) for each layer. None if one has no positions, as a class token or a dense layer."""
    runner, network = encoder.runner, encoder.runner.network
    pooled = tuple(layer for layer in encoder.layers if network.shape_of(layer)[1] == 1)
    run: Run | None = _unpooled(network, pooled) if pooled else runner
    if run is None:
        return None
    passes = [run(pixels[first : first + runner.batch]) for first in range(0, len(pixels), runner.batch)]
    return [np.concatenate([own[network.layers.index(layer)] for own in passes]) for layer in encoder.layers]


@lru_cache(maxsize=4)
def _unpooled(network: Network, layers: tuple[str, ...]) -> Run | None:
    """The network on a CPU, with each of `layers` cut before its global average pooling. None if one has none."""
    import onnx

    from histofuse.encoders.onnx_runner import onnx_run

    model, places = onnx.load_model_from_string(network.graph), [network.layers.index(layer) for layer in layers]
    makers = {name: node for node in model.graph.node for name in node.output if node.input}
    for place in places:
        name = model.graph.output[place].name
        while name in makers and makers[name].op_type not in _MEANS:
            name = makers[name].input[0]
        if name not in makers:
            return None
        model.graph.node.append(onnx.helper.make_node("Identity", makers[name].input[:1], [f"unpooled{place}"]))
        model.graph.output[place].CopyFrom(
            onnx.helper.make_tensor_value_info(f"unpooled{place}", onnx.TensorProto.FLOAT, None)
        )
    run, size = onnx_run(replace(network, graph=model.SerializeToString())), network.architecture.size
    # Exporters spell reshaping in many ways, so the values tell whether anything else follows the mean.
    noise = np.random.default_rng(0).integers(256, size=(1, size, size, 3), dtype=np.uint8)
    cut, whole = run(noise), onnx_run(network)(noise)
    same = (
        cut[place].ndim == 4
        and cut[place].shape[:2] == whole[place].shape[:2]
        and np.allclose(cut[place].mean(axis=(2, 3), keepdims=True), whole[place], rtol=1e-3, atol=1e-4)
        for place in places
    )
    return run if all(same) else None
