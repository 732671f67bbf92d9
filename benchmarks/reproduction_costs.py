"""Measure the CPU seconds on which `reproduce` bases its forecast, for `reproduction/costs.toml`.

    OMP_NUM_THREADS=1 python benchmarks/reproduction_costs.py FIELD.png

The networks have random weights, so nothing is downloaded.
"""

import sys
import time
from functools import partial

import torch

from histofuse.descriptors import DESCRIPTORS, describe
from histofuse.encoders.catalogue import ENCODERS
from histofuse.encoders.network import Architecture
from histofuse.encoders.pytorch.backbones import build_backbone
from histofuse.images.reading import read_image
from histofuse.images.ref import ImageRef, View
from histofuse.images.steps import STEPS
from histofuse.images.views import apply_view
from histofuse.parallel import one_thread_each
from histofuse.reproduction.cost import COSTS


def seconds_of(work):
    work()
    started = time.process_time()
    work()
    return time.process_time() - started


def network_seconds(name, size):
    """For one image, to run the network and to train it."""
    entry, images = ENCODERS.get(name), torch.rand(4 if name in ENCODERS else 16, 3, size, size)
    library, _, model = entry.source.replace("/", ":").partition(":") if entry else ("histofuse", "", name)
    network = build_backbone(Architecture(library, model.partition(".")[0], size, entry.arguments if entry else {}))
    network.to(memory_format=torch.channels_last)
    images = images.to(memory_format=torch.channels_last)
    with torch.no_grad():
        running = seconds_of(lambda: network.eval()(images))
    return running / len(images), seconds_of(lambda: network.train()(images).sum().backward()) / len(images)


def main():
    field = ImageRef(sys.argv[1])
    image = read_image(field)
    works = {"read": partial(read_image, field), "view": partial(apply_view, image, View("moved", 1))}
    works |= {name: partial(step, image) for name, step in STEPS.items()}
    works |= {name: partial(describe, image, name) for name in DESCRIPTORS}
    with one_thread_each():
        for name, work in works.items():
            print(f"{name} = {seconds_of(work) / (image.size / 3e6):.2g}", flush=True)
        for name, cost in COSTS.networks.items():
            print(name, "running = {:.2g}, training = {:.2g}".format(*network_seconds(name, cost.size)), flush=True)


if __name__ == "__main__":
    main()
