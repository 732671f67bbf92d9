"""Where weights come from, and what is said when they cannot."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import URLError

import pytest
import safetensors.torch
import timm
import torch
import torchvision

from histofuse.encoders.catalogue import ENCODERS
from histofuse.encoders.network import Architecture
from histofuse.encoders.pytorch.backbones import build_backbone
from histofuse.encoders.pytorch.pretrained import load_pretrained
from histofuse.encoders.pytorch.small_cnns import ByteDropout, MultiCnn, SimpleCnn
from histofuse.encoders.store import cut_encoder
from histofuse.errors import RecipeError, WeightsError
from histofuse.recipe import load_recipe
from tests.running import run


@pytest.fixture
def refusing_hub():
    class Refusal(BaseHTTPRequestHandler):
        def do_HEAD(self):
            gated = "Virchow2" in self.path
            self.send_response(401 if gated else 404)
            self.send_header("X-Error-Code", "GatedRepo" if gated else "RepoNotFound")
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("encoder", "words"), [("densenet201", "cannot download"), ("virchow2", "is gated. Ask for")])
def test_weights_that_cannot_be_downloaded(encoder, words, refusing_hub, synthetic, tmp_path, empty_cache):
    hub = {"HF_ENDPOINT": refusing_hub, "HF_HOME": tmp_path / "hub", "HF_HUB_CACHE": tmp_path / "hub"}
    done = run("features", synthetic, "--feature", encoder, "--out", tmp_path / "f.csv", env=hub)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert not (tmp_path / "f.csv").exists()


def test_a_failed_torchvision_download_is_never_random_weights(monkeypatch):
    def fail(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", fail)
    with pytest.raises(WeightsError, match="cannot download torchvision's weights for alexnet"):
        load_pretrained("alexnet")


def test_a_bare_file_needs_its_architecture_and_is_known_by_its_content(tiny_encoder, tmp_path):
    file = shutil.copy(tiny_encoder / "model.safetensors", tmp_path / "mine.safetensors")
    with pytest.raises(WeightsError, match="does not say which network"):
        cut_encoder(str(file), ["pool"])
    with pytest.raises(WeightsError, match="cannot load the encoder"):
        cut_encoder(str(file), ["pool"], architecture="resnet18")
    first = cut_encoder(str(file), ["pool"], 64, "test_resnet")
    assert first.weights == cut_encoder(str(tiny_encoder), ["pool"]).weights
    safetensors.torch.save_file(
        {name: 2 * own for name, own in safetensors.torch.load(file.read_bytes()).items()}, file
    )
    assert cut_encoder(str(file), ["pool"], 64, "test_resnet").weights != first.weights


def test_a_timm_transformer_at_another_size(tmp_path):
    safetensors.torch.save_file(
        timm.create_model("test_vit", num_classes=0).state_dict(), tmp_path / "model.safetensors"
    )
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_vit"}))
    assert cut_encoder(str(tmp_path), ["blocks.1", "pool"], size=96).shapes == ((64, 6, 6), (64, 1, 1))


def test_wrong_names_are_offered_the_nearest(tiny_encoder):
    with pytest.raises(WeightsError, match="Did you mean 'densenet201'"):
        cut_encoder("densnet201", ["pool"])
    with pytest.raises(RecipeError, match="Did you mean 'layer2'"):
        cut_encoder(str(tiny_encoder), ["layr2"])


def test_a_layer_too_large_to_save_is_refused():
    with pytest.raises(RecipeError, match="Try a smaller size"):
        cut_encoder("densenet201", ["stem"], 1600)


def test_a_damaged_export_is_made_again(tiny_encoder, empty_cache):
    first = cut_encoder(str(tiny_encoder), ["layer1"])
    (weights,) = empty_cache.rglob("*.weights")
    weights.write_bytes(weights.read_bytes()[:-8] + bytes(range(8)))
    assert cut_encoder(str(tiny_encoder), ["layer1"]).digest == first.digest


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ("uni", "vit_large_patch16_224"),
        ("virchow2", "vit_huge_patch14_224"),
        ("h-optimus-0", "vit_giant_patch14_reg4_dinov2"),
    ],
)
def test_timm_accepts_the_arguments_of_the_gated_encoders(entry, name):
    with torch.device("meta"):
        network = build_backbone(
            Architecture("timm", name, 224, ENCODERS[entry].arguments | {"num_classes": 0, "depth": 1})
        )
    assert network.patch_embed.img_size == (224, 224)
    assert (type(network.blocks[0].mlp).__name__ == "Mlp") == (entry == "uni")


def test_a_description_cannot_make_a_library_read_a_file():
    arguments = {"pretrained": True, "pretrained_cfg_overlay": {"file": "absent"}, "checkpoint_path": "absent"}
    assert isinstance(build_backbone(Architecture("timm", "test_resnet", 64, arguments)), timm.models.ResNet)


@pytest.mark.parametrize("branches", [1, 2, 3])
def test_multi_cnn_has_the_papers_shapes_and_separate_branches(branches):
    network = MultiCnn(50, branches).eval()
    assert sum(own.numel() for own in network.parameters()) == branches * (896 + 9248 + 23 * 23 * 32 * 64 + 64)
    joined = network(torch.rand(1, 3, 50, 50))
    assert joined.shape == (1, 64 * branches)
    joined[:, :64].sum().backward()
    assert network.first.weight.grad[:32].any()
    assert not network.first.weight.grad[32:].any()


def test_multi_cnn_equals_its_layers_in_the_printed_order():
    network, images = MultiCnn(50).eval(), torch.rand(2, 3, 50, 50)
    maps = torch.max_pool2d(network.second(network.first(images).relu()).relu(), 2)
    torch.testing.assert_close(network(images), network.dense[0](maps.permute(0, 2, 3, 1).flatten(1)).relu())


def test_simple_cnn_has_the_papers_shapes():
    network, seen = SimpleCnn(220).eval(), []
    for module in (*network.convolutions, network.maps):
        module.register_forward_hook(lambda _m, _i, out: seen.append(tuple(out.shape[1:3])))
    assert network(torch.rand(1, 3, 220, 220)).shape == (1, 48)
    assert seen == [(24, 192), (48, 96), (96, 48), (192, 24), (240, 12), (240, 6)]


def test_byte_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = ByteDropout(0.25)(torch.ones(100_003))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_a_folder_of_results_named_after_an_encoder_is_not_its_weights(tmp_path):
    (tmp_path / "resnet50").mkdir()
    (tmp_path / "r.toml").write_text('features.deep.encoder = "resnet50"')
    assert load_recipe(tmp_path / "r.toml").encoders == ["resnet50"]
