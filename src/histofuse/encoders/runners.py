"""One interface over the runtimes: pixels in, a map for each layer out. Any thread may call a runner."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from histofuse.arrays import Matrix
from histofuse.encoders.devices import Hardware
from histofuse.encoders.network import Network
from histofuse.errors import HistofuseError, WeightsError

Run = Callable[[Matrix], Sequence[Matrix]]

_PIXELS_IN_A_CPU_BATCH = 192 * 192  # more than this falls out of the core's own cache
_LARGEST_PROTOBUF = 2_000_000_000


class Runner:
    """A network on some hardware. It loads when first called, so a run served from the cache never pays for it."""

    def __init__(self, network: Network, hardware: Hardware) -> None:
        self.network, self.hardware = network, hardware
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.network, self.hardware)

    @property
    def batch(self) -> int:
        """How many images to pass at a time."""
        on_cpu = max(1, _PIXELS_IN_A_CPU_BATCH // self.network.architecture.size**2)
        return on_cpu if self.hardware.device == "cpu" else 64

    def __call__(self, pixels: Matrix) -> Sequence[Matrix]:
        try:
            with self._loading:
                run = self._run
            maps = run(pixels)
            if [tuple(own.shape) for own in maps] != [(len(pixels), *shape) for shape in self.network.shapes]:
                raise ValueError("its outputs have other shapes than it states")
        except (HistofuseError, MemoryError):
            raise
        except Exception as error:  # the runtimes' exceptions share no base
            raise self.failure(" ".join(str(error).split())[:200]) from error
        return maps

    def failure(self, cause: str) -> WeightsError:
        fix = "Try --device cpu --precision full." if self.hardware != Hardware() else "Get or train it again."
        return WeightsError(f"the network {self.network.architecture.name} cannot run: {cause}. {fix}")

    @cached_property
    def _run(self) -> Run:
        if self.hardware.device != "cpu":
            from histofuse.encoders.pytorch.runner import torch_run

            return torch_run(self.network, self.hardware)
        if self.hardware.precision == "fast" and len(self.network.weights) < _LARGEST_PROTOBUF:
            from histofuse.encoders.openvino_runner import openvino_run

            return openvino_run(self.network, self.batch)
        from histofuse.encoders.onnx_runner import onnx_run

        return onnx_run(self.network)


@lru_cache(maxsize=4)
def _received(network: Network, hardware: Hardware) -> Runner:
    """A cluster's worker keeps the networks that it was last sent, so that a second slide does not load them again."""
    return Runner(network, hardware)
