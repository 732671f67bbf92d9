"""The versions that a result depends on."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from histofuse import __version__

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "pillow", "imagecodecs", "onnxruntime", "timm", "torch")


def versions() -> dict[str, str]:
    """The versions of histofuse, of Python and of those libraries that are installed."""
    found = {"histofuse": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
