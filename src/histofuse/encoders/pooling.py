"""(n, channels, rows, columns) maps become vectors."""

from collections.abc import Callable

from histofuse.arrays import Matrix


def _mean(maps: Matrix) -> Matrix:
    return maps.mean((2, 3))


def _deviation(maps: Matrix) -> Matrix:
    centred = maps - _mean(maps)[:, :, None, None]
    return _mean(centred * centred) ** 0.5


def _centre(maps: Matrix) -> Matrix:
    """The mean of the middle third, which is what a PCam label is about."""
    rows, columns = maps.shape[2:]
    return _mean(maps[:, :, rows // 3 : rows - rows // 3, columns // 3 : columns - columns // 3])


def _flatten(maps: Matrix) -> Matrix:
    return maps.reshape(len(maps), -1)


POOLINGS: dict[str, Callable[[Matrix], Matrix]] = {
    "mean": _mean,
    "deviation": _deviation,
    "centre": _centre,
    "flatten": _flatten,
}
