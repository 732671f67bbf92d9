"""The list of descriptors, and the two calls that serve them all.

The descriptor `name` is the function `name` in the file `name.py`, beside `NAMES`, the names of one channel's values.
"""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType

from histofuse.arrays import Image, Vector
from histofuse.descriptors.inputs import CHANNELS, COLOURS, CONVENTIONS, check_choice, chosen_channels
from histofuse.errors import OptionError


@dataclass(frozen=True)
class Descriptor:
    summary: str
    version: int = 1  # part of the cache key: raise it when the values change
    takes_channels: bool = True  # otherwise the descriptor's definition fixes them
    takes_convention: bool = False  # otherwise the paper and the standard agree


DESCRIPTORS: dict[str, Descriptor] = {
    "glcm1": Descriptor("22 co-occurrence statistics of horizontal neighbours", takes_convention=True),
    "glcm4": Descriptor("22 co-occurrence statistics in each of four directions", takes_convention=True),
    "apvec": Descriptor("The mean level"),
    "hu": Descriptor("Hu's seven moment invariants"),
    "wavelet": Descriptor("The detail energy at five levels of the coif5 wavelet"),
    "tamura": Descriptor("Coarseness, contrast, directionality, line-likeness, regularity and roughness"),
    "clbp": Descriptor("Rotation-invariant local patterns of sign and of magnitude", takes_convention=True),
    "lbp": Descriptor("The histogram of the 256 local binary patterns", takes_convention=True),
    "gabor": Descriptor("The mean response to 40 Gabor filters on a 10 × 10 grid"),
    "hog": Descriptor("Histograms of oriented gradients on a 3 × 5 grid"),
    "fch": Descriptor("A fuzzy histogram of 16 colours", takes_channels=False),
    "lbp203": Descriptor("Uniform local patterns of each colour, and wider ones of grey", takes_channels=False),
    "haralick": Descriptor("Haralick's 13 statistics of grey", takes_channels=False, takes_convention=True),
}


def describe(image: Image, name: str, *, channels: str = "rgb", convention: str = "standard") -> Vector:
    """Measure one descriptor of an image. Safe to call from many threads.

    Parameters
    ----------
    image : ndarray of uint8
        (rows, columns, 3) in RGB order, or (rows, columns), which counts as three equal channels.
    name : str
        A descriptor, such as glcm4 or lbp.
    channels : str, default 'rgb'
        rgb, grey, red, green or blue.
    convention : str, default 'standard'
        standard, or paper for the definition in the paper that used it.

    Returns
    -------
    ndarray of float64
        The values, in the order of `feature_names`.

    Examples
    --------
    >>> histofuse.describe(histofuse.read_image("image.png"), "lbp", channels="grey").shape
    (256,)
    """
    descriptor = _checked(name, channels, convention)
    function = getattr(_module(name), name)
    chosen = chosen_channels(image, channels)
    return function(chosen, convention=convention) if descriptor.takes_convention else function(chosen)


def feature_names(name: str, *, channels: str = "rgb", convention: str = "standard") -> list[str]:
    """Name each value that `describe` returns.

    Parameters
    ----------
    name : str
        A descriptor, such as glcm4 or lbp.
    channels : str, default 'rgb'
        rgb, grey, red, green or blue.
    convention : str, default 'standard'
        standard, or paper for the definition in the paper that used it.

    Returns
    -------
    list of str
        The descriptor, the channel and the value, joined by dots.

    Examples
    --------
    >>> "glcm4.red.0_1.contrast" in histofuse.feature_names("glcm4")
    True
    """
    if _checked(name, channels, convention).takes_channels:
        prefixes = [f"{name}.{channel}" for channel in (COLOURS if channels == "rgb" else [channels])]
    else:
        prefixes = [name]
    return [f"{prefix}.{value}" for prefix in prefixes for value in _module(name).NAMES]


def _checked(name: str, channels: str, convention: str) -> Descriptor:
    check_choice("descriptor", name, DESCRIPTORS)
    check_choice("choice of channels", channels, CHANNELS)
    check_choice("convention", convention, CONVENTIONS)
    descriptor = DESCRIPTORS[name]
    if channels != "rgb" and not descriptor.takes_channels:
        raise OptionError(f"{name} chooses its own channels, so it cannot run on '{channels}'. Leave channels as rgb.")
    return descriptor


@cache
def _module(name: str) -> ModuleType:
    return import_module(f"{__package__}.{name}")
