"""Fat, whose cells are as clear as glass and are known by the net of thin membranes around them."""

import cv2
import numpy as np

from histofuse.arrays import Channel, Indices, Mask
from histofuse.images.ink import NEIGHBOURS

THICKEST_WALL, WIDEST_TEAR, SMALL_CELL, WIDEST_CELL = 16, 24, 40, 220  # microns
LEAST_WALL_CONTRAST = 4  # grey levels: a membrane covers a small part of a pixel
LEAST_THIN_WALL = 0.3  # of a cell's outline. A duct, a cleft and the space between two pieces have thick walls
LEAST_CELLS, LEAST_DENSITY = 4, 0.1


def fat_mask(darkness: Channel, stained: Mask, may_be_wall: Mask, mpp: float) -> Mask:
    """The small clear spaces that thin walls enclose, with those walls."""
    square = np.ones_like(_disc(THICKEST_WALL, mpp))
    ground = cv2.morphologyEx(darkness, cv2.MORPH_OPEN, square)
    contrast = darkness - ground
    thin = (contrast >= LEAST_WALL_CONTRAST) & (contrast >= ground) & may_be_wall
    thin &= darkness >= cv2.dilate(darkness, square) // 4  # JPEG's ripples beside dark tissue are no walls
    thin &= cv2.boxFilter(thin.view(np.uint8), -1, (3, 3), normalize=False) >= 3  # nor are specks
    return _cells(thin, stained, mpp) | _fine_net(thin, stained, mpp) if thin.any() else thin


def _fine_net(thin: Mask, stained: Mask, mpp: float) -> Mask:
    """Cells too small to be seen one by one: the narrow gaps where thin walls are dense."""
    is_dense = cv2.blur(thin * np.uint8(255), _disc(WIDEST_CELL, mpp).shape) >= 255 * LEAST_DENSITY
    closed = cv2.morphologyEx((thin | stained).view(np.uint8), cv2.MORPH_CLOSE, _disc(SMALL_CELL, mpp))
    return is_dense & closed.view(np.bool_)


def _cells(thin: Mask, stained: Mask, mpp: float) -> Mask:
    """Cells that are seen one by one, with their walls."""
    # Shrinking the spaces closes the tears in their walls.
    tear = _disc(WIDEST_TEAR, mpp)
    spaces = cv2.erode((~(thin | stained)).view(np.uint8), tear)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(spaces, connectivity=4)
    rim = (spaces > cv2.erode(spaces, NEIGHBOURS)).nonzero()
    near_thin = cv2.dilate(thin.view(np.uint8), tear, iterations=2)
    thin_share = np.bincount(labels[rim], near_thin[rim], count) / np.bincount(labels[rim], minlength=count).clip(1)
    is_small = boxes[:, cv2.CC_STAT_AREA] <= (WIDEST_CELL / mpp) ** 2
    is_short = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) <= 2 * WIDEST_CELL / mpp
    is_cell = is_small & is_short & (thin_share >= LEAST_THIN_WALL)
    is_cell[0] = False
    is_cell &= _in_company(is_cell, labels, tear)
    open_space = cv2.dilate((spaces.view(np.bool_) & ~is_cell[labels]).view(np.uint8), tear).view(np.bool_)
    near_cell = cv2.dilate(is_cell[labels].view(np.uint8), tear, iterations=3).view(np.bool_)
    return near_cell & ~open_space


def _in_company(is_cell: Mask, labels: Indices, tear: Channel) -> Mask:
    """Which spaces belong to a group of cells. A lone hole is as likely a tear or a vessel."""
    is_inside = is_cell[labels]
    _, groups = cv2.connectedComponents(cv2.dilate(is_inside.view(np.uint8), tear, iterations=4))
    group_of = np.zeros(len(is_cell), np.intp)
    group_of[labels[is_inside]] = groups[is_inside]
    return np.bincount(group_of)[group_of] >= LEAST_CELLS


def _disc(microns: float, mpp: float) -> Channel:
    side = max(3, round(microns / mpp)) | 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE if side > 3 else cv2.MORPH_RECT, (side, side))
