"""Whether two thumbnails show the same tissue, given roughly how one lies on the other."""

import cv2
import numpy as np

from histofuse.arrays import Channel, Matrix, Vector
from histofuse.extraction.sketch import THUMBNAIL, near_padding

_LEAST_OVERLAP = 1 / 3  # of the image that shows less tissue
_LEAST_CORRELATION, _WORTH_REFINING = 0.65, 0.1
# Fisher's z. Different tissue, chosen for being alike, reaches about 10: fat has few patterns.
_LEAST_EVIDENCE = 17
_MOST_ZOOM = 3.0
_FINE, _COARSE = np.array([0.5, 0.8]), np.array([0.6, 1.5])  # bands of detail, in pixels
_NOISE = 0.3  # grey levels
_FEWEST_GLANCED = 64
_GLANCED = np.arange(1, THUMBNAIL - 1, 2)
_GLANCED_POINTS = np.array([(x, y, 1) for y in _GLANCED for x in _GLANCED], dtype=np.float32).T
_TO_PIXELS = np.array([[THUMBNAIL, 0, THUMBNAIL - 1], [0, THUMBNAIL, THUMBNAIL - 1], [0, 0, 2]], dtype=np.float32) / 2
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.003)


def warps_between(frames: Matrix, other_frames: Matrix) -> Matrix:
    """(n, 3, 3) maps from the pixels of one thumbnail to those of the other, which lay each frame on its match."""
    bottom = np.broadcast_to(_TO_PIXELS[2], (len(frames), 1, 3))
    one, other = (_TO_PIXELS @ np.concatenate([own, bottom], axis=1) for own in (frames, other_frames))
    adjugate = np.cross(one[:, (1, 2, 0)], one[:, (2, 0, 1)]).transpose(0, 2, 1)
    return np.asarray(other @ adjugate / np.linalg.det(one)[:, None, None])


def glance(thumbnails: Matrix, others: Matrix, warps: Matrix) -> Vector:
    """A rough correlation of many pairs at once, from some of their pixels."""
    x, y = np.rint(warps[:, :2] @ _GLANCED_POINTS).astype(np.int32).transpose(1, 0, 2)
    inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < THUMBNAIL)
    one = _signs_of_detail(thumbnails)[:, _GLANCED[:, None], _GLANCED].reshape(x.shape)
    other = np.take_along_axis(_signs_of_detail(others).reshape(len(x), -1), (y * THUMBNAIL + x) * inside, axis=1)
    products = one * other * inside
    return products.sum(axis=1) / np.maximum(np.count_nonzero(products, axis=1), _FEWEST_GLANCED)


def _signs_of_detail(thumbnails: Matrix) -> Matrix:
    stacked = thumbnails.reshape(-1, THUMBNAIL)
    around = cv2.blur(stacked, (5, 5))
    signs = (stacked > around).view(np.int8) - (stacked < around).view(np.int8)
    return np.asarray(signs * ~near_padding(stacked, 2)).reshape(thumbnails.shape)


def same_tissue(thumbnail: Channel, other: Channel, warp: Matrix) -> bool:
    """Whether the fine detail agrees where the two overlap, under `warp` or a refinement of it."""
    zoom = abs(np.linalg.det(warp)) ** 0.5
    if not 1 / _MOST_ZOOM < zoom < _MOST_ZOOM:
        return False
    if zoom < 1:  # compare in the coarser one's pixels
        thumbnail, other, warp, zoom = other, thumbnail, np.linalg.inv(warp), 1 / zoom
    shown, other_shown = ((~near_padding(own, 1)).astype(np.float32) for own in (thumbnail, other))
    softened = cv2.GaussianBlur(other.astype(np.float32), (5, 5), 0.01 + 0.35 * (zoom**2 - 1) ** 0.5)
    fewest = _LEAST_OVERLAP * min(shown.sum(), other_shown.sum() / zoom**2)

    def compared(affine: Matrix) -> tuple[float, bool]:
        """The correlation, and whether it is enough for so many pixels."""
        both = shown * (_warped(other_shown, affine, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT) > 0.9)
        if both.sum() < fewest:
            return 0.0, False
        moved = _warped(softened, affine, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        one, two = _detail(np.dstack([thumbnail, moved]), both, _FINE).reshape(-1, 2).T
        correlation = min(one @ two / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-6), 0.99)
        evidence = np.arctanh(max(correlation, 0)) * min(one @ one, two @ two) ** 0.5  # flat pixels add nothing
        return correlation, bool(correlation >= _LEAST_CORRELATION and evidence >= _LEAST_EVIDENCE)

    affine = warp[:2].astype(np.float32)
    correlation, same = compared(affine)
    if same or correlation < _WORTH_REFINING:
        return same
    # Evangelidis and Psarakis's (2008) alignment, on detail that is coarse enough to draw it from a pixel away.
    guides = _detail(thumbnail[..., None], shown, _COARSE), _detail(other[..., None], other_shown, zoom * _COARSE)
    try:
        _, affine = cv2.findTransformECC(*guides, affine, cv2.MOTION_AFFINE, _REFINING, other_shown.astype(np.uint8), 1)
    except cv2.error:  # it does not converge for different tissue
        return False
    return compared(affine)[1]


def _warped(values: Matrix, affine: Matrix, interpolation: int, border: int) -> Matrix:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(values, affine, values.shape, flags=flags, borderMode=border))


def _detail(layers: Matrix, shown: Matrix, band: Vector) -> Matrix:
    """The difference of two blurs where `shown` is 1, at even strength: a scale bar weighs no more than tissue."""
    weights = shown[..., None]

    def blurred(values: Matrix, pixels: float) -> Matrix:
        totals = cv2.GaussianBlur(np.concatenate([values * weights, weights], axis=2), (0, 0), pixels)
        return np.asarray(totals[..., :-1] / (totals[..., -1:] + 1e-6))

    detail = blurred(layers, band[0]) - blurred(layers, band[1])
    return np.asarray(weights * detail / np.sqrt(blurred(detail**2, 3 * band[0]) + _NOISE**2))
