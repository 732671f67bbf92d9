"""bfloat16 on a CPU that has instructions for it, through OpenVINO."""

import io
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash

from histofuse.arrays import Matrix
from histofuse.encoders.devices import usable_cores
from histofuse.encoders.network import Network
from histofuse.encoders.openvino_core import openvino_core
from histofuse.storage import keep, kept

_FIRST_CALL = threading.Lock()


def openvino_run(network: Network, batch: int) -> Callable[[Matrix], Sequence[Matrix]]:
    """Takes up to `batch` images a call. A fixed shape compiles to faster code."""
    compiled = _compiled(network, batch)
    own = threading.local()

    def run(pixels: Matrix) -> Sequence[Matrix]:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        padded = np.resize(pixels, (batch, *pixels.shape[1:]))
        return [maps[: len(pixels)] for maps in own.request.infer([padded]).to_tuple()]

    # Two threads that make OpenVINO's very first call together can deadlock, so it is made here, by one.
    with _FIRST_CALL:
        run(np.zeros((1, network.architecture.size, network.architecture.size, 3), dtype=np.uint8))
    return run


def _compiled(network: Network, batch: int) -> Any:
    core, cores = openvino_core(), usable_cores()
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16",
        "NUM_STREAMS": cores,
        "INFERENCE_NUM_THREADS": cores,
        "ENABLE_CPU_PINNING": False,
    }
    identity = (
        network.digest,
        batch,
        cores,
        core.get_property("CPU", "FULL_DEVICE_NAME"),
        sys.modules["openvino"].__version__,
    )
    saved = f"{xxhash.xxh3_128_hexdigest(repr(identity).encode())}.compiled"
    if content := kept("networks", saved):
        with suppress(RuntimeError):  # compiled for other instructions
            return core.import_model(io.BytesIO(content), "CPU", settings)
    model = core.read_model(_with_weights(network))
    model.reshape([batch, network.architecture.size, network.architecture.size, 3])
    compiled = core.compile_model(model, "CPU", settings)
    compiled.export_model(stream := io.BytesIO())
    keep("networks", saved, stream.getvalue())
    return compiled


def _with_weights(network: Network) -> bytes:
    import onnx

    model, arrays = onnx.load_model_from_string(network.graph), network.arrays()
    for tensor in model.graph.initializer:
        if tensor.name in arrays:
            tensor.CopyFrom(onnx.numpy_helper.from_array(arrays[tensor.name], tensor.name))
    return bytes(model.SerializeToString())
