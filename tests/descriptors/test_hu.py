import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from skimage import measure

from histofuse.descriptors.hu import hu
from tests.descriptors.strategies import channels

DEGREES = np.array([1, 2, 2, 2, 4, 3, 4])  # in the normalised moments


def comparable(invariants):
    """Brought to one order of magnitude, so that one tolerance serves all seven."""
    return invariants / (invariants[0] or 1) ** DEGREES


def test_equals_scikit_image(image):
    # Transposed, because its first coordinate is the row and Hu's is x: that decides the sign of the seventh.
    moments = [measure.moments_central(channel.astype(float)) for channel in image.T]
    expected = [measure.moments_hu(measure.moments_normalized(central)) for central in moments]
    assert_allclose(hu(image), np.ravel(expected), rtol=1e-6)


@given(channels(smallest=2))
def test_turning_and_moving_change_nothing_and_mirroring_negates_the_seventh(channel):
    expected = comparable(hu(channel))
    assert_allclose(comparable(hu(np.pad(np.rot90(channel), [(3, 0), (9, 1)]))), expected, atol=1e-10)
    assert_allclose(comparable(hu(channel[::-1])), expected * [1, 1, 1, 1, 1, 1, -1], atol=1e-10)


def test_enlarging_changes_almost_nothing(texture):
    assert_allclose(hu(texture.repeat(3, axis=0).repeat(3, axis=1)), hu(texture), rtol=1e-3)


def test_black_has_no_moments():
    assert_array_equal(hu(np.zeros((9, 9), np.uint8)), np.zeros(7))
