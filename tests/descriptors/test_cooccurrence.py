"""glcm1, glcm4 and haralick against IBSI, Haralick's example, mahotas, scikit-image and the printed equations."""

import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import xlogy
from skimage.feature import graycomatrix, graycoprops

from benchmarks.descriptor_peers import PEERS
from histofuse.descriptors import CONVENTIONS, describe
from histofuse.descriptors.cooccurrence import OFFSETS, STATISTICS, matrix_statistics
from histofuse.descriptors.glcm1 import glcm1
from histofuse.descriptors.glcm4 import glcm4
from histofuse.descriptors.haralick import NAMES as HARALICK_NAMES
from histofuse.errors import OptionError
from tests.descriptors.strategies import channels

IBSI_CODES = (
    "auto_corr contrast corr corr clust_prom clust_shade dissimilarity energy joint_entr inv_diff_mom inv_diff "
    "joint_max joint_var sum_avg sum_var sum_entr diff_var diff_entr inv_diff_norm inv_diff_mom_norm info_corr1 "
    "info_corr2"
)
PLANAR = [(0, *offset) for offset in OFFSETS]
SPATIAL = [offset for offset in product((-1, 0, 1), repeat=3) if offset > (0, 0, 0)]


def named(values):
    return dict(zip(STATISTICS, values.reshape(-1, len(STATISTICS)).T, strict=True))


def counted(levels, offset, size=256):
    """The co-occurrence matrix of an array of any rank, leaving out negative levels."""
    padded = np.pad(levels.astype(int), 1, constant_values=-1)
    shifted = np.roll(padded, np.negative(offset), axis=range(levels.ndim))
    both, matrix = (padded >= 0) & (shifted >= 0), np.zeros((size, size), int)
    np.add.at(matrix, (padded[both], shifted[both]), 1)
    return matrix


def printed_equations(matrix):
    """Equations 1 to 22 of the paper, term by term over the whole matrix, with the two misprints corrected."""
    p, (i, j) = matrix / matrix.sum(), np.indices(matrix.shape) + 1
    mean_x, mean_y, gap = (i * p).sum(), (j * p).sum(), abs(i - j)
    deviations = np.sqrt(((i - mean_x) ** 2 * p).sum() * ((j - mean_y) ** 2 * p).sum())
    sums, differences = np.bincount((i + j).ravel(), p.ravel()), np.bincount(gap.ravel(), p.ravel())
    independent = np.outer(p.sum(axis=1), p.sum(axis=0))
    h_x, h_y, h_xy, h_xy2, h_sum, h_difference = (
        -xlogy(q, q).sum() for q in (p.sum(axis=1), p.sum(axis=0), p, independent, sums, differences)
    )
    return [
        (i * j * p).sum(),
        (gap**2 * p).sum(),
        ((i * j * p).sum() - mean_x * mean_y) / deviations,
        ((i - mean_x) * (j - mean_y) * p).sum() / deviations,
        ((i + j - mean_x - mean_y) ** 4 * p).sum(),
        ((i + j - mean_x - mean_y) ** 3 * p).sum(),
        (gap * p).sum(),
        (p**2).sum(),
        h_xy,
        (p / (1 + gap**2)).sum(),
        (p / (1 + gap)).sum(),
        p.max(),
        ((i - p.mean()) ** 2 * p).sum(),
        np.arange(len(sums)) @ sums,
        (np.arange(len(sums)) - h_sum) ** 2 @ sums,
        h_sum,
        np.arange(256) ** 2 @ differences,
        h_difference,
        (p / (1 + gap / 256)).sum(),
        (p / (1 + gap**2 / 256**2)).sum(),
        (h_xy + xlogy(p, independent).sum()) / max(h_x, h_y),
        np.sqrt(1 - np.exp(-2 * (h_xy2 - h_xy))),
    ]


@pytest.mark.parametrize("aggregation", ["2D_avg", "2D_comb", "2_5D_avg", "2_5D_comb", "3D_avg", "3D_comb"])
def test_the_ibsi_phantom(aggregation, data):
    phantom = json.loads((data / "reference" / "ibsi_phantom.json").read_text())
    volume = np.where(phantom["mask"], phantom["image"], 0) - 1
    slabs = np.split(volume, len(volume)) if aggregation.startswith("2D") else [volume]
    offsets = SPATIAL if aggregation.startswith("3D") else PLANAR
    matrices = np.array([[counted(slab, offset, 6) for offset in offsets] for slab in slabs])
    matrices = matrices.sum(axis=1) if aggregation.endswith("comb") else matrices.reshape(-1, 6, 6)
    values = np.mean([matrix_statistics(matrix, first_level=1) for matrix in matrices], axis=0)
    published = [phantom["glcm"][f"cm_{code}_{aggregation}"] for code in IBSI_CODES.split()]
    assert [float(f"{value:.3g}") for value in values] == published


def test_haralicks_example(data):
    example = json.loads((data / "reference" / "haralick_4x4.json").read_text())
    channel, matrices = np.array(example["image"], np.uint8), example["counts_by_row_col_offset_not_symmetric"]
    padded = [np.pad(matrices[f"{down},{right}"], (0, 252)) for down, right in OFFSETS]
    assert_allclose(glcm4(channel, convention="paper"), np.ravel([printed_equations(m) for m in padded]), atol=1e-12)
    ours = {name: value.item() for name, value in named(glcm1(channel)).items()}
    assert example["horizontal_symmetric"] == pytest.approx(
        {
            "homogeneity_squared": ours["inverse_difference_moment"],
            "sqrt_asm": np.sqrt(ours["energy"]),
            "correlation": ours["correlation"],
            "mean_zero_based": ours["sum_average"] / 2,
            "variance": ours["sum_of_squares"],
            "entropy_ln": ours["entropy"] * np.log(2),
        }
    )


def test_the_standard_equals_mahotas(image):
    shared = [STATISTICS.index(name) for name in HARALICK_NAMES]
    for name in ("glcm1", "glcm4"):
        assert_allclose(describe(image, name).reshape(-1, 22)[:, shared].ravel(), PEERS[name].compute(image), 1e-9)
    assert_allclose(describe(image, "haralick"), PEERS["haralick"].compute(image), 1e-9)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_both_conventions_equal_scikit_image(convention, image):
    channel = image[..., 1].copy()
    matrices = graycomatrix(channel, [1], np.arange(4) * np.pi / 4, symmetric=convention == "standard", normed=True)
    ours = named(glcm4(channel, convention=convention))
    theirs = {"energy": "ASM", "inverse_difference_moment": "homogeneity"}
    for name in ("contrast", "dissimilarity", "correlation", *theirs):
        assert_allclose(ours[name], graycoprops(matrices, theirs.get(name, name))[0], 1e-9)


def test_the_paper_convention_equals_its_equations(image):
    expected = [printed_equations(counted(image[..., 0], offset)) for offset in OFFSETS]
    assert_allclose(glcm4(image[..., 0], convention="paper"), np.ravel(expected), 1e-8)


@settings(max_examples=20)
@given(channels(smallest=2, largest=260))
def test_the_kernel_counts_every_pair(channel):
    assert_allclose(glcm4(channel), np.ravel([matrix_statistics(counted(channel, offset)) for offset in OFFSETS]))


@given(channels())
def test_a_quarter_turn_swaps_the_directions(channel):
    turned = glcm4(np.rot90(channel)).reshape(4, -1)
    assert_allclose(np.roll(turned, 2, axis=0).ravel(), glcm4(channel), atol=1e-6)


@given(channels(brightest=200))
def test_brightness_moves_only_autocorrelation_and_sum_average(channel):
    before, after = named(glcm4(channel)), named(glcm4(channel + 55))
    moved = {name for name in STATISTICS if not np.allclose(before[name], after[name], atol=1e-6)}
    assert moved == {"autocorrelation", "sum_average"}


def test_a_flat_image():
    ones = {name for name in STATISTICS if name.startswith(("correlation", "inverse", "energy", "maximum"))}
    expected = {name: float(name in ones) for name in STATISTICS} | {"autocorrelation": 49, "sum_average": 14}
    assert named(glcm1(np.full((300, 300), 7, np.uint8))) == expected


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_direction_without_pairs_is_a_flat_image_at_the_mean(convention):
    column, flat = np.array([[10], [20], [32]], np.uint8), np.full((5, 5), 21, np.uint8)
    assert_allclose(glcm1(column, convention=convention), glcm1(flat, convention=convention))


@pytest.mark.parametrize("matrix", [np.eye(3) / 3, np.zeros((3, 3), int), np.ones((2, 3), int), np.eye(257, dtype=int)])
def test_unusable_matrices_are_refused(matrix):
    with pytest.raises(OptionError, match="co-occurrence matrix"):
        matrix_statistics(matrix)
