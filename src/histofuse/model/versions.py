"""The versions that a result depends on."""

import platform
from importlib.metadata import version

from histofuse import __version__

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "pillow", "imagecodecs", "onnxruntime", "timm", "torch")


def versions() -> dict[str, str]:
    return {"histofuse": __version__, "python": platform.python_version()} | {
        name: version(name) for name in _LIBRARIES
    }
