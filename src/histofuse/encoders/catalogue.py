"""Pretrained networks known by a short name: weights, input, layers and licence in one record."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from histofuse.encoders.network import LAST, POOL
from histofuse.storage import user_path


@dataclass(frozen=True)
class Entry:
    """`source` is a hub id or `torchvision:<name>`. What is left out here comes from the source's own config."""

    source: str
    licence: str = field(repr=False)  # the repr is a cache key
    layers: tuple[str, ...] = (POOL,)
    size: int | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    architecture: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    mean: tuple[float, ...] | None = None
    deviation: tuple[float, ...] | None = None
    file: str = "model.safetensors"
    gated: bool = False


_DENSENET_LAYERS = {
    "stem": "features.pool0",
    **{f"transition{n}": f"features.transition{n}.pool" for n in (1, 2, 3)},
    **{f"block{n}": f"features.denseblock4.denselayer{n}.conv1" for n in range(1, 33)},
}
_IMAGENET = "BSD-3-Clause; trained on ImageNet"

ENCODERS = {
    "densenet201": Entry("timm/densenet201.tv_in1k", _IMAGENET, aliases=_DENSENET_LAYERS),
    "resnet50": Entry("timm/resnet50.a1_in1k", "Apache-2.0; trained on ImageNet"),
    "vgg16": Entry("timm/vgg16.tv_in1k", _IMAGENET),
    "inception-resnet-v2": Entry("timm/inception_resnet_v2.tf_in1k", "Apache-2.0; trained on ImageNet", size=299),
    "alexnet": Entry(
        "torchvision:alexnet",
        _IMAGENET,
        size=227,
        aliases={LAST: "features", "fc7": "classifier.4", POOL: "classifier.5"},
    ),
    "googlenet": Entry(
        "torchvision:googlenet",
        _IMAGENET,
        aliases={LAST: "inception5b", POOL: "avgpool"},
        arguments={"aux_logits": False, "transform_input": True, "init_weights": False},
    ),
    "squeezenet": Entry("torchvision:squeezenet1_1", _IMAGENET, size=227, aliases={LAST: "features", POOL: "features"}),
    "dinov2-small": Entry("timm/vit_small_patch14_dinov2.lvd142m", "Apache-2.0", size=224),
    "dinov2-base": Entry("timm/vit_base_patch14_dinov2.lvd142m", "Apache-2.0", size=224),
    "convnext-tiny": Entry("timm/convnext_tiny.fb_in22k", "Apache-2.0; trained on ImageNet-22k"),
    "uni": Entry(
        "MahmoodLab/UNI",
        "CC BY-NC-ND 4.0: non-commercial",
        size=224,
        architecture="vit_large_patch16_224",
        arguments={"init_values": 1e-5},
        mean=(0.485, 0.456, 0.406),
        deviation=(0.229, 0.224, 0.225),
        file="pytorch_model.bin",
        gated=True,
    ),
    "virchow2": Entry(
        "paige-ai/Virchow2",
        "CC BY-NC-ND 4.0: non-commercial",
        layers=(POOL, LAST),
        size=224,
        arguments={"mlp_layer": "SwiGLUPacked", "act_layer": "silu"},
        gated=True,
    ),
    "h-optimus-0": Entry(
        "bioptimus/H-optimus-0",
        "Apache-2.0",
        size=224,
        arguments={"init_values": 1e-5, "img_size": 224},
        mean=(0.707223, 0.578729, 0.703617),
        deviation=(0.211883, 0.230117, 0.177517),
        file="pytorch_model.bin",
        gated=True,
    ),
    "phikon": Entry("owkin/phikon", "Owkin non-commercial licence", size=224),
    "midnight": Entry(
        "kaiko-ai/midnight", "MIT", layers=(POOL, LAST), size=224, mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5)
    ),
}


def entry_of(encoder: str) -> Entry:
    """The record of a short name; anything else is taken as a timm name, a hub id or a local path."""
    return ENCODERS.get(encoder) or Entry(encoder, "see its source")


def local_weights(source: str, folder: Path = Path()) -> Path | None:
    """The file or folder that a source names. A folder of results that is named after an encoder is not one."""
    path = folder / user_path(source)
    return (
        path
        if os.path.isfile(path / "config.json") or (path.suffix == ".safetensors" and os.path.isfile(path))
        else None
    )
