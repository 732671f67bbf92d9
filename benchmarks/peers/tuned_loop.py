"""The same layer from a tuned timm loop: cut there, channels last, with a DataLoader. Reads a folder or a slide."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image


class ToBlock14(torch.nn.Module):
    def __init__(self):
        super().__init__()
        features = timm.create_model("densenet201.tv_in1k", pretrained=True).features
        self.early, self.dense = features[:-2], torch.nn.ModuleList(list(features.denseblock4.values())[:14])

    def forward(self, images):
        maps = [self.early(images.contiguous(memory_format=torch.channels_last))]
        for layer in self.dense[:-1]:
            maps.append(layer(maps))
        return self.dense[-1].bottleneck_fn(maps).flatten(1)


def normalised(pixels):
    return ((pixels / 255 - torch.tensor((0.485, 0.456, 0.406))) / torch.tensor((0.229, 0.224, 0.225))).permute(
        0, 3, 1, 2
    )


def network():
    return ToBlock14().eval().to(memory_format=torch.channels_last)


class Inputs(torch.utils.data.Dataset):
    def __init__(self, path):
        self.slide = None
        if path.is_dir():
            self.items = sorted(path.rglob("*.png"))
        else:
            import openslide

            self.slide = openslide.OpenSlide(path)
            self.items = list(product(*(range(0, side, 224) for side in self.slide.dimensions)))

    def __len__(self):
        return len(self.items)

    def __getitem__(self, number):
        item = self.items[number]
        image = self.slide.read_region(item, 0, (224, 224)) if self.slide else Image.open(item)
        return np.array(image.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))


if __name__ == "__main__":
    cut, loader = network(), torch.utils.data.DataLoader(Inputs(Path(sys.argv[1])), batch_size=4, num_workers=1)
    with torch.inference_mode():
        np.save(sys.argv[2], torch.cat([cut(normalised(batch)) for batch in loader]).numpy())
