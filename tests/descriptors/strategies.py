"""Random channels for property tests."""

import numpy as np
from hypothesis import strategies


@strategies.composite
def channels(draw, smallest=1, largest=40, brightest=255, multiple=1):
    """Noise of any shape, from flat through few levels, which tie often, to all of them."""
    shape = [multiple * draw(strategies.integers(smallest, largest)) for _ in range(2)]
    spread = draw(strategies.sampled_from([0, 1, 5, 40, brightest]))
    darkest = draw(strategies.integers(0, brightest - spread))
    random = np.random.default_rng(draw(strategies.integers(0, 2**16)))
    return random.integers(darkest, darkest + spread, shape, np.uint8, endpoint=True)
