"""The graphs that ship in the package, with real weights, against timm."""

import lzma

import numpy as np
import pytest
import timm

from histofuse.encoders.catalogue import ENCODERS
from histofuse.encoders.devices import Hardware
from histofuse.encoders.pytorch.runner import torch_run
from histofuse.encoders.runners import Runner
from histofuse.encoders.shipped import graph_file, shipped_layers, shipped_network
from histofuse.errors import RecipeError, WeightsError
from histofuse.images.reading import read_image
from histofuse.images.resizing import resize
from tests.encoders.test_against_libraries import hooked, normalised

DINOV2 = "vit_small_patch14_dinov2.lvd142m"


@pytest.fixture(scope="module")
def pixels(synthetic_files):
    return lambda size: np.stack([resize(read_image(file), (size, size)) for file in synthetic_files[::50]])


def assert_equal_to_rounding(ours, theirs):
    assert ours.shape == theirs.shape
    assert np.abs(ours - np.asarray(theirs)).max() <= 1e-4 * np.abs(ours).max()


def grid_of(tokens, side):
    return tokens[:, 1:].transpose(0, 2, 1).reshape(len(tokens), -1, side, side)


def test_each_of_the_defaults_15_sizes_equals_timm(pixels):
    theirs = timm.create_model(DINOV2, pretrained=True, dynamic_img_size=True)
    theirs.blocks = theirs.blocks[:7]
    for side in range(2, 17):
        network, image = shipped_network("dinov2-small", ["blocks.5", "blocks.6"], 14 * side), pixels(14 * side)[:1]
        expected = hooked(theirs, network.layers, normalised(image))
        for ours, tokens in zip(Runner(network, Hardware())(image), expected, strict=True):
            assert_equal_to_rounding(ours, grid_of(tokens, side))


def test_every_layer_of_dinov2_equals_timm_at_a_size_that_is_no_whole_number_of_patches(pixels):
    network = shipped_network("dinov2-small", shipped_layers("dinov2-small"), 75)
    modules = [{"last": "norm", "pool": "head_drop", "output": "head"}.get(layer, layer) for layer in network.layers]
    expected = hooked(timm.create_model(DINOV2, pretrained=True, img_size=75), modules, normalised(pixels(75)))
    assert len(modules) == 15
    for ours, theirs in zip(Runner(network, Hardware())(pixels(75)), expected, strict=True):
        assert_equal_to_rounding(ours, grid_of(theirs, 5) if theirs.ndim == 3 else theirs[:, :, None, None])


def test_every_layer_of_densenet_equals_timm_under_both_its_names(pixels):
    network = shipped_network("densenet201", shipped_layers("densenet201"), 70)
    named = ENCODERS["densenet201"].aliases | {"last": "features", "pool": "global_pool", "output": "classifier"}
    modules = [named.get(layer, layer) for layer in network.layers]
    expected = hooked(timm.create_model("densenet201.tv_in1k", pretrained=True), modules, normalised(pixels(70)))
    assert set(named) < set(network.layers)
    for ours, theirs in zip(Runner(network, Hardware())(pixels(70)), expected, strict=True):
        assert_equal_to_rounding(ours, theirs if theirs.ndim == 4 else theirs[:, :, None, None])


@pytest.mark.parametrize(("encoder", "layer"), [("dinov2-small", "blocks.1"), ("densenet201", "transition1")])
def test_pytorch_rebuilds_a_network_that_was_made_without_it(encoder, layer, pixels):
    network = shipped_network(encoder, [layer], 84)
    assert_equal_to_rounding(Runner(network, Hardware())(pixels(84))[0], torch_run(network, Hardware())(pixels(84))[0])
    assert b".py" not in lzma.decompress(graph_file(encoder).read_bytes())


@pytest.mark.parametrize(("encoder", "layer", "least"), [("dinov2-small", "last", 14), ("densenet201", "block1", 29)])
def test_a_size_that_leaves_no_cell_is_refused(encoder, layer, least):
    assert shipped_network(encoder, [layer], least).shapes[0][1:] == (1, 1)
    with pytest.raises(RecipeError, match=f"at least {least}"):
        shipped_network(encoder, [layer], least - 1)


def test_damaged_weights_are_named(tmp_path, monkeypatch):
    (tmp_path / "cut.safetensors").write_bytes(bytes(100))
    monkeypatch.setattr("histofuse.encoders.shipped.hub_file", lambda *_: tmp_path / "cut.safetensors")
    with pytest.raises(WeightsError, match=r"Delete .*cut\.safetensors"):
        shipped_network("dinov2-small", ["pool"], 28)
