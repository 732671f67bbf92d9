import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

from benchmarks.descriptor_peers import PEERS, oriented_gradients
from histofuse.descriptors.hog import NAMES, hog
from tests.descriptors.strategies import channels


def test_equals_scikit_image(image):
    assert_allclose(hog(image), PEERS["hog"].compute(image), atol=2e-5)  # it sums in single precision


@given(channels(smallest=25, largest=70))
def test_any_shape_equals_scikit_image(channel):
    assert_allclose(hog(channel), oriented_gradients(channel), atol=1e-5)


def test_the_gradients_nearest_the_edges_of_the_bins_fall_on_the_right_side():
    down, right = np.indices((255, 255)).reshape(2, -1) + 1
    degrees = np.degrees(np.arctan2(down, right))
    for index in np.argsort(np.abs((degrees + 10) % 20 - 10))[:60]:
        channel = np.zeros((3, 5), np.uint8)
        channel[2, 1], channel[1, 2] = down[index], right[index]
        assert_allclose(hog(channel), oriented_gradients(channel), atol=1e-6)


def test_a_ramp_worked_on_paper():
    # One bin in each of a block's four cells: all are clipped to 0.2, and then normalised to 0.5.
    values = hog(np.tile(np.arange(60, dtype=np.uint8)[:, None], 50))
    assert_allclose(values, [0.5 * name.endswith("degrees_80") for name in NAMES], atol=1e-8)


@given(channels(brightest=100))
def test_brightness_contrast_and_inversion_change_nothing(channel):
    assert_allclose(hog(250 - 2 * channel), hog(channel), atol=1e-5)
