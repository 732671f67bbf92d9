"""How kernels are compiled and cached, and the one kind of array that they are given.

Numba notices a change only in a kernel's own file, so a kernel calls no compiled code from another.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

from histofuse.arrays import Image
from histofuse.descriptors.inputs import check_image
from histofuse.errors import OutputError
from histofuse.storage import cache_folder

Planes: TypeAlias = NDArray[np.uint8]  # (channels, rows, columns), contiguous and read-only
Array: TypeAlias = NDArray[Any]

# NumPy's error model leaves out the zero-division checks that would stop loops from being vectorised.
# `_nrt` turns off reference counts, which on small patches cost as much as the work. So a kernel cannot allocate:
# its caller passes in the arrays for results and for scratch.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_redirecting = threading.Lock()


class _DisposableCache(FunctionCache):
    """Numba's own raises for a damaged file or a full disk."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, to run outside the GIL, and keep the machine code for later processes."""
    compiled = numba.njit(function, **_OPTIONS)
    with suppress(OutputError, RuntimeError):
        compiled._cache = _cache_for(function)  # what cache=True does, with Numba's class
    return compiled


def _cache_for(function: Callable[..., Any]) -> _DisposableCache:
    with _redirecting:
        with suppress(RuntimeError):  # raised when Numba can write to none of its own places
            return _DisposableCache(function)
        configured = numba.config.CACHE_DIR
        try:
            numba.config.CACHE_DIR = str(cache_folder("kernels"))
            return _DisposableCache(function)
        finally:
            numba.config.CACHE_DIR = configured


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It is cached as part of them, and needs no wrapper for Python."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def frozen(array: Array) -> Array:
    """A contiguous, read-only view or copy. Numba would compile again for each other layout, and for writable."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def planes_of(image: Image) -> Planes:
    """The channels of a checked image, one after another."""
    check_image(image)
    if image.ndim == 2:
        return frozen(image[None])
    planes = np.empty((3, *image.shape[:2]), np.uint8)
    _separate(frozen(image).reshape(-1), planes.reshape(3, -1))
    return frozen(planes)


@kernel
def _separate(interleaved: Array, planes: Array) -> None:
    red, green, blue = planes[0], planes[1], planes[2]
    for pixel in range(len(red)):
        red[pixel] = interleaved[np.uintp(3 * pixel)]
        green[pixel] = interleaved[np.uintp(3 * pixel + 1)]
        blue[pixel] = interleaved[np.uintp(3 * pixel + 2)]
