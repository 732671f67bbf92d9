"""A GPU, through PyTorch. Threads take turns at the device, and decode and pool while they wait."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from histofuse.arrays import Matrix
from histofuse.encoders.devices import Hardware
from histofuse.encoders.network import Network
from histofuse.encoders.pytorch.cutting import CutNetwork
from histofuse.encoders.pytorch.devices import Portions, copy_to, using


def torch_run(network: Network, hardware: Hardware) -> Callable[[Matrix], Sequence[Matrix]]:
    """The maps come back to the host, so that no thread touches the device outside its turn."""
    device, portions = hardware.device, Portions()
    cut = CutNetwork.rebuilt(network)
    with using(device):
        cut.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def maps_of(pixels: Matrix) -> list[Matrix]:
        half = torch.autocast(torch.device(device).type, torch.float16, enabled=hardware.precision == "fast")
        with torch.inference_mode(), half:
            return [maps.cpu().float().numpy() for maps in cut(copy_to(device, pixels))]

    def run(pixels: Matrix) -> Sequence[Matrix]:
        with using(device):
            passes = portions.run(len(pixels), lambda parts: [maps_of(pixels[part]) for part in parts])
        return [np.concatenate(layer) for layer in zip(*passes, strict=True)]

    return run
