"""Exported networks against the libraries that define them, with real weights where they can be had."""

from contextlib import ExitStack

import numpy as np
import pytest
import timm
import torch
import torchvision

from histofuse.encoders.catalogue import ENCODERS
from histofuse.encoders.devices import Hardware
from histofuse.encoders.encoder import Encoder, encode
from histofuse.encoders.pytorch.cutting import CutNetwork
from histofuse.encoders.pytorch.export import export
from histofuse.encoders.pytorch.pretrained import load_pretrained
from histofuse.encoders.pytorch.runner import torch_run
from histofuse.encoders.runners import Runner
from histofuse.encoders.store import cut_encoder
from histofuse.images.reading import read_image
from histofuse.images.resizing import resize

PAPER_LAYERS = {
    **{f"block{n}": (f"features.denseblock4.denselayer{n}.conv1", (128, 7, 7)) for n in (4, 6, 14, 19, 22, 23)},
    "transition1": ("features.transition1", (128, 28, 28)),
    "transition2": ("features.transition2", (256, 14, 14)),
    "transition3": ("features.transition3", (896, 7, 7)),
    "pool": ("global_pool", (1920, 1, 1)),
    "output": ("classifier", (1000, 1, 1)),
}


@pytest.fixture(scope="module")
def pixels(synthetic_files):
    return np.stack([resize(read_image(file), (224, 224)) for file in synthetic_files[::50]])


def normalised(pixels):
    scaled = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    return torchvision.transforms.functional.normalize(scaled, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def hooked(network, modules, inputs):
    found = {}
    with torch.no_grad(), ExitStack() as hooks:
        for name in modules:
            hook = network.get_submodule(name).register_forward_hook(
                lambda _m, _i, out, name=name: found.update({name: out.clone()})
            )
            hooks.enter_context(hook)
        network.eval()(inputs)
    return [found[name].numpy() for name in modules]


def test_every_densenet_layer_of_the_paper_equals_timm(pixels):
    network = cut_encoder("densenet201", list(PAPER_LAYERS))
    modules, shapes = zip(*PAPER_LAYERS.values(), strict=True)
    expected = hooked(timm.create_model("densenet201.tv_in1k", pretrained=True), modules, normalised(pixels))
    assert network.shapes == shapes
    for ours, theirs in zip(Runner(network, Hardware())(pixels), expected, strict=True):
        np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, atol=1e-4)


def test_nothing_after_the_cut_is_kept():
    names = " ".join(cut_encoder("densenet201", ["block14"]).arrays())
    assert "denseblock4.denselayer14.conv1" in names
    assert "denseblock4.denselayer14.conv2" not in names
    assert "denseblock4.denselayer15" not in names


@pytest.mark.parametrize("name", ["timm/resnet50.a1_in1k"])
def test_a_hub_id_equals_timm(name, pixels):
    maps = Runner(cut_encoder(name, ["layer2", "pool"]), Hardware())(pixels)
    expected = hooked(
        timm.create_model(f"hf-hub:{name}", pretrained=True), ["layer2", "global_pool"], normalised(pixels)
    )
    for ours, theirs in zip(maps, expected, strict=True):
        np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, atol=1e-3, rtol=1e-4)


def test_a_transformers_model_equals_transformers(pixels):
    transformers = pytest.importorskip("transformers")
    network = cut_encoder("facebook/dinov2-small", ["pool", "last"])
    pooled, last = Runner(network, Hardware())(pixels)
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained("facebook/dinov2-small")(normalised(pixels))
    np.testing.assert_allclose(pooled[:, :, 0, 0], expected.pooler_output, atol=1e-3)
    np.testing.assert_allclose(last[:, :, 1, 2], expected.last_hidden_state[:, 1 + 16 + 2], atol=1e-3)
    np.testing.assert_allclose(torch_run(network, Hardware())(pixels)[0], pooled, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "layer", "module", "width"),
    [
        ("alexnet", "fc7", "classifier.4", 4096),
        ("googlenet", "pool", "avgpool", 1024),
        ("squeezenet", "last", "features", 512),
    ],
)
def test_torchvision_wiring_with_random_weights(name, layer, module, width, monkeypatch):
    entry = ENCODERS[name]
    extra = {"transform_input": True, "init_weights": False} if name == "googlenet" else {}
    theirs = torchvision.models.get_model(entry.source.removeprefix("torchvision:"), **extra)
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: theirs.state_dict())
    network = export(CutNetwork(*load_pretrained(name), [layer]))
    size = network.architecture.size
    pixels = np.random.default_rng(0).integers(0, 256, (1, size, size, 3), dtype=np.uint8)
    (ours,), (expected,) = Runner(network, Hardware())(pixels), hooked(theirs, [module], normalised(pixels))
    assert (size, ours.shape[1]) == (224 if name == "googlenet" else 227, width)
    np.testing.assert_allclose(ours.reshape(expected.shape), expected, atol=1e-4)


def test_the_gpu_code_run_on_a_cpu_gives_the_same_features(tiny_encoder, synthetic_files):
    network, images = cut_encoder(str(tiny_encoder), ["layer2"]), [read_image(file) for file in synthetic_files[:3]]
    through_torch = Runner(network, Hardware())
    through_torch._run = torch_run(network, Hardware())
    poolings = ("mean", "deviation", "centre", "flatten")
    onnx, pytorch = (
        encode([Encoder(own, ("layer2",), poolings, 2)], images)[0]
        for own in (Runner(network, Hardware()), through_torch)
    )
    np.testing.assert_allclose(pytorch, onnx, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_equals_the_cpu(pixels):
    network = cut_encoder("densenet201", ["block14"])
    on_gpu, on_cpu = (Runner(network, Hardware(device))(pixels)[0] for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.cpu(), on_cpu, atol=1e-4)


def test_eight_turns_make_the_features_blind_to_orientation(tiny_encoder, synthetic_files):
    runner, image = Runner(cut_encoder(str(tiny_encoder), ["layer2"]), Hardware()), read_image(synthetic_files[0])
    images = [image, np.ascontiguousarray(np.rot90(image)[::-1])]
    one, eight = encode([Encoder(runner, ("layer2",), ("mean",), turns) for turns in (1, 8)], images)
    np.testing.assert_allclose(eight[0], eight[1], atol=1e-5)
    assert np.abs(one[0] - one[1]).max() > 1e-3
