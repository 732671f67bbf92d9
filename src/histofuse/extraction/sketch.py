"""An image's sketch: what the search for its near copies needs, in about 2 KB.

A frame is a square laid on two neighbouring blobs, so it turns, shifts and grows with the tissue. Its code is a
perceptual hash of what it covers. Copies share some codes, and each such pair of frames says how the two overlap.
"""

from itertools import product

import cv2
import numpy as np

from histofuse.arrays import Channel, Image, Mask, Matrix, Vector

SKETCH_VERSION = 1  # raise it when a sketch's bytes change
THUMBNAIL = 32
FRAMES = 64
FREQUENCIES = np.arange(1, 9)  # a code has a bit for each pair. Without 0, a straight border sets none
# A frame is an affine map from the square (-1, 1)² into the image, whose edges lie at -1 and 1 too, as (x, y).
# An unused frame has the code 0.
FIELDS = np.dtype([("codes", "<u8", FRAMES), ("frames", "<f2", (FRAMES, 2, 3)), ("thumbnail", "u1", (THUMBNAIL,) * 2)])

_SMALLEST, _SMALLEST_WITH_BLOBS = 16, 64  # pixels on the shorter side
_BLACK, _WHITE, _RINGING = 3, 254, 16  # grey levels
_AREA = 72**2  # of the image in which blobs are sought. The lengths below are in its pixels
_SCALES = (1.0, 1.6, 2.56)
_BLOBS = 56
_LEAST_RESPONSE = 0.05
_NEAREST = 4.5  # closer blobs give an unsteady frame
_REACH = 1.2  # half a frame's side, over the distance between its blobs
_SAMPLES = 12  # along a frame's side


def _centres(count: int) -> Vector:
    return (np.arange(count, dtype=np.float32) + 0.5) * 2 / count - 1


def _cosines(count: int) -> Matrix:
    return np.cos(np.pi / 2 * np.outer(FREQUENCIES, _centres(count) + 1)).astype(np.float32)


def _mirrored(signs: Matrix) -> Matrix:
    """What mirroring by (x, y) signs does to cosine coefficients: it negates those of odd frequency."""
    factors = np.where(FREQUENCIES % 2, signs[:, :, None], 1)
    return factors[:, 1, :, None] * factors[:, 0, None, :]


_GRID = np.array([(x, y, 1) for y, x in product(_centres(_SAMPLES), repeat=2)], dtype=np.float32).T
_OF_SAMPLES = np.kron(_cosines(_SAMPLES), _cosines(_SAMPLES)).T.copy()
_OF_THUMBNAIL = _cosines(THUMBNAIL)
_MIRRORS = np.array(list(product((1, -1), repeat=2)), dtype=np.float32)
_MIRRORED = _mirrored(_MIRRORS)
_WHOLE_FRAMES = np.concatenate([np.eye(3)[axes] * np.c_[_MIRRORS, np.ones(4)][:, None] for axes in ([0, 1], [1, 0])])
_WHOLE = len(_WHOLE_FRAMES)
_NOT_STRONGER = np.triu(np.full((_BLOBS, _BLOBS), np.inf, dtype=np.float32))


def sketch_of(image: Image) -> Vector:
    """The bytes of one record of FIELDS. The first eight frames are the whole image, in each orientation."""
    sketch = np.zeros(1, FIELDS)
    (codes,), (frames,) = sketch["codes"], sketch["frames"]
    if min(image.shape[:2]) >= _SMALLEST:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if has_blobs := min(grey.shape) >= _SMALLEST_WITH_BLOBS:
            grey = _without_canvas(_halved(grey, _AREA))
            zoom = (_AREA / grey.size) ** 0.5
            size = [max(_SMALLEST, round(side * zoom)) for side in grey.shape[::-1]]
            grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
        sketch["thumbnail"] = thumbnail = cv2.resize(grey, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
        whole = _OF_THUMBNAIL @ thumbnail @ _OF_THUMBNAIL.T
        codes[:_WHOLE], frames[:_WHOLE] = _codes(np.array([whole, whole.T])[:, None] * _MIRRORED), _WHOLE_FRAMES
        if has_blobs:
            own_codes, own_frames = _local_frames(grey)
            used = slice(_WHOLE, _WHOLE + len(own_codes))
            codes[used], frames[used] = own_codes, own_frames
    return sketch.view(np.uint8)


def near_padding(grey: Channel, pixels: int) -> Mask:
    """Where the image is pure black or white, as the corners of a turned one are, or within `pixels` of that."""
    return np.asarray(cv2.dilate(255 - cv2.inRange(grey, _BLACK + 1, _WHITE - 1), None, iterations=pixels) > 0)


def _halved(grey: Channel, least_area: int) -> Channel:
    """Halving is several times as quick as averaging areas of any other size, and near enough."""
    while grey.size >= 4 * least_area and min(grey.shape) >= _SMALLEST:
        grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return grey


def _without_canvas(grey: Channel) -> Channel:
    """The picture alone, if it is a rectangle on a larger black or white canvas, at any angle."""
    corners = grey[(0, 0, -1, -1), (0, -1, 0, -1)].tolist()
    if max(corners) > _BLACK and min(corners) < _WHITE:
        return grey
    points = cv2.findNonZero((cv2.absdiff(grey, np.full_like(grey, corners[0])) > _RINGING).view(np.uint8))
    if points is None:
        return grey
    outline = cv2.convexHull(points)
    box = cv2.minAreaRect(outline)
    columns, rows = map(round, box[1])
    if min(rows, columns) < _SMALLEST or not rows * columns < min(0.9 * grey.size, 1.1 * cv2.contourArea(outline)):
        return grey
    upright = np.array([(0, rows - 1), (0, 0), (columns - 1, 0)], dtype=np.float32)
    return np.asarray(cv2.warpAffine(grey, cv2.getAffineTransform(cv2.boxPoints(box)[:3], upright), (columns, rows)))


def _codes(coefficients: Matrix) -> Vector:
    return np.packbits(coefficients > 0).view("<u8")


def _local_frames(grey: Channel) -> tuple[Vector, Matrix]:
    """The codes and frames of the strongest pairs of blobs."""
    rows, columns = grey.shape
    levels = grey.astype(np.float32)
    blurred = np.concatenate([cv2.GaussianBlur(levels, (2 * round(2.5 * own) + 1,) * 2, own) for own in _SCALES])
    start, end = _pairs(_blobs(blurred, near_padding(grey, 3)))
    centre, axis = (start + end) / 2, (end - start) * _REACH
    room = np.minimum(
        np.minimum(centre.real, columns - 1 - centre.real), np.minimum(centre.imag, rows - 1 - centre.imag)
    )
    chosen = np.flatnonzero(room > 0.9 * np.abs(axis))[: FRAMES - _WHOLE]
    centre, axis = centre[chosen], axis[chosen]
    frames = np.array([axis.real, -axis.imag, centre.real, axis.imag, axis.real, centre.imag]).T.reshape(-1, 2, 3)
    if not len(frames):
        return np.empty(0, np.uint64), frames
    samples = cv2.remap(
        blurred[:rows], frames[:, 0] @ _GRID, frames[:, 1] @ _GRID, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )
    coefficients = (samples @ _OF_SAMPLES).reshape(-1, len(FREQUENCIES), len(FREQUENCIES))
    # Each frame is mirrored so that two of its coefficients are positive, which a mirrored copy's then are too.
    signs = np.where(coefficients[:, (1, 0), (0, 1)] < 0, -1, 1)
    frames[:, :, :2] *= signs[:, None]
    frames[:, :, 2] += np.float32(0.5) - np.array([columns, rows]) / 2
    return _codes(coefficients * _mirrored(signs)), frames * np.array([[2 / columns], [2 / rows]])


def _blobs(blurred: Matrix, ignored: Mask) -> Vector:
    """x + iy of the peaks, in place and scale, of the Hessian's determinant (Lindeberg 1998), the strongest first.

    `blurred` is the image at each of _SCALES, one below the other.
    """
    rows, columns = ignored.shape
    across, down = cv2.Sobel(blurred, -1, 2, 0, ksize=1), cv2.Sobel(blurred, -1, 0, 2, ksize=1)
    mixed = cv2.Sobel(blurred, -1, 1, 1, ksize=1, scale=0.25)
    response = (across * down - mixed * mixed).reshape(-1, rows, columns)
    ignored[:2] = ignored[-2:] = ignored[:, :2] = ignored[:, -2:] = True
    response *= np.array(_SCALES, dtype=np.float32)[:, None, None] ** 4 * ~ignored
    around = cv2.dilate(response.reshape(-1, columns), None).reshape(response.shape)
    peak = response >= np.maximum(around, _LEAST_RESPONSE)
    peak[1:] &= response[1:] >= around[:-1]
    peak[:-1] &= response[:-1] >= around[1:]
    places, response = np.flatnonzero(peak), response.ravel()
    places = places[np.argsort(-response[places], kind="stable")[:_BLOBS]]
    steps = np.array([[1], [columns]])
    before, after = response[places - steps] - response[places], response[places + steps] - response[places]
    x, y = (before - after) / (2 * (before + after) - 1e-9)  # the top of the parabola through three pixels
    return np.asarray(places % columns + x + 1j * (places // columns % rows + y), dtype=np.complex64)


def _pairs(blobs: Vector) -> tuple[Vector, Vector]:
    """Each blob with the two nearest of the stronger ones, which are the likeliest to be found in a copy too."""
    count = len(blobs)
    if not count:
        return blobs, blobs
    distances = np.abs(blobs[:, None] - blobs) + _NOT_STRONGER[:count, :count]
    distances[distances < _NEAREST] = np.inf
    own, first = np.arange(count), distances.argmin(axis=1)
    has_first = distances[own, first] < np.inf
    distances[own, first] = np.inf
    second = distances.argmin(axis=1)
    found = np.array([has_first, distances[own, second] < np.inf]).T.ravel()
    return blobs.repeat(2)[found], blobs[np.array([first, second]).T.ravel()[found]]
