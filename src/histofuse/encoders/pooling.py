"""(n, channels, rows, columns) maps become vectors. Written so that NumPy arrays and GPU tensors both work."""

from collections.abc import Callable
from typing import Any


def _mean(maps: Any) -> Any:
    return maps.mean((2, 3))


def _deviation(maps: Any) -> Any:
    centred = maps - _mean(maps)[:, :, None, None]
    return _mean(centred * centred) ** 0.5


def _centre(maps: Any) -> Any:
    """The mean of the middle third, which is what a PCam label is about."""
    rows, columns = maps.shape[2:]
    return _mean(maps[:, :, rows // 3 : rows - rows // 3, columns // 3 : columns - columns // 3])


def _flatten(maps: Any) -> Any:
    return maps.reshape(len(maps), -1)


POOLINGS: dict[str, Callable[[Any], Any]] = {
    "mean": _mean,
    "deviation": _deviation,
    "centre": _centre,
    "flatten": _flatten,
}
