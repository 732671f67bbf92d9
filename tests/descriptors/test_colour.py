"""apvec and fch."""

import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from skimage.color import rgb2lab

from benchmarks.descriptor_peers import PEERS
from histofuse.descriptors.apvec import apvec
from histofuse.descriptors.fch import bin_memberships, fch
from tests.descriptors.strategies import channels


def test_apvec_is_the_mean(image):
    assert_allclose(apvec(image), image.mean(axis=(0, 1)), 1e-12)


def test_sums_do_not_overflow_on_a_huge_white_image():
    white = np.full((5000, 5000, 3), 255, np.uint8)
    assert_array_equal(apvec(white), 255)
    assert_allclose(fch(white), bin_memberships()[-1])


def test_the_memberships_are_a_fixed_point_of_fuzzy_c_means_in_lab():
    colours = rgb2lab((np.stack(np.unravel_index(np.arange(4096), (16, 16, 16)), axis=1) * 16 + 7.5) / 255)
    centres = np.array([np.average(colours, axis=0, weights=column**2) for column in bin_memberships().T])
    distances = cdist(colours, centres)
    expected = 1 / ((distances[:, :, None] / distances[:, None, :]) ** 2).sum(axis=2)
    assert_allclose(bin_memberships(), expected, atol=1e-4)
    assert np.all(np.diff(centres[:, 0]) > 1e-3)  # darkest first, in an order that rounding cannot change
    assert np.sort(cdist(centres, centres))[:, 1].min() > 15


def test_fch_equals_opencvs_histogram_times_the_memberships(image):
    assert_allclose(fch(image), PEERS["fch"].compute(image), 1e-12)


@given(channels())
def test_fch_sums_to_one_and_ignores_arrangement_and_size(channel):
    image = np.dstack([channel, channel[::-1], 255 - channel])
    shuffled = np.random.default_rng(0).permutation(image.reshape(-1, 1, 3))
    assert_allclose(fch(shuffled.repeat(2, axis=1)), fch(image))
    assert_allclose(fch(image).sum(), 1)
