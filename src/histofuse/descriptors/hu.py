"""Hu's moment invariants (Hu 1962), by OpenCV."""

import cv2
import numpy as np

from histofuse.arrays import Image, Vector
from histofuse.descriptors.inputs import check_image

NAMES = tuple(f"invariant_{number}" for number in range(1, 8))


def hu(image: Image) -> Vector:
    """7 values for each channel of an 8-bit (rows, columns[, 3]) image, with level as mass. Zeros if it is black."""
    check_image(image)
    channels = cv2.split(image) if image.ndim == 3 else [image]
    return np.concatenate([cv2.HuMoments(cv2.moments(channel)) for channel in channels]).ravel()
