"""Random choices that repeat, because they are seeded by an image's pixels."""

from random import Random

import numpy as np
from xxhash import xxh3_64

from histofuse.arrays import Image


def seeded_by(image: Image, purpose: str) -> Random:
    seed = xxh3_64(purpose.encode())
    seed.update(np.ascontiguousarray(image).data)
    return Random(seed.intdigest())
