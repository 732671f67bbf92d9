"""Where in an image the evidence lies.

Each part of the image is hidden in turn, and the model itself says what that costs. For a frozen encoder the part is
hidden in the feature maps, which takes one pass of the network; with mean pooling and a linear learner that is
Grad-CAM exactly. For a descriptor it is hidden in the pixels. A network trained on pixels has gradients.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product

import cv2
import numpy as np

from histofuse.arrays import Image, Matrix
from histofuse.encoders.encoder import Encoder, network_input, on_host
from histofuse.encoders.network import LOGITS
from histofuse.explanation.evidence import Evidence
from histofuse.extraction.blocks import Block
from histofuse.extraction.measuring import measure_images
from histofuse.images.steps import STEPS

SIDE = 56
_MOST_MAP_CELLS, _PIXEL_CELLS = 14, 8  # along a side


def heat_map(evidence: Evidence, blocks: Mapping[str, Block], image: Image) -> Matrix:
    """(SIDE, SIDE) log-odds over the whole image. Their mean is the image's own."""
    total = np.zeros((SIDE, SIDE))
    for name, block in blocks.items():
        for losses in _losses(evidence, name, block, image):
            density = (losses - losses.mean()) * losses.size
            total += cv2.resize(density, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR)
    return total - total.mean() + evidence.log_odds


def _losses(evidence: Evidence, name: str, block: Block, image: Image) -> Iterator[Matrix]:
    """Grids whose sum is the block's share of the map."""
    encoder = block.extractor
    if isinstance(encoder, Encoder):
        network, prepared = encoder.runner.network, image
        for step in block.steps:
            prepared = STEPS[step](prepared)
        pixels = network_input([prepared], network.architecture.size)
        if encoder.layers == (LOGITS,):
            from histofuse.explanation.grad_cam import grad_cam

            if (cam := grad_cam(network, pixels, evidence.position)).any():
                yield cam * evidence.classifier.calibration.slope
                return
        elif all(network.shape_of(layer)[1] > 1 for layer in encoder.layers):
            yield from _hidden_in_maps(evidence, name, encoder, [on_host(maps) for maps in encoder.runner(pixels)])
            return
    yield _hidden_in_pixels(evidence, name, block, image)


def _hidden_in_maps(evidence: Evidence, name: str, encoder: Encoder, maps: list[Matrix]) -> Iterator[Matrix]:
    start = 0
    for layer in encoder.layers:
        alone, position = replace(encoder, layers=(layer,)), encoder.runner.network.layers.index(layer)
        own, whole = maps[position], alone.pooled(maps)
        cells = min(_MOST_MAP_CELLS, *own.shape[2:])
        changed, usual = np.repeat(evidence.features[name], cells**2, axis=0), own.mean(axis=(2, 3), keepdims=True)
        for row, cell in zip(changed, _cells(own.shape[2:], cells), strict=True):
            hidden = own.copy()
            hidden[:, :, cell[0], cell[1]] = usual
            row[start : start + whole.size] += (alone.pooled([hidden] * len(maps)) - whole)[0]
        start += whole.size
        yield evidence.lost_by(name, changed).reshape(cells, cells)


def _hidden_in_pixels(evidence: Evidence, name: str, block: Block, image: Image) -> Matrix:
    cells, rows, usual = min(_PIXEL_CELLS, *image.shape[:2]), [], image.mean(axis=(0, 1)).round()
    for cell in _cells(image.shape[:2], cells):
        hidden = image.copy()
        hidden[cell] = usual
        rows.append(measure_images([block], [hidden])[block.key])
    return evidence.lost_by(name, np.vstack(rows)).reshape(cells, cells)


def _cells(shape: tuple[int, ...], cells: int) -> Iterator[tuple[slice, ...]]:
    edges = (np.linspace(0, length, cells + 1).round().astype(int) for length in shape)
    return product(*([slice(*span) for span in pairwise(along)] for along in edges))
