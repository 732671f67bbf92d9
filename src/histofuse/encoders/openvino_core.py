"""Start OpenVINO without its telemetry, and ask what the CPU can do."""

import sys
from functools import cache
from typing import Any


@cache
def openvino_core() -> Any:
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
        return "BF16" in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    except ImportError:  # it is installed on x86-64 only
        return False
