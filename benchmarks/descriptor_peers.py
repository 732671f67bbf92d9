"""Each descriptor as one would compute it with another library. The tests hold ours equal to these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import mahotas
import numpy as np
import pywt
from skimage.feature import hog, local_binary_pattern

from histofuse.descriptors.fch import bin_memberships


@dataclass(frozen=True)
class Peer:
    library: str
    compute: Callable[[np.ndarray], np.ndarray]  # of an RGB image
    target: float | None = None  # how many times as fast we should be; None where we call that library
    channels: str = "rgb"


def each_channel(function):
    return lambda image: np.concatenate([function(channel) for channel in cv2.split(image)], axis=None)


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def haralick_by_direction(channel):
    return mahotas.features.haralick(channel, use_x_minus_y_variance=True)


def haralick_horizontal(channel):
    matrix = mahotas.features.texture.cooccurence(channel, 0, np.zeros((int(channel.max()) + 1,) * 2, np.int32))
    return mahotas.features.texture.haralick_features([matrix], use_x_minus_y_variance=True)


def wavelet_energies(channel):
    finest_first = pywt.wavedec2(channel, "coif5", level=5)[:0:-1]
    return [np.mean(np.square(bands)) for bands in finest_first]


def pattern_histogram(channel, method="default", bins=256, points=8, radius=1):
    codes = local_binary_pattern(channel, points, radius, method)
    return np.bincount(codes.astype(np.intp).ravel(), minlength=bins) / codes.size


def patterns_203(image):
    fine = each_channel(lambda channel: pattern_histogram(channel, "nri_uniform", 59))(image)
    return np.concatenate([fine, pattern_histogram(grey(image), "uniform", 26, points=24, radius=3)])


@cache
def gabor_kernels():
    return [
        [
            cv2.getGaborKernel((39, 39), length, angle, length, 1, phase, cv2.CV_32F)
            / np.float32(2 * np.pi * length**2)
            for phase in (0, np.pi / 2)
        ]
        for length in 4 * np.sqrt(2) ** np.arange(5)
        for angle in np.arange(8) * np.pi / 8
    ]


def gabor_means(channel):
    levels, means = channel.astype(np.float32), []
    rows, columns = (np.arange(11) * length // 10 for length in channel.shape)
    areas = np.outer(np.diff(rows), np.diff(columns))
    for even, odd in gabor_kernels():
        magnitude = cv2.magnitude(cv2.filter2D(levels, -1, even), cv2.filter2D(levels, -1, odd))
        sums = np.add.reduceat(np.add.reduceat(magnitude, columns[:-1], axis=1), rows[:-1])
        means.append(sums / areas)
    return np.ravel(means)


def oriented_gradients(channel):
    cell = channel.shape[0] // 3, channel.shape[1] // 5
    return hog(channel, orientations=9, pixels_per_cell=cell, cells_per_block=(2, 2))


def fuzzy_colours(image):
    counts = cv2.calcHist([image], [0, 1, 2], None, [16] * 3, [0, 256] * 3)
    return counts.ravel() @ bin_memberships() / (image.size // 3)


PEERS = {
    "glcm1": Peer("mahotas, 13 of the 22", each_channel(haralick_horizontal), 5),
    "glcm4": Peer("mahotas, 13 of the 22", each_channel(haralick_by_direction), 5),
    "apvec": Peer("OpenCV", lambda image: np.array(cv2.mean(image)[:3])),
    "hu": Peer("OpenCV", each_channel(lambda channel: cv2.HuMoments(cv2.moments(channel)))),
    "wavelet": Peer("PyWavelets", each_channel(wavelet_energies)),
    "tamura": Peer("scikit-image's LBP", each_channel(pattern_histogram), 1),
    "clbp": Peer("scikit-image, signs only", each_channel(lambda c: pattern_histogram(c, "uniform", 10)), 10),
    "lbp": Peer("scikit-image", each_channel(pattern_histogram), 10),
    # One channel, or OpenCV would take most of the benchmark's time.
    "gabor": Peer("OpenCV's filter2D, green", lambda image: gabor_means(image[..., 1]), 3, channels="green"),
    "hog": Peer("scikit-image", each_channel(oriented_gradients), 5),
    "fch": Peer("OpenCV's calcHist", fuzzy_colours, 2),
    "lbp203": Peer("scikit-image", patterns_203, 10),
    "haralick": Peer("mahotas", lambda image: haralick_by_direction(grey(image)).mean(axis=0), 5),
}
