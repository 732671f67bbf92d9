"""The GPUs that PyTorch can use."""

import torch


def has_device(device: str) -> bool:
    kind, _, number = device.partition(":")
    if kind == "cuda":
        return (number or "0").isdecimal() and int(number or 0) < torch.cuda.device_count()
    return device == "mps" and torch.backends.mps.is_available()
