"""An image's sketch: what the search for its near copies needs, in about 2 KB.

A frame is a square laid on two neighbouring blobs, so it turns, shifts and grows with the tissue. Its code is a
perceptual hash of what it covers. Copies share some codes, and each such pair of frames says how the two overlap.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from histofuse.arrays import Channel, Image, Mask, Matrix, Vector

SKETCH_VERSION = 2  # raise it when a sketch's bytes change
THUMBNAIL = 32
FRAMES = 64
FREQUENCIES = np.arange(1, 9)  # a code has a bit for each pair. Without 0, a straight border sets none
# A frame is an affine map from the square (-1, 1)² into the image, whose edges lie at -1 and 1 too, as (x, y).
# An unused frame has the code 0.
FIELDS = np.dtype([("codes", "<u8", FRAMES), ("frames", "<f2", (FRAMES, 2, 3)), ("thumbnail", "u1", (THUMBNAIL,) * 2)])

_SMALLEST, _SMALLEST_WITH_BLOBS = 16, 56  # pixels on the shorter side
_BLACK, _WHITE, _RINGING = 3, 254, 16  # grey levels
# Blobs are sought at one of two areas, and the lengths below are in its pixels. The larger finds tighter crops, and
# takes too long beside the little that a patch costs to read.
_AREA_OF_PATCH, _AREA_OF_FIELD, _LARGEST_PATCH = 72**2, 96**2, 256**2
_SCALES = (1.0, 1.6, 2.56)
_BLOBS = 56
_LEAST_RESPONSE = 0.05
_NEAREST = 4.5  # closer blobs give an unsteady frame
_REACH = 1.2  # half a frame's side, over the distance between its blobs
_SAMPLES = 12  # along a frame's side
_AT_A_TIME = 8  # images, whose arrays fit a core's cache


def _centres(count: int) -> Vector:
    return (np.arange(count, dtype=np.float32) + 0.5) * 2 / count - 1


def _cosines(count: int) -> Matrix:
    return np.cos(np.pi / 2 * np.outer(FREQUENCIES, _centres(count) + 1)).astype(np.float32)


_GRID = np.array([(x, y, 1) for y, x in product(_centres(_SAMPLES), repeat=2)], dtype=np.float32).T
_OF_SAMPLES = np.kron(_cosines(_SAMPLES), _cosines(_SAMPLES)).T.copy()
_KERNELS = [cv2.getGaussianKernel(2 * round(2.4 * scale) + 1, scale, cv2.CV_32F) for scale in _SCALES]
_OF_THUMBNAIL = _cosines(THUMBNAIL)
_MIRRORS = np.array(list(product((1, -1), repeat=2)), dtype=np.float32)
# Mirroring by (x, y) signs negates the cosine coefficients of odd frequency.
_MIRRORED = np.array([np.outer(y**FREQUENCIES, x**FREQUENCIES) for x, y in _MIRRORS], dtype=np.float32)
_WHOLE_FRAMES = np.concatenate([np.eye(3)[axes] * np.c_[_MIRRORS, np.ones(4)][:, None] for axes in ([0, 1], [1, 0])])
_WHOLE = len(_WHOLE_FRAMES)
_STRONGER = np.tri(_BLOBS, k=-1, dtype=bool)
_SECOND_DIFFERENCE = np.array([[1, -2, 1]], dtype=np.float32)
_MIXED_DIFFERENCE = np.outer([-0.5, 0, 0.5], [-0.5, 0, 0.5]).astype(np.float32)


def sketches_of(images: Sequence[Image]) -> Matrix:
    """The bytes of a record of FIELDS for each. The first eight frames are the whole image, in each orientation."""
    sketches = np.zeros(len(images), FIELDS)
    with_blobs: dict[tuple[int, ...], dict[int, Channel]] = defaultdict(dict)  # by shape
    for row, image in enumerate(images):
        if min(image.shape[:2]) >= _SMALLEST:
            grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
            if min(grey.shape) >= _SMALLEST_WITH_BLOBS:
                area = _AREA_OF_PATCH if grey.size <= _LARGEST_PATCH else _AREA_OF_FIELD
                grey = _scaled(_without_canvas(_halved(grey, area)), area)
                with_blobs[grey.shape][row] = grey
            sketches["thumbnail"][row] = cv2.resize(grey, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    whole = _OF_THUMBNAIL @ sketches["thumbnail"].astype(np.float32) @ _OF_THUMBNAIL.T
    orientations = np.stack([whole, whole.transpose(0, 2, 1)], axis=1)[:, :, None] * _MIRRORED
    sketches["codes"][:, :_WHOLE], sketches["frames"][:, :_WHOLE] = _codes(orientations), _WHOLE_FRAMES
    for greys in with_blobs.values():
        for start in range(0, len(greys), _AT_A_TIME):
            rows = list(greys)[start : start + _AT_A_TIME]
            found = _local_frames(np.array([greys[row] for row in rows]))
            sketches["codes"][rows, _WHOLE:], sketches["frames"][rows, _WHOLE:] = found
    return sketches.view(np.uint8).reshape(len(images), -1)


def near_padding(grey: Channel, pixels: int) -> Mask:
    """Where the image is pure black or white, as the corners of a turned one are, or within `pixels` of that."""
    return np.asarray(cv2.dilate(255 - cv2.inRange(grey, _BLACK + 1, _WHITE - 1), None, iterations=pixels) > 0)


def _halved(grey: Channel, area: int) -> Channel:
    """Halving is several times as quick as averaging areas of any other size, and near enough."""
    while grey.size >= 4 * area and min(grey.shape) >= _SMALLEST:
        grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return grey


def _scaled(grey: Channel, area: int) -> Channel:
    zoom = (area / grey.size) ** 0.5
    size = [max(_SMALLEST, round(side * zoom)) for side in grey.shape[::-1]]
    return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA if zoom < 0.7 else cv2.INTER_LINEAR))


def _without_canvas(grey: Channel) -> Channel:
    """The picture alone, if it is a rectangle on a larger black or white canvas, at any angle."""
    corners = grey[(0, 0, -1, -1), (0, -1, 0, -1)].tolist()
    if max(corners) > _BLACK and min(corners) < _WHITE:
        return grey
    points = cv2.findNonZero((cv2.absdiff(grey, np.full_like(grey, corners[0])) > _RINGING).view(np.uint8))
    if points is None:
        return grey
    outline = cv2.convexHull(points)
    centre, sides, angle = cv2.minAreaRect(outline)
    box = centre, [side - 2 for side in sides], angle  # its rim is blended with the canvas
    columns, rows = map(round, box[1])
    if min(rows, columns) < _SMALLEST or not rows * columns < min(0.9 * grey.size, 1.1 * cv2.contourArea(outline)):
        return grey
    upright = np.array([(0, rows - 1), (0, 0), (columns - 1, 0)], dtype=np.float32)
    return np.asarray(cv2.warpAffine(grey, cv2.getAffineTransform(cv2.boxPoints(box)[:3], upright), (columns, rows)))


def _codes(coefficients: Matrix) -> Matrix:
    """(images, ..., 8, 8) coefficients give (images, codes)."""
    return np.packbits(coefficients > 0).view("<u8").reshape(len(coefficients), -1)


def _local_frames(greys: Matrix) -> tuple[Matrix, Matrix]:
    """The codes and frames of the strongest pairs of blobs, in images of one shape."""
    count, rows, columns = greys.shape
    blurred = np.empty((count, len(_SCALES), rows, columns), dtype=np.float32)
    for grey, levels in zip(greys.astype(np.float32), blurred, strict=True):
        for kernel, level in zip(_KERNELS, levels, strict=True):
            cv2.sepFilter2D(grey, -1, kernel, kernel, dst=level)
    start, end = _pairs(_blobs(blurred, near_padding(greys.reshape(-1, columns), 2).reshape(greys.shape)))
    centre, axis = (start + end) / 2, (end - start) * _REACH
    room = np.min([centre.real, columns - 1 - centre.real, centre.imag, rows - 1 - centre.imag], axis=0)
    fits = room > 0.9 * np.abs(axis)
    chosen = np.arange(count)[:, None], np.argsort(~fits, axis=1, kind="stable")[:, : FRAMES - _WHOLE]
    used = fits[chosen]
    centre, axis = np.where(used, centre[chosen], 0), np.where(used, axis[chosen], 0)
    frames = np.stack([axis.real, -axis.imag, centre.real, axis.imag, axis.real, centre.imag], axis=2)
    frames = frames.reshape(count, -1, 2, 3)
    samples = [
        cv2.remap(finest, own[:, 0] @ _GRID, own[:, 1] @ _GRID, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        for finest, own in zip(blurred[:, 0], frames, strict=True)
    ]
    coefficients = (np.array(samples) @ _OF_SAMPLES).reshape(count, -1, len(FREQUENCIES), len(FREQUENCIES))
    # Each frame is mirrored so that two of its coefficients are positive, which a mirrored copy's then are too.
    mirror = 2 * (coefficients[..., 1, 0] < 0) + (coefficients[..., 0, 1] < 0)
    frames[..., :2] *= _MIRRORS[mirror][:, :, None]
    frames[..., 2] += 0.5 - np.array([columns, rows]) / 2
    return _codes(coefficients * _MIRRORED[mirror]) * used, frames * np.array([[2 / columns], [2 / rows]])


def _blobs(blurred: Matrix, ignored: Mask) -> Matrix:
    """Peaks, in place and scale, of the Hessian's determinant (Lindeberg 1998).

    (images, scales, rows, columns) gives (images, _BLOBS) of x + iy: the strongest first, and NaN for those lacking.
    """
    count, _, rows, columns = blurred.shape
    # The images are filtered as one strip. Where they meet, the response is ignored.
    ignored[:, :2] = ignored[:, -2:] = ignored[:, :, :2] = ignored[:, :, -2:] = True
    strip = blurred.reshape(-1, columns)
    response = cv2.filter2D(strip, -1, _SECOND_DIFFERENCE)
    response *= cv2.filter2D(strip, -1, _SECOND_DIFFERENCE.T)
    response -= cv2.filter2D(strip, -1, _MIXED_DIFFERENCE) ** 2
    by_scale = response.reshape(blurred.shape)
    by_scale *= np.array(_SCALES, dtype=np.float32)[:, None, None] ** 4
    by_scale *= (~ignored[:, None]).astype(np.float32)
    around = cv2.dilate(response, None).reshape(blurred.shape)
    peak = (by_scale >= around) & (by_scale > _LEAST_RESPONSE)
    peak[:, 1:] &= by_scale[:, 1:] >= around[:, :-1]
    peak[:, :-1] &= by_scale[:, :-1] >= around[:, 1:]
    places, response = np.flatnonzero(peak), response.ravel()
    image = places // blurred[0].size
    # By image, then by response, whose bits sort as it does. One key is five times as quick as `lexsort`.
    places = places[np.argsort((image << 56) - (response[places].view(np.int32).astype(np.int64) << 24) + places)]
    rank = np.arange(len(places)) - np.searchsorted(image, image)
    places, image, rank = (own[rank < _BLOBS] for own in (places, image, rank))
    steps = np.array([[1], [columns]])
    before, after = response[places - steps] - response[places], response[places + steps] - response[places]
    x, y = (before - after) / (2 * (before + after) - 1e-9)  # the top of the parabola through three pixels
    blobs = np.full((count, _BLOBS), np.nan, dtype=np.complex64)
    blobs[image, rank] = places % columns + x + 1j * (places // columns % rows + y)
    return blobs


def _pairs(blobs: Matrix) -> tuple[Matrix, Matrix]:
    """Each blob twice, and the two nearest of the stronger ones, which are the likeliest to be in a copy too."""
    x, y = blobs.real.copy(), blobs.imag.copy()
    squares = (x[:, :, None] - x[:, None]) ** 2 + (y[:, :, None] - y[:, None]) ** 2
    squares = np.where(_STRONGER & (squares >= _NEAREST**2), squares, np.inf)
    images, own = np.arange(len(blobs))[:, None], np.arange(_BLOBS)
    partners = []
    for _ in range(2):
        nearest = squares.argmin(axis=2)
        partners.append(np.where(squares[images, own, nearest] < np.inf, blobs[images, nearest], np.nan))
        squares[images, own, nearest] = np.inf
    return blobs.repeat(2, axis=1), np.stack(partners, axis=2).reshape(len(blobs), -1)
