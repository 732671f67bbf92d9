"""Large inputs made by varying real images. They keep their patients, and serve for timing only."""

import csv
from itertools import cycle, islice, product
from statistics import mode

import cv2
import numpy as np

import histofuse
from histofuse.cohort.loading import load_cohort
from tests.slide_files import write_slide


def varied_copies(data, folder, count, crop=None):
    """A table of `count` distinct flipped and shifted images, filed as class/image."""
    cohort = load_cohort(data)
    # Identical sources would give identical copies, which would hit the cache.
    sources = {
        (image := histofuse.read_image(ref)).tobytes(): (image, row)
        for ref, row in zip(cohort.images, cohort.table.itertuples(), strict=True)
    }
    usual = mode(image.shape for image, _ in sources.values())
    usable = [source for source in sources.values() if source[0].shape == usual]
    rows = []
    for number, (image, row) in enumerate(islice(cycle(usable), count)):
        shift, flips = divmod(number // len(usable), 4)
        varied = np.roll(image[:: -1 if flips & 1 else 1, :: -1 if flips & 2 else 1], (1 + shift, 2), axis=(0, 1))
        (folder / row.label).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(
            str(folder / row.label / f"{number}.png"), varied[:crop, :crop, ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 6]
        )
        rows.append((f"{row.label}/{number}.png", row.label, row.patient))
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "patient"), *rows])
    return folder / "table.csv"


def slide_of_fields(data, path, tiles_a_side):
    """A JPEG slide at 0.5 microns a pixel that is tissue throughout, in tiles of 224."""
    fields = cycle(histofuse.read_image(file)[:448, :672] for file in sorted(data.rglob("*.png")))
    side = round(224 * tiles_a_side)
    places = product(range(0, side, 672), range(0, side, 448))
    return write_slide(path, (side, side), dict(zip(places, fields, strict=False)), mpp=0.5, jpeg=True)
