"""The three filters that enhance an image in the hybrid networks' paper. Edges repeat their last pixel."""

import cv2
import numpy as np

from histofuse.arrays import Image, Vector

LESS_LAPLACIAN = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32)


def colour_scale(image: Image) -> Image:
    """Scale red, green and blue so that each has the mean of all three."""
    means = np.array(cv2.mean(image)[:3])
    gains = np.divide(means.mean(), means, out=np.ones(3), where=means > 0)
    return cv2.LUT(image, gain_table(gains))


def gain_table(gains: Vector) -> Image:
    """The table with which `cv2.LUT` multiplies each channel by its gain."""
    return np.minimum(np.rint(np.arange(256)[:, None, None] * gains), 255).astype(np.uint8)


def mean_filter(image: Image) -> Image:
    """The mean of the other 35 pixels of a 6 × 6 window, which reaches 2 before the pixel and 3 after."""
    sums = cv2.boxFilter(image, cv2.CV_16U, (6, 6), anchor=(2, 2), normalize=False, borderType=cv2.BORDER_REPLICATE)
    sums -= image
    return cv2.convertScaleAbs(sums, alpha=1 / 35)


def subtract_laplacian(image: Image) -> Image:
    """The image less its four-neighbour Laplacian, held to 0 to 255."""
    return cv2.filter2D(image, -1, LESS_LAPLACIAN, borderType=cv2.BORDER_REPLICATE)
