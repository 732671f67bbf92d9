"""A GPU, through PyTorch. Threads take turns at the device, and decode while they wait."""

import threading
from collections.abc import Callable, Sequence

import torch

from histofuse.arrays import Matrix
from histofuse.encoders.devices import Hardware
from histofuse.encoders.network import Network
from histofuse.encoders.pytorch.cutting import CutNetwork


def torch_run(network: Network, hardware: Hardware) -> Callable[[Matrix], Sequence[torch.Tensor]]:
    device = torch.device(hardware.device)
    cut = CutNetwork.rebuilt(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    turn = threading.Lock()

    def run(pixels: Matrix) -> Sequence[torch.Tensor]:
        on_host = torch.from_numpy(pixels)
        if device.type == "cuda":
            on_host = on_host.pin_memory()
        half = torch.autocast(device.type, torch.float16, enabled=hardware.precision == "fast")
        # cuDNN would otherwise round to TF32, and full precision would not match a CPU.
        with turn, torch.inference_mode(), half, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return [maps.float() for maps in cut(on_host.to(device, non_blocking=True))]

    return run
