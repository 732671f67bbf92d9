"""Where a slide has tissue. Thresholds are fixed, since a fitted one would find tissue on any empty slide."""

import cv2
import numpy as np

from histofuse.arrays import Image, Mask, Vector

LEAST_CHROMA = 12  # the largest channel less the smallest, once the glass is made white
DARKEST = 40  # below this in every channel: marker, or an unscanned area stored as black
INK_GREEN_OVER_RED = 25  # green and blue ink absorb red; haematoxylin and eosin absorb green
GLASS_LEAST_LIGHT, GLASS_MOST_CHROMA, GLASS_MOST_MAGENTA, GLASS_LEAST_SHARE = 170, 40, 6, 0.02
GAP_MICRONS = 24  # narrower gaps are within the tissue


def tissue_mask(overview: Image, mpp: float) -> Mask:
    """Which pixels of a slide's overview, of `mpp` microns each, are stained."""
    balance = np.rint(np.arange(256)[:, None, None] * 255 / _glass_colour(overview)).clip(0, 255).astype(np.uint8)
    red, green, blue = cv2.split(cv2.LUT(overview, balance))
    lightest = np.maximum(np.maximum(red, green), blue)
    chroma = lightest - np.minimum(np.minimum(red, green), blue)
    is_ink = (lightest < DARKEST) | (green - np.minimum(green, red) > INK_GREEN_OVER_RED)
    stained = (chroma >= LEAST_CHROMA) & ~is_ink
    reach = 2 * int(GAP_MICRONS / mpp / 2) + 1
    return cv2.morphologyEx(stained.view(np.uint8), cv2.MORPH_CLOSE, np.ones((reach, reach), np.uint8)).view(np.bool_)


def _glass_colour(overview: Image) -> Vector:
    """The median of the light pixels that are not pink: a scanner's lamp may tint them. Pure white is unscanned."""
    stride = max(1, max(overview.shape) // 256)
    pixels = overview[::stride, ::stride].reshape(-1, 3).astype(np.int16)
    darkest = pixels.min(axis=1)
    magenta = np.minimum(pixels[:, 0], pixels[:, 2]) - pixels[:, 1]
    is_light = (darkest >= GLASS_LEAST_LIGHT) & (darkest < 255) & (np.ptp(pixels, axis=1) <= GLASS_MOST_CHROMA)
    glass = pixels[is_light & (magenta <= GLASS_MOST_MAGENTA)]
    return np.median(glass, axis=0) if len(glass) >= GLASS_LEAST_SHARE * len(pixels) else np.full(3, 255.0)
