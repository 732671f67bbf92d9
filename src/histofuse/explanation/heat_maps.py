"""Where in an image the evidence lies.

Each feature block scores a grid of cells in each of several placements of the image, and the map keeps what moves
with the tissue. A cell's score is what the log-odds would be if the whole image were like it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product

import cv2
import numpy as np

from histofuse.arrays import Image, Matrix, Vector
from histofuse.encoders.encoder import Encoder, network_input
from histofuse.encoders.network import LOGITS
from histofuse.explanation.evidence import Evidence
from histofuse.explanation.feature_maps import feature_maps
from histofuse.explanation.placements import PLACEMENTS, stretched, tissue_map
from histofuse.extraction.blocks import Block
from histofuse.extraction.measuring import measure_images
from histofuse.extras import require_extra
from histofuse.images.steps import STEPS

_DESCRIBED_WINDOWS, _ENCODED_WINDOWS = 7, 4  # along a side; each of the second kind costs a pass of a network
_LEAST_WINDOW = 12  # pixels
_BLUR = 1.2  # cells of the map: it hides the seams where a placement's view ends


def heat_map(evidence: Evidence, blocks: Mapping[str, Block], image: Image) -> Matrix:
    """Log-odds on a square grid over the whole image. Their mean is the image's own."""
    maps = [stretched(grids) for name, block in blocks.items() for grids in _grids(evidence, name, block, image)]
    heat = cv2.GaussianBlur(tissue_map(np.sum(maps, axis=0)), (0, 0), _BLUR, borderType=cv2.BORDER_REFLECT)
    return heat - heat.mean() + evidence.log_odds


def _grids(evidence: Evidence, name: str, block: Block, image: Image) -> Iterator[Iterable[Matrix]]:
    """For each part of a block, a grid of log-odds for each placement, up to a constant."""
    for step in block.steps:
        image = STEPS[step](image)
    encoder = block.extractor
    if isinstance(encoder, Encoder):
        network = encoder.runner.network
        resized = network_input([image], network.architecture.size)[0]
        pixels = np.stack([placement.of(resized) for placement in PLACEMENTS])
        if encoder.layers == (LOGITS,):
            require_extra("torch", "the heat map of a network that was trained on pixels")
            from histofuse.encoders.pytorch.grad_cam import grad_cam

            if (cams := grad_cam(network, pixels, evidence.position)).any():
                yield cams * evidence.stage.calibration.slope
                return
        elif maps := feature_maps(encoder, pixels):
            yield from _scored_cells(encoder, maps, evidence.gradients[name])
            return
        image, block = resized, replace(block, extractor=replace(encoder, turns=1))
    yield [_scored_windows(evidence, name, replace(block, steps=()), placement.of(image)) for placement in PLACEMENTS]


def _scored_cells(encoder: Encoder, layers: Iterable[Matrix], gradient: Vector) -> Iterator[Iterable[Matrix]]:
    """For each layer, weigh the channels of its feature maps by the gradient, as Grad-CAM does."""
    start = 0
    for layer, maps in zip(encoder.layers, layers, strict=True):
        shape = encoder.runner.network.shape_of(layer)
        centred, grids = maps - maps.mean(axis=(2, 3), keepdims=True), np.zeros((len(maps), *maps.shape[2:]))
        for pooling in encoder.poolings:
            width = math.prod(shape) if pooling == "flatten" else shape[0]
            weights = gradient[start : start + width].reshape(shape[0], -1).sum(axis=1, dtype=np.float32)
            start += width
            shares = centred
            if pooling == "deviation":  # a cell's share of σ, to first order, is its square over 2σ
                shares = centred**2 / (2 * centred.std(axis=(2, 3), keepdims=True) + np.finfo(np.float32).tiny)
            grids += np.einsum("c,ncij->nij", weights, shares)
        yield grids


def _scored_windows(evidence: Evidence, name: str, block: Block, image: Image) -> Matrix:
    """Measure each window alone, and ask the stage about features that differ from the image's as the window's do.

    A network is given the window reflected to fill the frame, which keeps its scale.
    """
    encoded, shape = isinstance(block.extractor, Encoder), image.shape[:2]
    counts = np.clip(np.array(shape) // _LEAST_WINDOW, 1, _ENCODED_WINDOWS if encoded else _DESCRIBED_WINDOWS)
    edges = (np.linspace(0, side, count + 1).round().astype(int) for side, count in zip(shape, counts, strict=True))
    windows = [image[top:bottom, left:right] for (top, bottom), (left, right) in product(*map(pairwise, edges))]
    if encoded:
        windows = [
            np.pad(own, [(0, gap) for gap in np.subtract(image.shape, own.shape)], "symmetric") for own in windows
        ]
    rows = measure_images([block], [np.ascontiguousarray(own) for own in windows])[block.key]
    return -evidence.lost_by(name, evidence.features[name] + rows - rows.mean(axis=0)).reshape(counts)
