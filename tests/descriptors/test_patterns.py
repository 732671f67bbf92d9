"""lbp, clbp and lbp203 against scikit-image, an obvious version and cases worked on paper."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import map_coordinates
from skimage.feature import local_binary_pattern

from benchmarks.descriptor_peers import PEERS, pattern_histogram
from histofuse.descriptors import CONVENTIONS, describe
from histofuse.descriptors.clbp import clbp
from histofuse.descriptors.lbp import NAMES, lbp
from histofuse.descriptors.lbp203 import lbp203
from tests.descriptors.strategies import channels


def shares(labels, bins):
    return np.bincount(labels.astype(int).ravel(), minlength=bins) / labels.size


def obvious_magnitudes(channel, convention):
    rows, columns = np.indices(channel.shape)[:, 1:-1, 1:-1]
    steps = np.round(np.exp(2j * np.pi * np.arange(8) / 8), 5)
    around = [map_coordinates(channel, [rows - step.imag, columns + step.real], float, order=1) for step in steps]
    magnitudes = np.abs(np.array(around) - channel[1:-1, 1:-1])
    bits = magnitudes >= magnitudes.mean(axis=0 if convention == "paper" else None) - 1e-9
    changes = (bits != np.roll(bits, 1, axis=0)).sum(axis=0)
    return shares(np.where(changes <= 2, bits.sum(axis=0), 9), 10)


@pytest.mark.parametrize("name", ["lbp", "lbp203"])
def test_histograms_equal_scikit_image(name, image):
    assert_allclose(describe(image, name), PEERS[name].compute(image), rtol=1e-12)


@given(channels())
def test_any_shape_and_any_tie_equals_scikit_image(channel):
    assert_array_equal(lbp(channel), pattern_histogram(channel))
    assert_allclose(lbp203(channel), PEERS["lbp203"].compute(np.dstack([channel] * 3)), rtol=1e-12)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_clbp_equals_scikit_image_and_the_obvious_version(convention, image):
    channel = image[..., 2].copy()
    signs, magnitudes = clbp(channel, convention=convention).reshape(2, 10)
    assert_array_equal(signs, shares(local_binary_pattern(channel, 8, 1, "uniform")[1:-1, 1:-1], 10))
    assert_array_equal(magnitudes, obvious_magnitudes(channel, convention))


@given(channels(smallest=3))
def test_the_papers_lbp_compares_the_3_by_3_neighbours(channel):
    steps = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
    codes = sum((np.roll(channel, np.negative(step), (0, 1)) >= channel) << bit for bit, step in enumerate(steps))
    assert_array_equal(lbp(channel, convention="paper"), shares(codes[1:-1, 1:-1], 256))


def test_a_window_worked_on_paper():
    window = np.array([[0, 0, 0], [0, 10, 50], [0, 10, 11]], np.uint8)
    assert NAMES[lbp(window, convention="paper").argmax()] == "pattern_11000001"
    # Anticlockwise from the right, the circle's differences are 40, 1.2, -10, -9.1, -10, -7.1, 0 and 8.8.
    # Four signs in a row are set, and only 40 reaches the mean magnitude, 10.8.
    assert np.flatnonzero(clbp(window)).tolist() == [4, 10 + 1]


def test_a_sliver_is_widened_by_repeating_its_edges(texture):
    sliver = texture[:50, :1, 0]
    assert_array_equal(clbp(sliver), clbp(sliver.repeat(3, axis=1)))


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_every_flat_level_has_one_pattern(convention):
    for level in range(256):
        assert np.flatnonzero(clbp(np.full((50, 50), level, np.uint8), convention=convention)).tolist() == [8, 18]


@given(channels(brightest=100))
def test_the_papers_lbp_ignores_any_rising_change_of_levels(channel):
    curve = (np.arange(101) + np.arange(101) ** 2 // 70).astype(np.uint8)
    assert_array_equal(lbp(curve[channel], convention="paper"), lbp(channel, convention="paper"))


@pytest.mark.parametrize("convention", CONVENTIONS)
@given(channel=channels(brightest=200))
def test_clbp_magnitudes_ignore_turns_and_brightness(convention, channel):
    expected = clbp(channel, convention=convention)[10:]
    assert_array_equal(clbp(np.rot90(channel) + 55, convention=convention)[10:], expected)


def test_clbp_signs_ignore_turns_but_for_ties(image):
    assert_allclose(clbp(np.rot90(image)), clbp(image), atol=0.01)
