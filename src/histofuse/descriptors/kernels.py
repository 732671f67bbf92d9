"""How kernels are compiled and cached, and the one kind of array that they are given.

Numba notices a change only in a kernel's own file, so a kernel calls no compiled code from another.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import NumbaError
from numpy.typing import NDArray

from histofuse.arrays import Image
from histofuse.descriptors.inputs import check_image
from histofuse.errors import HistofuseError

Planes: TypeAlias = NDArray[np.uint8]  # (channels, rows, columns), contiguous and read-only
Array: TypeAlias = NDArray[Any]

# NumPy's error model leaves out the zero-division checks that would stop loops from being vectorised.
# `_nrt` turns off reference counts, which on small patches cost as much as the work. So a kernel cannot allocate:
# its caller passes in the arrays for results and for scratch.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, to run outside the GIL, and keep the machine code for later processes."""
    try:
        compiled = numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # Numba can write to none of its places
        return numba.njit(function, **_OPTIONS)

    @wraps(compiled, updated=())
    def run(*arguments: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*arguments)
        except OSError:  # such as a full disk
            compiled = numba.njit(function, **_OPTIONS)
            return compiled(*arguments)
        except NumbaError:
            raise
        except Exception as error:  # kernels raise nothing themselves, and damage can surface as any kind
            raise HistofuseError(
                f"compiled code in {compiled.stats.cache_path} cannot be loaded ({error}). "
                "Delete the .nbi and .nbc files there, and they will be made again."
            ) from error

    return run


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
