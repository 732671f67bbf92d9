"""Where a slide has tissue. Thresholds are fixed, since a fitted one would find tissue on any empty slide."""

import cv2
import numpy as np

from histofuse.arrays import Image, Mask, Vector
from histofuse.images.enhancement import gain_table
from histofuse.images.fat import fat_mask
from histofuse.images.ink import NEIGHBOURS, CloseUp, ink_mask

LEAST_CHROMA = 12  # the largest channel less the smallest, once the glass is made white
LEAST_DARKNESS = 8  # grey levels below the glass
GLASS_LEAST_LIGHT, GLASS_MOST_CHROMA, GLASS_MOST_MAGENTA, GLASS_LEAST_SHARE = 170, 40, 6, 0.02
PINK_GLASS_MOST_MAGENTA, PINK_GLASS_MOST_TEXTURE = 18, 4
WIDEST_GAP = 24  # microns: a gap of two pixels is within the tissue, unless it is wider than this


def tissue_mask(overview: Image, mpp: float, close_up: CloseUp | None = None) -> Mask:
    """Which pixels of a slide's overview, of `mpp` microns each, are stained tissue or fat.

    `close_up` shows a place at high power, which tells ink from tissue of the same colour.
    """
    balanced = cv2.LUT(overview, gain_table(255 / _glass_colour(overview)))
    red, green, blue = cv2.split(balanced)
    chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    darkness = 255 - cv2.cvtColor(balanced, cv2.COLOR_RGB2GRAY)
    coloured = (chroma >= LEAST_CHROMA) & (darkness >= LEAST_DARKNESS)
    ink = ink_mask(balanced, darkness, coloured, mpp, close_up)
    stained = coloured & ~ink
    # JPEG and shrinking both smear colour over the glass beside tissue, so a pixel on the rim must be half covered.
    is_inside = cv2.erode(stained.view(np.uint8), NEIGHBOURS).view(np.bool_)
    stained &= is_inside | (darkness >= cv2.dilate(darkness, NEIGHBOURS) // 2)
    tissue = stained | (fat_mask(darkness, stained, (green < red) & ~ink, mpp) & ~ink)
    if 2 * mpp > WIDEST_GAP:
        return tissue
    return cv2.morphologyEx(tissue.view(np.uint8), cv2.MORPH_CLOSE, NEIGHBOURS).view(np.bool_)


def _glass_colour(overview: Image) -> Vector:
    """The median of the light pixels that are not pink: a scanner's lamp may tint them. Pure white is unscanned.

    If there are none, the glass itself may be pink. It is then told from pale tissue by having no texture.
    """
    stride = max(1, max(overview.shape) // 256)
    pixels = overview[::stride, ::stride].reshape(-1, 3).astype(np.int16)
    texture = cv2.morphologyEx(cv2.extractChannel(overview, 1), cv2.MORPH_GRADIENT, NEIGHBOURS)
    is_smooth = texture[::stride, ::stride].ravel() <= PINK_GLASS_MOST_TEXTURE
    darkest = pixels.min(axis=1)
    magenta = np.minimum(pixels[:, 0], pixels[:, 2]) - pixels[:, 1]
    is_light = (darkest >= GLASS_LEAST_LIGHT) & (darkest < 255) & (np.ptp(pixels, axis=1) <= GLASS_MOST_CHROMA)
    for is_plain in (magenta <= GLASS_MOST_MAGENTA, is_smooth & (magenta <= PINK_GLASS_MOST_MAGENTA)):
        if len(glass := pixels[is_light & is_plain]) >= GLASS_LEAST_SHARE * len(pixels):
            return np.median(glass, axis=0)
    return np.full(3, 255.0)
