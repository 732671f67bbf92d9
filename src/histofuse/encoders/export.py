"""Trace a cut network to ONNX, keeping only the weights that run before the cut."""

import io
import warnings

import onnx
import safetensors.numpy
import torch

from histofuse.encoders.cutting import CutNetwork
from histofuse.encoders.network import Network
from histofuse.errors import RecipeError


def export(cut: CutNetwork) -> Network:
    cut = cut.cpu().eval()
    outputs = [f"map{position}" for position in range(len(cut.layers))]
    traced = io.BytesIO()
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            shapes = tuple((maps.shape[1], maps.shape[2], maps.shape[3]) for maps in cut(cut.blank(1)))
            # The tracing exporter takes a tenth of the time of torch.export, and follows the early stop.
            torch.onnx.export(
                cut,
                (cut.blank(),),
                traced,  # type: ignore[arg-type]
                dynamo=False,
                export_params=False,
                do_constant_folding=False,
                opset_version=17,
                input_names=["pixels"],
                output_names=outputs,
                dynamic_axes={name: {0: "images"} for name in ["pixels", *outputs]},
            )
    except RuntimeError as error:
        name, size = cut.architecture.name, cut.architecture.size
        cause = str(error).splitlines()[0]
        raise RecipeError(
            f"cannot run {name} on {size} × {size} pixels: {cause}\nTry another size or layer."
        ) from error

    model = onnx.load_model_from_string(traced.getvalue())
    state = cut.state_dict()
    # The tracer merges weights that happen to be equal. PyTorch needs each under its own name.
    for node in [node for node in model.graph.node if node.op_type == "Identity" and node.output[0] in state]:
        model.graph.node.remove(node)
    used = {name for node in model.graph.node for name in node.input}
    weights = {name: tensor.contiguous().numpy() for name, tensor in state.items() if name in used}
    del model.graph.input[1:]
    for name, array in weights.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.initializer.add(
            name=name, dims=array.shape, data_type=kind, data_location=onnx.TensorProto.EXTERNAL
        )
    return Network(cut.architecture, cut.layers, shapes, model.SerializeToString(), safetensors.numpy.save(weights))
