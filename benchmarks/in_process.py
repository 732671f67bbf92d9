"""Rates that need no process of their own, but do need a fresh one. Each prints its numbers."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.utils.flop_counter import FlopCounterMode

import histofuse
from histofuse.encoders.devices import Hardware, usable_cores
from histofuse.encoders.pytorch.cutting import CutNetwork
from histofuse.encoders.runners import Runner
from histofuse.encoders.store import cut_encoder
from histofuse.learning.pytorch.networks import PixelNetwork


def calls_a_second(call, count):
    """With a thread on every core."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        started = time.perf_counter()
        list(pool.map(lambda _: call(), range(count * usable_cores())))
    return count * usable_cores() / (time.perf_counter() - started)


def network():
    """Images a second of the bare encoder, its GFLOP/s, and those of float32 matrix products."""
    cut = cut_encoder("densenet201", ["block14"])
    runner, pixels = (
        Runner(cut, Hardware()),
        np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), dtype=np.uint8),
    )
    with FlopCounterMode(display=False) as counter:
        CutNetwork.rebuilt(cut)(torch.from_numpy(pixels))
    square = np.random.default_rng(0).random((2, 2048, 2048), dtype=np.float32)
    with threadpool_limits(1):
        rounds = [
            (calls_a_second(lambda: runner(pixels), 40), calls_a_second(lambda: square[0] @ square[1], 20))
            for _ in range(6)
        ]
    images, products = np.median(rounds[1:], axis=0)
    print(images, images * counter.get_total_flops() / 1e9, products * 2 * 2048**3 / 1e9)


def training(folder):
    """Images a second of 1-cnn over three epochs, with decoding, checkpoints and the export."""
    torch.optim.Adam([torch.zeros(1)])  # this imports a part of PyTorch, which the peer does before its clock too
    files, started, epochs = sorted(Path(folder).rglob("*.png")), time.perf_counter(), 3
    pixels = np.stack([histofuse.read_image(file).ravel() for file in files])
    PixelNetwork(epochs=epochs, rotation=25).fit(pixels, [file.parent.name for file in files])
    print(epochs * len(files) / (time.perf_counter() - started))


if __name__ == "__main__":
    {"network": network, "training": training}[sys.argv[1]](*sys.argv[2:])
