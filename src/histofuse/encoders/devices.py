"""Which device and number format a network runs with. Finding that there is no GPU does not import torch."""

import ctypes
import os
import platform
import sys
from dataclasses import dataclass
from functools import cache

from histofuse.errors import OptionError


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
        device = next((kind for kind in ("cuda", "mps") if _might_have(kind) and _has(kind)), "cpu")
    elif device != "cpu" and not _has(device):
        raise OptionError(f"PyTorch finds no device '{device}' here. Use auto, cpu, cuda, cuda:N or mps.")
    if device == "cpu" and precision == "fast":
        from histofuse.encoders.openvino_runner import has_bfloat16

        precision = "fast" if has_bfloat16() else "full"
    return Hardware(device, precision)


@cache
def _might_have(kind: str) -> bool:
    if kind == "mps":
        return sys.platform == "darwin" and platform.machine() == "arm64"
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _has(device: str) -> bool:
    import torch

    kind, _, number = device.partition(":")
    if kind == "cuda":
        return (number or "0").isdecimal() and int(number or 0) < torch.cuda.device_count()
    return device == "mps" and torch.backends.mps.is_available()
