"""The figures of docs/explain.md: whether heat maps follow the tissue, and whether they are true to the model.

python -m benchmarks.heat_maps DATA [RECIPE…]
"""

import os
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

import histofuse
from histofuse.explanation.evidence import Evidence
from histofuse.explanation.heat_maps import heat_map
from histofuse.extraction.measuring import measure_images
from histofuse.parallel import one_thread_each
from tests.running import write_table

CELLS = 16
TURNS = {"90°": np.rot90, "180°": lambda array: np.rot90(array, 2), "mirror": np.fliplr}
SHIFTS = {"1/4 down": (4, 0), "1/4 across": (0, 4), "3/16 both ways": (3, 3)}  # in cells
CROP = 0.8  # of each side, which leaves room for a shift of a quarter


def evidence_of(model, image):
    blocks = model.predictor.stage_blocks[0]
    matrices = measure_images(list(blocks.values()), [np.ascontiguousarray(image)])
    return Evidence(model.predictor.first, {name: matrices[block.key] for name, block in blocks.items()}, 1)


def map_of(model, image, cells=CELLS):
    heat = heat_map(evidence_of(model, image), model.predictor.stage_blocks[0], np.ascontiguousarray(image))
    return cv2.resize(heat, (cells, cells), interpolation=cv2.INTER_AREA)


def correlation(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


def turned_obliquely(model, field, degrees=30):
    """The correlation of the maps of a field's middle, upright and turned, inside the circle that both show."""

    def turned(array, side, degrees):
        centre = (np.array(array.shape[1::-1]) - 1) / 2
        motion = cv2.getRotationMatrix2D(tuple(centre), degrees, 1)
        motion[:, 2] += (side - 1) / 2 - centre
        return cv2.warpAffine(array, motion, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)

    side = int(min(field.shape[:2]) / 2**0.5)
    upright, oblique = (map_of(model, turned(field, side, own)) for own in (0, degrees))
    inside = np.hypot(*(np.indices((CELLS, CELLS)) - (CELLS - 1) / 2)) < CELLS / 2
    return correlation(upright[inside], turned(oblique, CELLS, -degrees)[inside])


def agreements(model, fields, turns=TURNS, shifts=SHIFTS):
    """Correlations, by name: of each field's map with that of the field turned or shifted, and with the others'."""

    def crop(field, down=0, across=0):
        high, wide = (int(CROP * side / CELLS) for side in field.shape[:2])
        return field[down * high : (down + CELLS) * high, across * wide : (across + CELLS) * wide]

    maps = [map_of(model, crop(field)) for field in fields]
    pairs, found = list(zip(maps, fields, strict=True)), {}
    for name, turn in turns.items():
        found[name] = [correlation(turn(heat), map_of(model, turn(crop(field)))) for heat, field in pairs]
    for name, (down, across) in shifts.items():
        overlap = np.s_[: CELLS - down, : CELLS - across]
        found[name] = [
            correlation(heat[down:, across:], map_of(model, crop(field, down, across))[overlap])
            for heat, field in pairs
        ]
    return found | {"unrelated": [correlation(*pair) for pair in combinations(maps, 2)]}


def mosaics_of(files, count=60):
    """Images of 2 × 2 IDC patches, two of them tumour, each with its (2, 2) labels."""
    random = np.random.default_rng(0)
    images = [(histofuse.read_image(file), int(file.parent.name)) for file in files]
    patches = [[image for image, own in images if own == label and image.shape[:2] == (50, 50)] for label in (0, 1)]
    layouts = [random.permutation([0, 0, 1, 1]).reshape(2, 2) for _ in range(count)]
    return [
        (np.vstack([np.hstack([random.choice(patches[own]) for own in row]) for row in layout]), layout)
        for layout in layouts
    ]


def mosaic_auc(maps, mosaics):
    """How well the quarters' heat, less their map's mean, ranks tumour patches above the rest."""
    quarters = [cv2.resize(heat - heat.mean(), (2, 2), interpolation=cv2.INTER_AREA) for heat in maps]
    return roc_auc_score(np.ravel([layout for _, layout in mosaics]), np.ravel(quarters))


def lost_by_hiding(model, images, maps, swapped=False):
    """For each image, the log-odds that go when 4 of 16 cells are hidden, by which cells.

    They are painted in the mean colour or, if `swapped`, taken from another image. Scattered cells make more false
    edges than the hottest do, so the hottest cells' shape is also tried elsewhere.
    """
    random, losses = np.random.default_rng(0), {"hottest": [], "random": [], "same shape": []}
    for image, other, heat in zip(images, [*images[1:], images[0]], maps, strict=True):
        coarse = cv2.resize(heat, (4, 4), interpolation=cv2.INTER_AREA)
        hottest, whole = coarse >= np.sort(coarse, axis=None)[-4], evidence_of(model, image).log_odds
        choices = hottest, random.permutation(hottest.ravel()).reshape(4, 4), np.rot90(hottest, random.integers(1, 4))
        for kept, cells in zip(losses.values(), choices, strict=True):
            mask = cv2.resize(np.uint8(cells), image.shape[1::-1], interpolation=cv2.INTER_NEAREST)[..., None]
            hidden = np.where(mask, other if swapped else np.uint8(image.mean((0, 1))), image)
            kept.append(whole - evidence_of(model, hidden).log_odds)
    return {name: np.array(own) for name, own in losses.items()}


def idc_table(path, files, shuffle=None):
    """A table of IDC patches. With a seed in `shuffle`, their labels are dealt at random."""
    labels = [("benign", "malignant")[int(file.parent.name)] for file in files]
    if shuffle is not None:
        labels = np.random.default_rng(shuffle).permutation(labels)
    return write_table(path, zip(files, labels, (file.parts[-3] for file in files), strict=True))


def with_interval(values):
    """The mean, and its 95% bootstrap interval."""
    low, high = np.quantile(np.random.default_rng(0).choice(values, (2000, len(values))).mean(axis=1), [0.025, 0.975])
    return f"{np.mean(values):.2f} ({low:.2f} to {high:.2f})"


def show_hiding(model, images, maps, what):
    for swapped, how in enumerate(("painted", "swapped")):
        losses = lost_by_hiding(model, images, maps, swapped)
        hottest = losses.pop("hottest")
        for name, own in losses.items():
            print(f"  {what}, {how}: log-odds lost, hottest less {name}: {with_interval(hottest - own)}", flush=True)


def on_fields(data, recipe, folder):
    model, files = histofuse.train(data / "breakhis", recipe), sorted((data / "ucsb").rglob("*.jpg"))
    fields = [histofuse.read_image(file) for file in files]
    found = {"30°": [turned_obliquely(model, field) for field in fields]} | agreements(model, fields)
    print(f"  unrelated: {np.mean(found.pop('unrelated')):.2f}")  # the pairs are not independent
    for name, values in found.items():
        print(f"  {name}: {with_interval(values)}, least {min(values):.2f}")
    show_hiding(model, fields, [map_of(model, field) for field in fields], "fields")
    start = time.process_time()
    with patch.dict(os.environ, HISTOFUSE_CACHE=str(folder / "cache")):
        histofuse.explain(model, timed := files[::4], workers=1)
    print(f"  CPU seconds a field: {(time.process_time() - start) / len(timed):.2f}", flush=True)


def on_mosaics(data, recipe, folder, shuffles):
    patients = sorted((data / "idc").iterdir())
    seen, unseen = (
        [file for one in own for file in sorted(one.rglob("*.png"))] for own in (patients[:60], patients[-40:])
    )
    mosaics, shuffled = mosaics_of(unseen), []
    images = [image for image, _ in mosaics]
    for shuffle in [None, *range(shuffles)]:
        model = histofuse.train(idc_table(folder / "idc.csv", seen, shuffle), recipe)
        maps = [map_of(model, image) for image in images]
        if shuffle is None:
            draws = np.random.default_rng(0).integers(len(maps), size=(500, len(maps)))
            again = [mosaic_auc([maps[n] for n in draw], [mosaics[n] for n in draw]) for draw in draws]
            low, high = np.quantile(again, [0.025, 0.975])
            print(f"  mosaic AUC: {mosaic_auc(maps, mosaics):.2f} ({low:.2f} to {high:.2f})")
            show_hiding(model, images, maps, "mosaics")
        else:
            shuffled.append(mosaic_auc(maps, mosaics))
    if shuffled:
        print(f"  with shuffled labels: {with_interval(shuffled)}, from {min(shuffled):.2f} to {max(shuffled):.2f}")


if __name__ == "__main__":
    given, *chosen = sys.argv[1:] or sys.exit(__doc__)
    for named in chosen or ["default", "three-channel", "1-cnn", "densenet-glcm"]:
        print(named, flush=True)
        with one_thread_each(), tempfile.TemporaryDirectory() as scratch:
            on_fields(Path(given), named, Path(scratch))
            on_mosaics(Path(given), named, Path(scratch), shuffles=10 if named == "default" else 0)
