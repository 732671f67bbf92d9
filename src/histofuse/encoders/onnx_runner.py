"""Full precision on a CPU, through ONNX Runtime. Each call uses one core: the extraction loop supplies the threads."""

import os
from collections.abc import Callable, Sequence

from histofuse.arrays import Matrix
from histofuse.encoders.network import Network


def onnx_run(network: Network) -> Callable[[Matrix], Sequence[Matrix]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    arrays = network.arrays()
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    options.add_external_initializers(list(arrays), values)
    session = onnxruntime.InferenceSession(network.graph, options, ["CPUExecutionProvider"], enable_fallback=0)
    session.weights = arrays, values  # it may read them in place, so they must live as long as it does
    return lambda pixels: session.run(None, {"pixels": pixels})
