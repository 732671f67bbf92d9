"""Ink is not tissue, and fat is. The ink and the honeycomb are drawn; the sections are real."""

import re

import cv2
import numpy as np
import pytest
import tifffile

from histofuse.images.reading import read_image
from histofuse.images.ref import Region
from histofuse.images.slide import open_slide
from histofuse.images.tiling import slide_mask
from tests.slide_files import GLASS, stained_patch

INKS = {
    "red": (200, 40, 50),
    "orange": (230, 120, 40),
    "yellow": (220, 200, 60),
    "green": (40, 150, 90),
    "blue": (35, 35, 170),
    "violet": (110, 50, 160),
    "pink": (225, 70, 150),
    "black": (50, 45, 70),
    "brown": (120, 70, 40),
}


@pytest.fixture
def mask_of(tmp_path):
    def mask(image, mpp=1.0):
        tifffile.imwrite(tmp_path / "slide.tif", image, tile=(256, 256), compression="jpeg")
        return slide_mask(open_slide(tmp_path / "slide.tif", mpp), round(max(image.shape) * mpp / 8))[0]

    return mask


def glass(rows=800, columns=1200):
    return np.full((rows, columns, 3), GLASS, np.uint8)


@pytest.mark.parametrize("ink", INKS)
@pytest.mark.parametrize("edge", [1, 25])
def test_a_stroke_that_touches_tissue_goes_with_its_thin_edges(mask_of, ink, edge):
    image = glass()
    image[:, :400] = cv2.resize(stained_patch((200, 100)), (400, 800))
    thickness = cv2.line(np.zeros((800, 1200), np.float32), (480, 200), (1000, 600), 1, 160)
    thickness = cv2.GaussianBlur(thickness, (0, 0), edge)[..., None]
    mask = mask_of((image * (np.array(INKS[ink], np.float32) / GLASS) ** thickness).astype(np.uint8))
    assert mask[:, :50].mean() > 0.97
    assert mask[:, 52:].sum() <= 5


def test_blood_and_dark_nuclei_stay_tissue(mask_of):
    image = glass()
    image[100:700, 100:500], image[100:700, 700:1100] = (215, 75, 90), (95, 55, 130)
    for x, y in np.random.default_rng(0).integers((104, 104), (496, 696), (5000, 2)).tolist():
        cv2.circle(image, (x, y), 3, INKS["red"], -1)
        cv2.circle(image, (x + 600, y), 3, (45, 20, 75), -1)
    mask = mask_of(image)
    assert mask[13:87, 13:62].all()
    assert mask[13:87, 88:137].mean() > 0.99


def test_smooth_blood_in_a_vessel_stays_tissue(mask_of):
    assert mask_of(cv2.circle(stained_patch((800, 800)), (400, 400), 120, INKS["red"], -1)).all()


def test_fat_is_tissue_and_the_glass_between_pieces_is_not(mask_of):
    image = glass()
    for row, column in np.ndindex(7, 4):
        cv2.circle(image, (100 + 90 * column + 45 * (row % 2), 160 + 78 * row), 47, (215, 160, 200), 1)
    image[100:700, 600:800], image[100:700, 880:1100] = stained_patch((600, 200)), stained_patch((600, 220))
    cv2.circle(image, (990, 400), 60, GLASS, -1)
    mask = mask_of(image)
    assert mask[20:78, 14:48].mean() > 0.97
    for clear in (mask[:12], mask[:, 61:73], mask[:, 102:108], mask[46:54, 120:128]):
        assert not clear.any()


def test_noisy_and_dusty_glass_is_not_fat(mask_of):
    chance = np.random.default_rng(0)
    image = chance.normal(glass(), 4).clip(0, 255).astype(np.uint8)
    for x, y in chance.integers(0, (1200, 800), (150, 2)).tolist():
        cv2.circle(image, (x, y), 2, (170, 160, 160), -1)
    assert not mask_of(image).any()


def test_the_fat_of_a_real_section_is_tissue(mask_of, data):
    image, scanned = glass(2500, 3000), np.zeros((2500, 3000), bool)
    files = {file: re.search(r"_x(\d+)_y(\d+)", file.name).groups() for file in data.glob("idc-dense/8865/*/*.png")}
    places = np.array(list(files.values()), int)
    for file, (x, y) in zip(files, places - places.min(axis=0), strict=True):
        rows, columns, _ = (patch := read_image(file)).shape
        image[y : y + rows, x : x + columns], scanned[y : y + rows, x : x + columns] = patch, True
    mask, is_clear = mask_of(image, 8), scanned & (image.min(axis=2) > 225)
    assert is_clear.sum() > 0.2 * scanned.sum()
    assert mask[is_clear].mean() > 0.75
    assert mask[scanned & (image[..., 1] < 150)].mean() > 0.99
    assert mask[~scanned].mean() < 0.01


def test_real_tissue_that_is_out_of_focus_is_not_ink(mask_of, data):
    image = open_slide(data / "slides/tcga-cr-7395-01a-01-ts1.svs").read(Region(1000, 1000, 1000, 1600, (1600, 1000)))
    assert mask_of(cv2.GaussianBlur(image, (0, 0), 4), 0.5).mean() > 0.95
