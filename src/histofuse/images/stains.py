"""Changing an image's stain: to a fixed reference, or by chance."""

from random import Random

import cv2
import numpy as np

from histofuse.arrays import Image, Matrix
from histofuse.images.chance import seeded_by
from histofuse.images.enhancement import gain_table

# Columns: the optical density of haematoxylin and eosin in red, green and blue. These and the 99th percentiles of
# their amounts are the reference in common use with Macenko's method.
REFERENCE_STAINS = np.array([[0.5626, 0.2159], [0.7201, 0.8012], [0.4062, 0.5581]])
REFERENCE_AMOUNTS = np.array([1.9705, 1.0308])
# The median of 1,169 PatchCamelyon patches, in CIELAB as OpenCV holds it in 8 bits: L × 2.55, a + 128 and b + 128.
REFERENCE_LAB_MEAN = np.array([141.0, 153.5, 115.5])
REFERENCE_LAB_DEVIATION = np.array([47.0, 7.0, 6.0])

DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
GLASS_DENSITY = 0.15
LAMP_SHARE, DIMMEST_LAMP = 0.01, 180
LEAST_CHROMA = 10  # stain has a colour; shadow, dust and black do not
LEAST_TISSUE_SHARE, LEAST_TISSUE_PIXELS = 0.02, 30
LEAST_STAIN_ANGLE = np.radians(3)
MOST_GAIN = 4.0
ESTIMATE_FROM_PIXELS = 20_000


def macenko(image: Image) -> Image:
    """Macenko et al. 2009. An image with too little tissue, or one stain only, is returned as it is."""
    balance, tissue = _lamp_and_tissue(image)
    if tissue is None:
        return image
    density = DENSITY[tissue[:, 0]].astype(np.float64)
    # The plane passes through clear glass, so the moments are not centred.
    _, axes = np.linalg.eigh(density.T @ density)
    plane = axes[:, [2, 1]] * [np.sign(axes[:, 2].sum()), 1]
    along, across = (density @ plane).T
    angles = np.percentile(np.arctan2(across, along), [1, 99])
    if angles[1] - angles[0] < LEAST_STAIN_ANGLE:
        return image
    stains = plane @ np.array([np.cos(angles), np.sin(angles)])
    unmix = np.linalg.pinv(stains[:, np.argsort(-stains[0])])  # haematoxylin absorbs more red
    amounts = np.percentile(unmix @ density.T, 99, axis=1)
    gains = REFERENCE_AMOUNTS / np.maximum(amounts, REFERENCE_AMOUNTS / MOST_GAIN)
    return _remixed(cv2.LUT(image, balance), REFERENCE_STAINS * gains @ unmix)


def reinhard(image: Image) -> Image:
    """Reinhard et al. 2001, in CIELAB and over the tissue alone. An image with too little is returned as it is."""
    balance, tissue = _lamp_and_tissue(image)
    if tissue is None:
        return image
    image = cv2.LUT(image, balance)
    lab = cv2.cvtColor(tissue, cv2.COLOR_RGB2Lab)[:, 0]
    gains = REFERENCE_LAB_DEVIATION / np.maximum(lab.std(axis=0), REFERENCE_LAB_DEVIATION / MOST_GAIN)
    table = (np.arange(256)[:, None, None] - lab.mean(axis=0)) * gains + REFERENCE_LAB_MEAN
    matched = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), np.rint(table).clip(0, 255).astype(np.uint8))
    # The change fades out towards glass, so that it leaves no edge. Both stains absorb green most.
    weight = cv2.LUT(cv2.extractChannel(image, 1), (2 * DENSITY / GLASS_DENSITY - 1).clip(0, 1))
    return cv2.blendLinear(cv2.cvtColor(matched, cv2.COLOR_Lab2RGB), image, weight, 1 - weight)


def stain_jitter(image: Image) -> Image:
    """A slight change of stain, the same each time for the same pixels."""
    return restain(image, seeded_by(image, "stain-jitter"), amount=1.15, hue=0.02)


def restain(image: Image, chance: Random, *, amount: float, hue: float) -> Image:
    """Scale each stain by up to `amount` times either way, and move each of its three densities by up to `hue`."""
    gains = [amount ** chance.uniform(-1, 1) for _ in range(2)]
    drift = [[chance.uniform(-hue, hue) for _ in range(2)] for _ in range(3)]
    change = (REFERENCE_STAINS + drift) * gains - REFERENCE_STAINS
    return _remixed(image, np.eye(3) + change @ np.linalg.pinv(REFERENCE_STAINS))


def _lamp_and_tissue(image: Image) -> tuple[Image, Image | None]:
    """A table that makes the lightest parts white, and a column of stained pixels after it, if there are enough.

    A microscope's lamp tints the glass, which would otherwise be taken for stain.
    """
    stride = max(1, round((image.shape[0] * image.shape[1] / ESTIMATE_FROM_PIXELS) ** 0.5))
    sample = np.ascontiguousarray(image[::stride, ::stride]).reshape(-1, 1, 3)
    green = sample[:, 0, 1]
    lightest_part = sample[green >= np.sort(green, kind="stable")[int(len(green) * (1 - LAMP_SHARE))]]
    balance = gain_table(255 / np.maximum(cv2.mean(lightest_part)[:3], DIMMEST_LAMP))
    sample = cv2.LUT(sample, balance)
    red, green, blue = sample[:, 0].T
    darkest, lightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    tissue = sample[(DENSITY[green] > GLASS_DENSITY) & (lightest - darkest >= LEAST_CHROMA)]
    return balance, tissue if len(tissue) >= max(LEAST_TISSUE_PIXELS, LEAST_TISSUE_SHARE * len(sample)) else None


def _remixed(image: Image, matrix: Matrix) -> Image:
    """Multiply each pixel's optical density by a 3 × 3 matrix."""
    light = cv2.transform(cv2.LUT(image, DENSITY), -matrix)
    cv2.threshold(light, 0, 0, cv2.THRESH_TRUNC, dst=light)  # nothing is brighter than glass
    cv2.exp(light, dst=light)
    return cv2.addWeighted(light, 256, light, 0, -1, dtype=cv2.CV_8U)
