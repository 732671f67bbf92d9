"""Grad-CAM (Selvaraju et al. 2017), for a network that was trained on pixels."""

import numpy as np
import torch

from histofuse.arrays import Matrix
from histofuse.encoders.network import LAST, LOGITS, Network
from histofuse.encoders.pytorch.cutting import CutNetwork


def grad_cam(network: Network, pixels: Matrix, position: int) -> Matrix:
    """A grid for each image: one class's logit over the others', if every cell were like that one.

    All zero for a network that reads only a class token.
    """
    cut = CutNetwork.rebuilt(network)
    last, logits = cut.outputs_of(torch.from_numpy(pixels), [LAST, LOGITS], copied=False)
    logits = cut.as_map(LOGITS, logits).flatten(1)
    logits = torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
    others = torch.cat([logits[:, :position], logits[:, position + 1 :]], 1).logsumexp(1)
    (gradient,) = torch.autograd.grad((logits[:, position] - others).mean(), last)
    weights = cut.as_map(LAST, gradient).sum(dim=(0, 2, 3))
    cams = torch.einsum("c,ncij->nij", weights, cut.as_map(LAST, last.detach())).numpy().astype(float)
    # A network that crops its input says nothing of the margin.
    if margin := getattr(cut.backbone, "margin", 0):
        cell = (network.architecture.size - margin) // cams.shape[1]
        cams = np.pad(np.kron(cams, np.ones((cell, cell))), [(0, 0), *[(margin // 2,) * 2] * 2], "edge")
    return cams
