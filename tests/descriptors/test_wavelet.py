import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.descriptor_peers import PEERS
from histofuse.descriptors.wavelet import wavelet
from tests.descriptors.strategies import channels


@pytest.mark.filterwarnings("ignore:Level value of 5 is too high")
def test_equals_the_whole_decomposition_in_double_precision(image):
    assert_allclose(wavelet(image), PEERS["wavelet"].compute(image), rtol=1e-4)


def test_the_first_level_keeps_the_variance_of_white_noise():
    noise = np.random.default_rng(0).integers(0, 256, (400, 400), np.uint8)
    assert wavelet(noise)[0] == pytest.approx(noise.var(), rel=0.03)  # the transform is orthonormal


def test_a_flat_image_has_no_detail():
    assert_array_equal(wavelet(np.full((50, 50), 201, np.uint8)), np.zeros(5))


@given(channels(brightest=100))
def test_energy_ignores_brightness_and_transposition_and_grows_as_contrast_squared(channel):
    assert_allclose(wavelet(2 * channel.T + 50), 4 * wavelet(channel), rtol=1e-3, atol=1e-3)
