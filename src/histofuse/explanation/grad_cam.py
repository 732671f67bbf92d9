"""Grad-CAM (Selvaraju et al. 2017) with the gradient kept at each position, as a dense head needs."""

import numpy as np
import torch

from histofuse.arrays import Matrix
from histofuse.encoders.cutting import CutNetwork
from histofuse.encoders.network import LAST, LOGITS, Network


def grad_cam(network: Network, pixels: Matrix, position: int) -> Matrix:
    """Each cell's share of one class's logit over the others'. All zero for a network that reads only a class token."""
    cut = CutNetwork.rebuilt(network)
    last, logits = cut.outputs_of(torch.from_numpy(pixels), [LAST, LOGITS], copied=False)
    logits = cut.as_map(LOGITS, logits).flatten()
    logits = torch.nn.functional.pad(logits, (1, 0)) if len(logits) == 1 else logits
    others = torch.cat([logits[:position], logits[position + 1 :]]).logsumexp(0)
    (gradient,) = torch.autograd.grad(logits[position] - others, last)
    cam = cut.as_map(LAST, gradient * last.detach())[0].sum(dim=0).numpy().astype(float)
    # A network that crops its input says nothing of the margin.
    if margin := getattr(cut.backbone, "margin", 0):
        cell = (network.architecture.size - margin) // len(cam)
        cam = np.pad(np.kron(cam, np.ones((cell, cell))) / cell**2, margin // 2, constant_values=cam.mean() / cell**2)
    return cam
