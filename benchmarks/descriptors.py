"""Time every descriptor beside its peer on one thread, and on two threads beside one. Prints a Markdown table."""

import argparse
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from descriptor_peers import PEERS
from threadpoolctl import threadpool_limits

from histofuse.descriptors import DESCRIPTORS, describe

ROUNDS = 5
ROUND_SECONDS = 0.05
PATIENCE_SECONDS = 1.0  # a measurement that has taken this long is not repeated


def tissue_images(data):
    """A 50 × 50 patch, a 700 × 460 field, and a 2,048 × 1,536 mosaic of twelve fields."""
    paths = sorted((data / "breakhis").rglob("*.png"))
    read = (cv2.imread(str(path))[..., ::-1].copy() for path in paths[:: max(len(paths) // 16, 1)])
    fields = [field for field in read if field.shape == (460, 700, 3)]
    if len(fields) < 12:
        raise SystemExit(f"too few 700 × 460 fields in {data / 'breakhis'}. Give the folder that holds breakhis/.")
    mosaic = np.vstack([np.hstack(fields[start : start + 3]) for start in range(0, 12, 3)])
    return [fields[0][200:250, 300:350].copy(), fields[0], mosaic[:1536, :2048].copy()]


def call_for_a_round(job):
    calls, deadline = 0, time.perf_counter() + ROUND_SECONDS
    while not calls or time.perf_counter() < deadline:
        job()
        calls += 1
    return calls


def seconds_a_call(contenders):
    """For each (job, threads), the best wall time over all its threads' calls. They take turns, to share any noise."""
    best, spent = [np.inf] * len(contenders), [0.0] * len(contenders)
    with ThreadPoolExecutor(max(threads for _, threads in contenders)) as pool:
        for _ in range(ROUNDS):
            for index, (job, threads) in enumerate(contenders):
                if spent[index] < PATIENCE_SECONDS:
                    start = time.perf_counter()
                    calls = sum(pool.map(call_for_a_round, [job] * threads))
                    seconds = time.perf_counter() - start
                    best[index], spent[index] = min(best[index], seconds / calls), spent[index] + seconds
    return best


def table_row(name, images):
    peer = PEERS.get(name)
    ours = partial(describe, name=name, channels=peer.channels if peer else "rgb")
    ours(images[0])  # compiles, or loads the compiled code
    times, ratios, gains = [], [], []
    for image in images:
        contenders = [(partial(ours, image), 1), (partial(ours, image), 2)]
        alone, paired, *theirs = seconds_a_call(contenders + ([(partial(peer.compute, image), 1)] if peer else []))
        times.append(f"{alone * 1000:.3g}")
        gains.append(f"{alone / paired:.1f}")
        ratios.append(f"{theirs[0] / alone:.1f}" if peer else "–")
    against = [peer.library, f"{peer.target or 'calls it'}"] if peer else ["none", "–"]
    return [f"`{name}`", " / ".join(times), *against, " / ".join(ratios), " / ".join(gains)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds breakhis/")
    images = tissue_images(parser.parse_args().data)
    warnings.filterwarnings("ignore", "Level value of 5 is too high")  # PyWavelets, on a small image
    cv2.setNumThreads(1)
    print("Each cell is for 50 × 50 / 700 × 460 / 2,048 × 1,536 pixels.\n")
    print("| Descriptor | ms, one thread | Peer | Target | Times as fast as the peer | Two threads over one |")
    print("|---|---|---|---|---|---|")
    with threadpool_limits(1):
        for name in DESCRIPTORS:
            print(f"| {' | '.join(table_row(name, images))} |", flush=True)


if __name__ == "__main__":
    main()
