"""A few cheap facts about every image: its identity, size, colour, and how fine its detail is."""

import cv2
import numpy as np
import xxhash

from histofuse.arrays import Image, Indices, Matrix, Vector

_OCTAVES = 4
PROFILE_NAMES = (
    "fingerprint",
    "rows",
    "columns",
    *(f"mean.{channel}" for channel in ("red", "green", "blue")),
    *(f"deviation.{axis}" for axis in ("grey", "red_green", "blue_green")),
    *(f"detail.{2**octave}" for octave in range(_OCTAVES)),
    "depth_guessed",
)
FINGERPRINT, SHAPE, MEAN, CONTRAST, COLOUR_SPREAD, DETAIL = 0, slice(1, 3), slice(3, 6), 6, slice(7, 9), slice(9, -1)
DEPTH_GUESSED = -1  # 1 where the file's bit depth was a guess, which the decoder knows and the pixels do not show

_BLANK_CONTRAST = 4.0  # grey levels: sensor noise on glass stays below it
_ROUNDING_VARIANCE = 2.0  # what rounding to 8 bits adds to the Laplacian, however blurred the image
_GREY_SPREAD = 0.75
_OPPONENTS = np.array([[0.299, 0.587, 0.114], [1, -1, 0], [0, -1, 1]], dtype=np.float32)
_COLOUR_SAMPLE_SIDE = 128


def profile_of(image: Image) -> Vector:
    """The values of PROFILE_NAMES. `detail.N` is the deviation of the Laplacian after shrinking N times."""
    rows, columns = image.shape[:2]
    # 52 bits, so that a float holds it exactly.
    fingerprint = xxhash.xxh3_64_intdigest(np.ascontiguousarray(image).data, seed=rows) >> 12
    stride = max(1, min(rows, columns) // _COLOUR_SAMPLE_SIDE)
    opponents = cv2.transform(image[::stride, ::stride].astype(np.float32), _OPPONENTS)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    detail = []
    for _ in range(_OCTAVES):
        detail.append(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item())
        grey = cv2.pyrDown(grey)
    return np.array([fingerprint, rows, columns, *cv2.mean(image)[:3], *cv2.meanStdDev(opponents)[1].flat, *detail, 0])


def is_blank(profiles: Matrix) -> Vector:
    return profiles[:, CONTRAST] < _BLANK_CONTRAST


def is_grey(profiles: Matrix) -> Vector:
    return (profiles[:, COLOUR_SPREAD].max(axis=1) < _GREY_SPREAD) & (np.ptp(profiles[:, MEAN], axis=1) < 2)


def sharpness(profiles: Matrix) -> Vector:
    """The logarithm of fine detail over coarser detail, which falls with blur whatever the contrast."""
    detail = np.log(np.sqrt(np.maximum(profiles[:, DETAIL] ** 2 - _ROUNDING_VARIANCE, 0)) + 0.1)
    return detail[:, 0] - detail[:, 2]


def traits(profiles: Matrix) -> Matrix:
    """Brightness, hue, contrast and texture, in terms that overlap little."""
    red, green, blue = profiles[:, MEAN].T
    detail = np.log(profiles[:, DETAIL] + 0.1)
    colour = red + green + blue, red - green, blue - green
    return np.column_stack([*colour, profiles[:, CONTRAST], profiles[:, COLOUR_SPREAD], detail[:, 0], np.diff(detail)])


def fingerprints(profiles: Matrix) -> Indices:
    """Equal for identical pixels. 0 for images of one flat colour, which are alike by chance, not by copying."""
    return np.where(profiles[:, CONTRAST] < 0.01, 0, profiles[:, FINGERPRINT]).astype(np.intp)


def usual_shape(profiles: Matrix) -> tuple[int, int]:
    shapes, counts = np.unique(profiles[:, SHAPE], axis=0, return_counts=True)
    rows, columns = shapes[counts.argmax()]
    return int(rows), int(columns)
