"""The same cut network through TIAToolbox's feature extractor. Reads a folder or a slide."""

import sys
from pathlib import Path

import cv2
import torch
from tiatoolbox.models.architecture.vanilla import CNNBackbone
from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor
from tiatoolbox.models.engine.io_config import IOPatchPredictorConfig
from tuned_loop import network, normalised


class Block14(CNNBackbone):
    def __init__(self):
        super(CNNBackbone, self).__init__()  # its own would download a backbone
        self.cut = network()

    def forward(self, images):
        return self.cut(normalised(images.permute(0, 2, 3, 1)))

    @staticmethod
    def preproc(image):
        return torch.from_numpy(cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA))


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    extractor = DeepFeatureExtractor(Block14(), batch_size=4, num_workers=1, verbose=False)
    scale = [{"units": "mpp", "resolution": 0.5}]
    shape = (460, 700) if source.is_dir() else (224, 224)
    tiles = IOPatchPredictorConfig(input_resolutions=scale, patch_input_shape=shape, stride_shape=shape)
    if source.is_dir():
        found = extractor.run(sorted(source.rglob("*.png")), patch_mode=True, ioconfig=tiles)
    else:
        found = extractor.run(
            [source], patch_mode=False, ioconfig=tiles, auto_get_mask=False, save_dir=out / "out", output_type="zarr"
        )
    print(found)
