"""Which device and number format a network runs with. Finding that there is no GPU does not import torch."""

import ctypes
import os
import sys
from dataclasses import dataclass
from functools import cache

from histofuse.encoders.openvino_core import has_bfloat16
from histofuse.errors import OptionError
from histofuse.extras import has_extra, needs_extra, require_extra
from histofuse.progress import log


@dataclass(frozen=True)
class Hardware:
    """`device` is cpu, cuda[:N] or mps. `precision` is full or fast."""

    device: str = "cpu"
    precision: str = "full"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_hardware(device: str, precision: str) -> Hardware:
    """Resolve `auto`, and fall back to full precision on a CPU where nothing else is faster."""
    if precision not in ("full", "fast"):
        raise OptionError(f"--precision is full or fast, not '{precision}'.")
    if device == "auto":
        device = _best_device()
    elif device != "cpu" and (fault := _fault_of(device)):
        raise OptionError(f"PyTorch finds no device '{device}' that it can use here: {fault}. Use auto or cpu.")
    if device == "cpu" and precision == "fast":
        precision = "fast" if has_bfloat16() else "full"
    return Hardware(device, precision)


def _best_device() -> str:
    """CUDA if it works. Never MPS, which has known faults and has not been tried."""
    if not _has_cuda_driver():
        return "cpu"
    if not has_extra("torch"):
        log.info("Using the CPU: %s", needs_extra("torch", "this machine's GPU"))
    elif fault := _fault_of("cuda"):
        log.warning("Using the CPU, since this PyTorch cannot run on the GPU: %s.", fault)
    else:
        return "cuda"
    return "cpu"


@cache
def _has_cuda_driver() -> bool:
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _fault_of(device: str) -> str | None:
    require_extra("torch", f"--device {device}")
    from histofuse.encoders.pytorch.devices import fault_of

    return fault_of(device)
