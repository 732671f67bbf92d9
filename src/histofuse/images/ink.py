"""Marker ink. Green, blue, yellow and black are known by colour, and ink of a stain's colour by having no detail."""

from collections.abc import Callable
from typing import TypeAlias

import cv2
import numpy as np

from histofuse.arrays import Channel, Image, Mask

# The pixels under a (row, column) of the overview at `DETAIL_MPP`, or None if they cannot be read.
CloseUp: TypeAlias = Callable[[int, int], Image | None]

DARKEST = 40  # below this in every channel: marker, or an unscanned area stored as black
# Hues are OpenCV's, of two degrees each. Haematoxylin starts at 115, eosin and blood end at about 178, and DAB is 15.
FOREIGN_HUES, WARM_HUES = (24, 110), (174, 24)
SAME_HUE, EVEN_HUE = 6, 3
MOST_ROUGHNESS, LEAST_DARKNESS = 2, 40  # ink of a stain's colour is smooth, and darker than pale stroma
DETAIL_MPP, DETAIL_PIXELS = 0.5, 48
LEAST_DETAIL = 1.6  # grey levels, between 0.5 and 2 microns. Ink lies on the coverslip, out of focus
NARROWEST_STROKE, SMALLEST_DOT, WIDEST_FRINGE, WIDEST_POOL = 24, 60, 320, 400  # microns
MOST_SUSPECTS, CLOSE_UPS = 40, 3
NEIGHBOURS = np.ones((3, 3), np.uint8)


def ink_mask(balanced: Image, darkness: Channel, coloured: Mask, mpp: float, close_up: CloseUp | None) -> Mask:
    """Which pixels of an overview are ink. Its glass is white, and `coloured` is where it has stain or ink.

    Without `close_up`, a patch is ink only if it is smooth in the overview, and red, orange or brown.
    """
    hue, _, lightest = cv2.split(cv2.cvtColor(balanced, cv2.COLOR_RGB2HSV))
    ink = (lightest < DARKEST) | (coloured & (hue >= FOREIGN_HUES[0]) & (hue <= FOREIGN_HUES[1]))
    is_warm = (hue >= WARM_HUES[0]) | (hue < WARM_HUES[1])
    turned = cv2.LUT(hue, ((np.arange(256) + 90) % 180).astype(np.uint8))  # so that red is not at the seam
    is_smooth = cv2.blur(cv2.absdiff(darkness, cv2.GaussianBlur(darkness, (3, 3), 0)), (3, 3)) <= MOST_ROUGHNESS
    suspect = is_warm & (cv2.morphologyEx(turned, cv2.MORPH_GRADIENT, NEIGHBOURS) <= EVEN_HUE)
    suspect = coloured & (suspect | (is_smooth & (darkness >= LEAST_DARKNESS)) if close_up else suspect & is_smooth)
    side = max(3, round(NARROWEST_STROKE / mpp)) | 1
    cores = cv2.morphologyEx(suspect.view(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    if not cores.any():
        return ink
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cores)
    margin = max(2, round(WIDEST_FRINGE / mpp))
    # A fringe is smooth, and tissue that a stroke touches is not.
    strokes, plain = [], coloured & _grown(~_grown(~is_smooth, 1), 2)
    for label in 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA], kind="stable")[:MOST_SUSPECTS]:
        left, top, width, height, area = boxes[label].tolist()
        if area * mpp**2 < SMALLEST_DOT**2:
            break
        around = np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]
        core = labels[around] == label
        if ink[around][core].all() or (max(width, height) * mpp < WIDEST_POOL and _is_enclosed(core, coloured[around])):
            continue
        if close_up is None or _lacks_detail(core, around[0].start, around[1].start, close_up):
            strokes.append((label, around))
        else:
            plain[around] &= ~_grown(core, 2)
    for label, around in strokes:
        ink[around] |= _with_fringe(labels[around] == label, turned[around], plain[around], margin)
    return ink


def _grown(mask: Mask, pixels: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), NEIGHBOURS, iterations=pixels).view(np.bool_)


def _is_enclosed(core: Mask, coloured: Mask) -> bool:
    """Whether tissue lies all around, as it does around blood in a vessel or secretion in a duct."""
    ring = _grown(core, max(core.shape) // 4) & ~_grown(core, 2)
    return bool(ring.any() and coloured[ring].mean() > 0.8)


def _lacks_detail(core: Mask, top: int, left: int, close_up: CloseUp) -> bool:
    """Whether most of a few places well inside a patch show no cells or fibres at high power."""
    depth = cv2.distanceTransform(np.pad(core, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    places = np.argwhere(depth > depth.max() / 2)
    flat = 0
    for row, column in places[(2 * np.arange(CLOSE_UPS) + 1) * len(places) // (2 * CLOSE_UPS)].tolist():
        if (image := close_up(top + row, left + column)) is not None:
            flat += fine_detail(image) < LEAST_DETAIL
    return 2 * flat > CLOSE_UPS


def fine_detail(image: Image) -> float:
    """The contrast at the scale of cells' edges, which leaves out a sensor's noise and a pen's streaks."""
    green = image[..., 1].astype(np.float32)
    return float(np.std(cv2.GaussianBlur(green, (0, 0), 1) - cv2.GaussianBlur(green, (0, 0), 4)))


def _with_fringe(core: Mask, hue: Channel, plain: Mask, margin: int) -> Mask:
    """A stroke with its thin edges, which are paler and keep its hue, and the rim where it blends with its ground."""
    alike = cv2.absdiff(hue, np.full_like(hue, np.median(hue[core]))) <= SAME_HUE
    _, parts = cv2.connectedComponents((core | (alike & plain & _grown(core, margin))).view(np.uint8), connectivity=4)
    stroke = parts == parts[core][0]
    return _grown(stroke | (alike & _grown(stroke, 3)), 1)
