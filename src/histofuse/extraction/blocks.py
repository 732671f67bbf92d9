"""What can be asked of an image: a descriptor, an encoder's layers, its resized pixels, its profile or its sketch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xxhash

from histofuse.arrays import Image, Matrix
from histofuse.descriptors import DESCRIPTORS, describe, feature_names
from histofuse.encoders.encoder import Encoder, network_input
from histofuse.errors import DataError
from histofuse.extraction.profile import PROFILE_NAMES, profile_of
from histofuse.extraction.sketch import FIELDS, SKETCH_VERSION, sketches_of
from histofuse.images.ref import View
from histofuse.images.steps import STEPS_VERSION

# Raise it when decoding, resizing, pooling, a view or the profile changes a value.
EXTRACTION_VERSION = 3


@dataclass(frozen=True)
class Described:
    descriptor: str
    channels: str = "rgb"
    convention: str = "standard"

    def names(self) -> list[str]:
        return feature_names(self.descriptor, channels=self.channels, convention=self.convention)

    def __call__(self, images: Sequence[Image]) -> Matrix:
        return np.stack(
            [describe(image, self.descriptor, channels=self.channels, convention=self.convention) for image in images]
        )


@dataclass(frozen=True)
class Pixels:
    """Never cached: the cache should not become a copy of the patients' images."""

    size: int

    def __call__(self, images: Sequence[Image]) -> Matrix:
        return network_input(images, self.size).reshape(len(images), -1)


@dataclass(frozen=True)
class Profiled:
    def names(self) -> list[str]:
        return list(PROFILE_NAMES)

    def __call__(self, images: Sequence[Image]) -> Matrix:
        return np.stack([profile_of(image) for image in images])


@dataclass(frozen=True)
class Sketched:
    version: int = SKETCH_VERSION

    def names(self) -> list[str]:
        return [f"byte.{number}" for number in range(FIELDS.itemsize)]

    def __call__(self, images: Sequence[Image]) -> Matrix:
        return sketches_of(images)


@dataclass(frozen=True)
class Given:
    """Features that come with the data, and cannot be made here."""

    encoder: str  # empty where that is unknown
    width: int

    def names(self) -> list[str]:
        return [f"feature.{number}" for number in range(self.width)]

    def __call__(self, images: Sequence[Image]) -> Matrix:
        raise DataError("the model was trained on features that came with the data, so it cannot take images.")


@dataclass(frozen=True)
class Block:
    """An extractor, applied to a view of the image after some `prepare` steps."""

    extractor: Described | Encoder | Given | Pixels | Profiled | Sketched
    steps: tuple[str, ...] = ()
    view: View | None = None

    @cached_property
    def key(self) -> str:
        """Equal for two blocks only if they give the same values."""
        extractor = self.extractor
        identity: object = extractor
        if isinstance(extractor, Encoder):
            runner = extractor.runner
            rounding = runner.hardware if runner.hardware.precision == "fast" else None
            identity = runner.network.digest, extractor.layers, extractor.poolings, extractor.turns, rounding
        elif isinstance(extractor, Described):
            identity = extractor, DESCRIPTORS[extractor.descriptor].version
        whole = EXTRACTION_VERSION, STEPS_VERSION, identity, self.steps, self.view
        return xxhash.xxh3_128_hexdigest(repr(whole).encode())

    @cached_property
    def width(self) -> int:
        return 3 * self.extractor.size**2 if isinstance(self.extractor, Pixels) else len(self.extractor.names())

    @property
    def dtype(self) -> type[np.generic]:
        if isinstance(self.extractor, Pixels | Sketched):
            return np.uint8
        return np.float32 if isinstance(self.extractor, Encoder | Given) else np.float64

    @property
    def cached(self) -> bool:
        return not isinstance(self.extractor, Pixels)

    def seen_as(self, view: View | None) -> "Block":
        return replace(self, view=view) if view else self


PROFILE = Block(Profiled())
SKETCH = Block(Sketched())
