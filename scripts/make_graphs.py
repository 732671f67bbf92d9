"""Write the ONNX graphs that ship in the package: `python scripts/make_graphs.py`, with the extra `torch`."""

import json
import lzma
from contextlib import suppress
from dataclasses import asdict

import torch
from torch import Tensor

from histofuse.encoders.catalogue import ENCODERS
from histofuse.encoders.network import LAST, OUTPUT, POOL
from histofuse.encoders.pytorch.cutting import CutNetwork
from histofuse.encoders.pytorch.export import trace
from histofuse.encoders.pytorch.pretrained import load_pretrained
from histofuse.encoders.shipped import POSITIONS, graph_file

MODULES = {
    "dinov2-small": [f"blocks.{n}" for n in range(12)],
    "densenet201": list(ENCODERS["densenet201"].aliases.values()),
}


class AnySize(CutNetwork):
    """Takes the side of a transformer's grid from the image, since a square root would fix it in the graph."""

    def maps(self, pixels: Tensor, layers: tuple[str, ...]) -> list[Tensor]:
        if embedding := getattr(self.backbone, "patch_embed", None):
            embedding.strict_img_size = False
            self.side = pixels.shape[1] // embedding.patch_size[0]
        return super().maps(pixels, layers)

    def grid_side(self, tokens: int) -> int:
        return self.side


def least_size(cut: CutNetwork, module: str) -> int:
    """The side of the smallest image that PyTorch takes as far as this module."""
    if embedding := getattr(cut.backbone, "patch_embed", None):
        return embedding.patch_size[0]
    for size in range(1, cut.architecture.size):
        with suppress(RuntimeError), torch.no_grad():
            cut.maps(torch.zeros(1, size, size, 3), [module])
            return size
    return cut.architecture.size


def main() -> None:
    for encoder, inner in MODULES.items():
        architecture, backbone = load_pretrained(encoder)
        modules = [*inner, LAST, POOL, OUTPUT]
        cut = AnySize(architecture, backbone, modules).eval()
        model = trace(cut, {"pixels": (0, 1, 2), POSITIONS: (1,)})
        model.doc_string = json.dumps([asdict(architecture), {module: least_size(cut, module) for module in modules}])
        size = graph_file(encoder).write_bytes(lzma.compress(model.SerializeToString()))
        print(f"{encoder}: {len(model.graph.node):,} nodes in {size:,} bytes")


if __name__ == "__main__":
    main()
