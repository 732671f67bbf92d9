"""Join an ONNX graph, which takes its weights as inputs, to a set of weights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx
import safetensors.numpy

from histofuse.arrays import Matrix


def bind_weights(
    unbound: onnx.ModelProto, outputs: Sequence[int], size: int, weights: Mapping[str, Matrix]
) -> tuple[bytes, bytes]:
    """The graph and weights of a `Network` that computes the outputs at these positions and nothing after them."""
    source = unbound.graph
    results = [source.output[position].name for position in outputs]
    used, nodes = set(results), []
    for node in reversed(source.node):
        if used.intersection(node.output):
            used.update(name for inner in nodes_within([node]) for name in inner.input)
            nodes.append(node)
    kept = {value.name: weights[value.name] for value in source.input[1:] if value.name in used}
    named = [
        onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for name, array in kept.items()
    ]
    graph = onnx.helper.make_graph(
        nodes[::-1],
        "network",
        [onnx.helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, ["images", size, size, 3])],
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in results],
        [*named, *(constant for constant in source.initializer if constant.name in used)],
    )
    model = onnx.helper.make_model(graph, ir_version=unbound.ir_version, opset_imports=unbound.opset_import)
    return model.SerializeToString(), safetensors.numpy.save(kept)


def nodes_within(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Each node, and those in its branches and loops."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nodes_within(attribute.g.node)
