"""Work on a GPU: whether it can run, one thread at a time, and in portions that fit its memory."""

import math
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from histofuse.arrays import Matrix
from histofuse.errors import OptionError, first_line
from histofuse.progress import log

Result = TypeVar("Result")

# Held by whoever uses a GPU, the exporter or the random state: all are global in PyTorch, and MPS is not thread-safe.
TORCH_LOCK = threading.RLock()

# MPS, the CUDA runtime, cuBLAS and cuDNN say so in a plain RuntimeError.
_OUT_OF_MEMORY = re.compile("out of memory|ALLOC(ATION)?_FAILED")


def fault_of(device: str) -> str | None:
    """Why this PyTorch cannot run on a device, if it cannot. A driver also counts cards that it has no kernels for."""
    try:
        with TORCH_LOCK:
            ones = torch.ones(1, 1, 3, 3).to(device)
            functional.conv2d(ones @ ones, ones).cpu()
    except Exception as error:  # a build without CUDA raises AssertionError
        return first_line(error)
    return None


@contextmanager
def using(device: str) -> Iterator[None]:
    """Take a GPU for this thread alone, with TF32 off so that it matches a CPU. Its failures become refusals."""
    if device == "cpu":
        yield
        return
    with TORCH_LOCK, ExitStack() as switches:
        for kernels in (torch.backends.cudnn.conv, torch.backends.cuda.matmul):  # type: ignore[attr-defined]
            switches.callback(setattr, kernels, "fp32_precision", kernels.fp32_precision)
            kernels.fp32_precision = "ieee"
        try:
            yield
        except RuntimeError as error:
            if _is_out_of_memory(error):
                raise OptionError(
                    f"{device} has too little free memory for this network. "
                    "Close other programs that use it, or pass --device cpu."
                ) from error
            raise OptionError(f"{device} failed: {first_line(error)}. Pass --device cpu.") from error


def copy_to(device: str, values: Matrix) -> Tensor:
    """Copy an array to a device. Only CUDA keeps the source alive through a copy that does not block."""
    on_host = torch.from_numpy(values)
    return on_host.pin_memory().to(device, non_blocking=True) if device.startswith("cuda") else on_host.to(device)


class Portions:
    """Divides batches among passes of a network, and halves a pass for good each time that memory runs out."""

    def __init__(self) -> None:
        self._most = math.inf

    def run(self, count: int, work: Callable[[list[slice]], Result]) -> Result:
        """Call `work` with slices that cover `count` rows. It starts afresh after a failure."""
        while True:
            passes = max(1, math.ceil(count / self._most))
            try:
                return work([slice(*ends) for ends in pairwise(count * n // passes for n in range(passes + 1))])
            except RuntimeError as error:
                if passes >= count or not _is_out_of_memory(error):
                    raise
            self._most = math.ceil(count / passes / 2)
            log.warning("The GPU ran out of memory, so it now takes %d at a time.", self._most)


def _is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))
