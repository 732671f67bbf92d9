"""bfloat16 on a CPU that has instructions for it, through OpenVINO."""

import io
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import xxhash

from histofuse.arrays import Matrix
from histofuse.encoders.devices import usable_cores
from histofuse.encoders.network import Network
from histofuse.storage import keep, kept

_FIRST_CALL = threading.Lock()


@cache
def _core() -> Any:
    # OpenVINO's converter sends a usage event when imported. The package does without it if it cannot be found.
    blocked = "openvino.tools.ovc" not in sys.modules
    if blocked:
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules["openvino.tools.ovc"]
    return openvino.Core()


def has_bfloat16() -> bool:
    try:
        return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    except ImportError:  # it is installed on x86-64 only
        return False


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
    core, cores = _core(), usable_cores()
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
        tensor.CopyFrom(onnx.numpy_helper.from_array(arrays[tensor.name], tensor.name))
    return bytes(model.SerializeToString())
