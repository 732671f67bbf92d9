import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter


@pytest.fixture(scope="session")
def texture():
    """A synthetic 67 × 83 image, smooth enough that neighbours often tie."""
    noise = np.random.default_rng(0).normal(size=(67, 83, 3))
    return (150 + 160 * gaussian_filter(noise, (2, 3, 0))).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def field(data):
    """A real 700 × 460 field."""
    return np.asarray(Image.open(sorted((data / "breakhis").rglob("*.png"))[40]).convert("RGB"))


@pytest.fixture(params=["texture", "field"])
def image(request):
    return request.getfixturevalue(request.param)
