"""No library has Tamura's measures, so the oracles are a slow, obvious version and cases worked on paper."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import ndimage, stats

from histofuse.descriptors.tamura import NAMES, tamura
from tests.descriptors.strategies import channels


def best_sizes(channel):
    padded, sizes, differences = np.pad(channel.astype(float), 64, mode="edge"), np.array([32, 16, 8, 4, 2]), []
    for size in sizes:
        means, half = ndimage.uniform_filter(padded, size), size // 2
        gaps = [np.abs(np.roll(means, half, axis) - np.roll(means, -half, axis)) for axis in (0, 1)]
        differences.append(np.maximum(*gaps)[64:-64, 64:-64].round(8))
    return sizes[np.argmax(differences, axis=0)]


def edge_directions(channel):
    down, right = (ndimage.prewitt(channel.astype(float), axis, mode="nearest") for axis in (0, 1))
    labels = np.rint(np.arctan2(down, right) * 16 / np.pi).astype(int) % 16
    return {tuple(place): labels[tuple(place)] for place in np.argwhere((abs(down) + abs(right)) / 2 >= 12)}


def four_measures(channel, sizes, edges, region):
    levels = channel[region].astype(float)
    contrast = levels.std() / stats.kurtosis(levels, fisher=False) ** 0.25 if levels.std() else 0
    angles, cosines = [], []
    for (row, column), label in edges.items():
        if region[row, column]:
            angle = label * np.pi / 16
            angles.append(angle)
            for way in (4, -4):
                other = edges.get((row + round(way * np.cos(angle)), column - round(way * np.sin(angle))))
                cosines += [] if other is None else [np.cos((label - other) * 2 * np.pi / 16)]
    peaks, heights = np.unique(angles, return_counts=True)
    spreads = [
        np.mean(((angles - peak + np.pi / 2) % np.pi - np.pi / 2) ** 2) / (np.pi / 2) ** 2
        for peak in peaks[heights == heights.max(initial=0)]
    ]
    return [sizes[region].mean(), contrast, 1 - min(spreads, default=1), np.mean(cosines or 0)]


def obvious_tamura(channel):
    sizes, edges, (rows, columns) = best_sizes(channel), edge_directions(channel), np.indices(channel.shape)
    blocks = rows * 4 // channel.shape[0] * 4 + columns * 4 // channel.shape[1]
    whole = four_measures(channel, sizes, edges, blocks >= 0)
    deviations = np.std([four_measures(channel, sizes, edges, blocks == block) for block in np.unique(blocks)], axis=0)
    return [*whole, 1 - np.mean(deviations / [15, 63.75, 0.5, 1]), whole[0] + whole[1]]


def measures(channel):
    return dict(zip(NAMES, tamura(channel.astype(np.uint8)), strict=True))


def test_tissue_equals_the_obvious_version(image):
    channel = image[:140, :101, 1]
    assert_allclose(tamura(channel), obvious_tamura(channel), 1e-9)


@given(channels(largest=24))
def test_any_shape_equals_the_obvious_version(channel):
    assert_allclose(tamura(channel), obvious_tamura(channel), 1e-9, atol=1e-9)


def test_stripes_worked_on_paper():
    # Half 0 and half 200 has deviation 100 and kurtosis 1. Every edge is upright, and so is the next one along it.
    found = measures(np.tile(np.repeat([0, 200], 4), (64, 8)))
    assert (found["contrast"], found["directionality"], found["line_likeness"]) == pytest.approx((100, 1, 1))
    assert found["roughness"] == pytest.approx(found["coarseness"] + 100)


def test_a_flat_image_is_as_coarse_and_regular_as_can_be():
    assert list(measures(np.full((40, 40), 9)).values()) == [32, 0, 0, 0, 1, 32]


def test_larger_grain_is_coarser():
    grain = np.random.default_rng(0).integers(0, 256, (128, 128))
    found = [measures(np.kron(grain, np.ones((size, size)))[:256, :256])["coarseness"] for size in (2, 4, 8, 16)]
    assert np.all(np.diff(found) > 1)


@given(channels(brightest=200))
def test_brightness_inversion_and_transposition_change_nothing(channel):
    for changed in (channel + 55, 255 - channel, channel.T):
        assert_allclose(tamura(changed), tamura(channel), atol=1e-9)


@given(channels())
def test_a_quarter_turn_keeps_contrast_directionality_and_line_likeness(channel):
    assert_allclose(tamura(np.rot90(channel))[1:4], tamura(channel)[1:4], atol=1e-9)
