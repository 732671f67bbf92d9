import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

from benchmarks.descriptor_peers import gabor_means
from histofuse.descriptors.gabor import NAMES, gabor
from tests.descriptors.strategies import channels


def test_equals_opencv(image):
    assert_allclose(gabor(image[..., 1]), gabor_means(image[..., 1]), atol=1e-3)


@settings(max_examples=12)
@given(channels(smallest=10, largest=140))
def test_any_shape_equals_opencv(channel):
    assert_allclose(gabor(channel), gabor_means(channel), atol=1e-3)


def test_a_sliver_repeats_its_one_column(texture):
    sliver = texture[:50, :1, 0]
    assert_allclose(gabor(sliver), gabor_means(sliver.repeat(10, axis=1)), atol=1e-3)


@pytest.mark.parametrize(("scale", "angle"), [(0, 0), (1, 3), (2, 4), (2, 7)])
def test_a_wave_gives_half_its_amplitude_in_the_filter_named_for_it(scale, angle):
    rows, columns = np.indices((100, 100))
    distance = columns * np.cos(angle * np.pi / 8) + rows * np.sin(angle * np.pi / 8)
    wave = np.rint(128 + 100 * np.cos(2 * np.pi * distance / (4 * 2 ** (scale / 2)))).astype(np.uint8)
    central = {name: value for name, value in zip(NAMES, gabor(wave), strict=True) if name.endswith("cell_5_5")}
    assert max(central, key=central.get) == f"scale_{scale}.angle_{angle}.cell_5_5"
    assert max(central.values()) == pytest.approx(50, rel=0.04)


@given(channels(largest=7, multiple=10))
def test_a_quarter_turn_moves_the_grid_and_the_angles(channel):
    expected = np.roll(np.rot90(gabor(channel).reshape(5, 8, 10, 10), axes=(2, 3)), 4, axis=1)
    assert_allclose(gabor(np.rot90(channel)), expected.ravel(), atol=1e-3)
