"""The search for near copies: its recall, its false joins, its share of a run's time, and how that time grows.

python -m benchmarks.copies DATA [recall] [time] [scale]

DATA holds the folders bach, ucsb, breakhis, pcam and idc.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from histofuse.cohort.groups import components
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions
from histofuse.extraction.copies import near_copies
from histofuse.extraction.sketch import sketches_of
from histofuse.parallel import one_thread_each
from tests.copies import KINDS, OF_PATCHES, mixed

SETS = ("bach", "ucsb", "breakhis", "pcam", "idc")
COPIED = 100  # images of each set


def sketched(images):
    images = map(np.asarray, images)
    return np.vstack([sketches_of(some) for some in iter(lambda: list(islice(images, 64)), [])])


def families(sketches):
    rows = np.arange(len(sketches))
    return components(len(rows), near_copies(sketches, rows, rows))


@cache
def cohort_of(folder):
    """Its images, and each one's patient or, where there are no ids, its path."""
    cohort = load_cohort(folder, DataOptions(positive="malignant" if folder.name == "ucsb" else None))
    images = [Image.open(ref.path).convert("RGB") for ref in cohort.images]
    return images, cohort.table["patient" if cohort.has_patients else "path"].to_numpy()


def false_joins(found, patients):
    return len(set(zip(found, patients, strict=True))) - len(set(found))


def recall(data):
    """Each kind of copy is planted, on its own, in the whole set."""
    cells, joins = {kind: [] for kind in KINDS}, []
    for name in SETS:
        images, patients = cohort_of(data / name)
        random, own = np.random.default_rng(2027), sketched(images)
        chosen = random.permutation([at for at, image in enumerate(images) if min(image.size) >= 50])[:COPIED]
        joins.append(false_joins(families(own), patients))
        for kind, copy in KINDS.items():
            if name == "idc" and kind not in OF_PATCHES:
                cells[kind].append("")
                continue
            found = families(np.vstack([own, sketched(copy(images[at], random) for at in chosen)]))
            cells[kind].append(f"{np.sum(found[chosen] == found[len(own) :])}/{len(chosen)}")
            joins[-1] += false_joins(found, [*patients, *patients[chosen]])
    rows = [["Copy", *SETS], ["---"] * (1 + len(SETS)), *([kind.capitalize(), *row] for kind, row in cells.items())]
    for row in [*rows, ["False joins, in all these searches", *map(str, joins)]]:
        print("|", " | ".join(row), "|", flush=True)


# Runs the command, and prints the CPU time of the process and of the parts that serve near copies and the ids' test.
_TIMED = """
import atexit, sys, time
from histofuse.extraction import blocks
from histofuse.dataset import dataset
spent = []
def timed(function):
    def call(*given):
        started = time.thread_time()
        result = function(*given)
        spent.append(time.thread_time() - started)
        return result
    return call
blocks.sketches_of = timed(blocks.sketches_of)
for name in ("copy_families", "ids_are_batches"):
    setattr(dataset, name, timed(getattr(dataset, name)))
atexit.register(lambda: print("CPU", time.process_time(), sum(spent)))
from histofuse.cli import main
main()
"""


def time_share(data, recipes=("colour-only", "three-channel", "default")):

    print("| `evaluate` | Recipe | First run | Cached |\n|---|---|---|---|")
    for name in ("breakhis", "pcam", "idc"):
        for recipe in recipes:
            cells = []
            with tempfile.TemporaryDirectory() as folder:
                for run in ("warm-up", "first", "cached"):  # the warm-up exports the network
                    for part in ("features", "copies") * (run == "first"):
                        shutil.rmtree(f"{folder}/cache/{part}")
                    command = ["evaluate", data / name, "--recipe", recipe, "--out", f"{folder}/{run}"]
                    output = subprocess.check_output(
                        [sys.executable, "-c", _TIMED, *command],
                        env=os.environ | {"HISTOFUSE_CACHE": f"{folder}/cache"},
                        text=True,
                    )
                    whole, ours = map(float, re.findall(r"CPU (\S+) (\S+)", output)[-1])
                    cells.append(f"+{ours / (whole - ours):.1%} of {whole - ours:.1f} s")
            print(f"| {name} | `{recipe}` |", " | ".join(cells[1:]), "|", flush=True)


def scale(data, counts=(22_000, 220_000)):
    """Among distinct images, each a PCam patch that a random elastic warp has torn apart."""
    patches, random = [np.asarray(own) for own in cohort_of(data / "pcam")[0]], np.random.default_rng(0)
    grid = np.indices((96, 96), dtype=np.float32)[::-1].transpose(1, 2, 0)

    def warped():
        moves = cv2.resize(8 * random.standard_normal((8, 8, 2), np.float32), (96, 96), interpolation=cv2.INTER_CUBIC)
        source = patches[random.integers(len(patches))]
        return cv2.remap(source, grid + moves, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    planted = patches[:: len(patches) // 200][:200]
    pairs = sketched([*planted, *(mixed(Image.fromarray(own), random) for own in planted)])
    others = sketched(warped() for _ in range(max(counts)))
    for count in (0, *counts):
        started = time.process_time()
        found = families(np.vstack([pairs, others[:count]]))
        seconds, sizes = time.process_time() - started, Counter(found)
        print(
            f"Among {count:,} others: {seconds:.1f} s, {np.sum(found[:200] == found[200:400])}/200 mixed copies found, "
            f"{sum(sizes[own] > 1 for own in found[400:])} others joined",
            flush=True,
        )


def main(data, *parts):
    with one_thread_each():
        for name, part in {"recall": recall, "time": time_share, "scale": scale}.items():
            if name in parts or not parts:
                part(Path(data))


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
