"""A made-up cohort that looks like H&E, for the demo and for tests. Scores on it say nothing about real tissue."""

import os
from pathlib import Path

import numpy as np

from histofuse.arrays import Image, Matrix
from histofuse.errors import OptionError, OutputError
from histofuse.storage import written_whole

SYNTHETIC_MARKER = "SYNTHETIC.txt"

# The typical radius of a nucleus in pixels, and the number of nuclei in 128 × 128 pixels.
NUCLEI = {"benign": (3.0, 48), "malignant": (4.1, 68)}
PATIENT_SPREAD, FIELD_SPREAD = np.array([0.06, 0.10]), np.array([0.07, 0.15])  # of their logarithms
SUBPIXEL_BITS = 4


def write_synthetic_cohort(
    folder: str | os.PathLike[str], *, patients: int = 16, images: int = 6, size: int = 128, seed: int = 0
) -> Path:
    """Write `images` fields for each patient as `benign|malignant/<patient>/<n>.png`, and the marker file."""
    import imagecodecs

    from histofuse.images.stains import REFERENCE_STAINS

    if patients < 2 or images < 1 or size < 8:
        raise OptionError("a synthetic cohort needs at least 2 patients, 1 image each and 8 pixels a side.")
    folder = Path(folder)
    if any(folder.glob("[!.]*")) and not (folder / SYNTHETIC_MARKER).exists():
        raise OutputError(f"{folder} holds files that histofuse did not draw. Give another --out.")
    with written_whole(folder / SYNTHETIC_MARKER) as draft:
        draft.write_text("These images were drawn by histofuse. They show no real tissue.\n", encoding="utf-8")
    for patient in range(patients):
        label = tuple(NUCLEI)[patient % 2]
        # Each stain goes to one patient of each class, so that it tells nothing of the label.
        dye = np.random.default_rng([seed, 0, patient // 2])
        stains = (REFERENCE_STAINS + dye.normal(0, 0.04, (3, 2))) * dye.lognormal(0, 0.2, 2)
        chance = np.random.default_rng([seed, 1, patient])
        typical = NUCLEI[label] * chance.lognormal(0, PATIENT_SPREAD)
        for number in range(1, images + 1):
            radius, density = typical * chance.lognormal(0, FIELD_SPREAD)
            field = _field(chance, size, radius, density, stains)
            with written_whole(folder / label / f"patient-{patient + 1:02}" / f"{number}.png") as draft:
                draft.write_bytes(imagecodecs.png_encode(field, level=1))
    return folder


def _field(chance: np.random.Generator, size: int, radius: float, density: float, stains: Matrix) -> Image:
    import cv2

    def texture(across: float, down: float) -> Matrix:
        noise = cv2.GaussianBlur(chance.standard_normal((size, size), np.float32), (0, 0), across, sigmaY=down)
        return (noise - noise.mean()) / noise.std()

    tissue = np.clip(3 * (texture(7, 7) + 1.4), 0, 1)  # the rest is lumen
    nuclei = np.zeros((size, size), np.uint8)
    count = chance.poisson(density * (size / 128) ** 2)
    for place in chance.choice(size * size, count, p=tissue.ravel() / tissue.sum(dtype=np.float64)):
        centre = [int(pixel) << SUBPIXEL_BITS for pixel in divmod(place, size)[::-1]]
        stretch = chance.uniform(1, 1.35)
        axes = radius * chance.lognormal(0, 0.15) * np.array([stretch, 1 / stretch]) * 2**SUBPIXEL_BITS
        angle, darkness = chance.uniform(0, 180), chance.uniform(150, 255)
        cv2.ellipse(nuclei, centre, axes.astype(int).tolist(), angle, 0, 360, darkness, -1, cv2.LINE_AA, SUBPIXEL_BITS)
    chromatin = cv2.GaussianBlur(nuclei / 255, (0, 0), 0.6) * (1 + 0.16 * texture(0.8, 0.8))
    fibres = texture(*chance.permutation([0.9, 3.5]))
    haematoxylin = 1.35 * chromatin + 0.10 * tissue
    eosin = tissue * (0.48 + 0.09 * fibres + 0.07 * texture(5, 5)) * (1 - 0.5 * chromatin)
    light = 246 * np.exp(-np.stack([haematoxylin, eosin], axis=-1) @ stains.T)
    return np.rint(light + chance.normal(0, 2, light.shape)).clip(0, 255).astype(np.uint8)
