"""The average pixel value of each channel."""

import cv2
import numpy as np

from histofuse.arrays import Image, Vector
from histofuse.descriptors.inputs import check_image

NAMES = ("mean",)


def apvec(image: Image) -> Vector:
    """The mean, from 0 to 255, of each channel of an 8-bit (rows, columns[, 3]) image."""
    check_image(image)
    totals = cv2.sumElems(image)[: 3 if image.ndim == 3 else 1]
    return np.array(totals) / (image.shape[0] * image.shape[1])
