"""Where weights come from, and what is said when they cannot."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import URLError

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision

from histofuse.encoders.catalogue import ENCODERS
from histofuse.encoders.devices import Hardware
from histofuse.encoders.network import Architecture
from histofuse.encoders.pytorch import pretrained
from histofuse.encoders.pytorch.backbones import build_backbone
from histofuse.encoders.pytorch.cutting import CutNetwork
from histofuse.encoders.pytorch.pretrained import load_pretrained
from histofuse.encoders.pytorch.small_cnns import ByteDropout, MultiCnn, SimpleCnn
from histofuse.encoders.runners import Runner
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


# What their configs on the hub state, and what their model cards add.
GATED = {
    "uni": ("vit_large_patch16_224", {}, {"init_values": 1e-5}),
    "virchow2": (
        "vit_huge_patch14_224",
        {"img_size": 224, "init_values": 1e-5, "num_classes": 0, "reg_tokens": 4, "mlp_ratio": 5.3375}
        | {"global_pool": "", "dynamic_img_size": True},
        {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU},
    ),
}


@pytest.mark.parametrize(("encoder", "size", "patch"), [("uni", 96, 16), ("virchow2", 84, 14)])
def test_gated_encoders_at_other_sizes_equal_timms_own_resampling(encoder, size, patch, tmp_path, monkeypatch):
    """The networks are narrowed to one block, and have random weights."""
    name, stated, added = GATED[encoder]
    stated = stated | {"embed_dim": 80, "depth": 1, "num_heads": 2, "mlp_ratio": 4}
    theirs = timm.create_model(name, **stated | added | {"num_classes": 0, "dynamic_img_size": True}).eval()
    torch.nn.init.normal_(theirs.pos_embed)
    torch.nn.init.ones_(theirs.blocks[0].ls1.gamma)
    torch.save(theirs.state_dict(), tmp_path / "pytorch_model.bin")
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "model.safetensors")
    facts = {"input_size": [3, 224, 224], "fixed_input_size": False, "custom_load": encoder == "uni", "num_classes": 0}
    config = {"architecture": name, "model_args": stated, "pretrained_cfg": facts}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(pretrained, "hub_file", lambda _, file: tmp_path / file)
    network = cut_encoder(encoder, ["pool", "last"], size)
    pixels = np.random.default_rng(0).integers(0, 256, (2, size, size, 3), dtype=np.uint8)
    normalised = (pixels / 255 - network.architecture.mean) / network.architecture.deviation
    tokens = theirs.forward_features(torch.tensor(normalised).float().permute(0, 3, 1, 2)).detach()
    pool, last = Runner(network, Hardware())(pixels)
    np.testing.assert_allclose(pool[:, :, 0, 0], tokens[:, 0], atol=1e-3)
    np.testing.assert_allclose(last.reshape(2, 80, -1).swapaxes(1, 2), tokens[:, theirs.num_prefix_tokens :], atol=1e-3)
    for other in (2 * patch, 160, 168, 256):  # some are no multiple of the patch
        cut = CutNetwork(*load_pretrained(encoder, other), ["last"])
        assert cut(cut.blank())[0].shape == (2, 80, other // patch, other // patch)


def test_loading_leaves_transformers_as_talkative_as_it_was(tmp_path, capfd):
    transformers = pytest.importorskip("transformers")
    config = transformers.ViTConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    capfd.readouterr()
    load_pretrained(str(tmp_path))
    assert capfd.readouterr().err == ""
    assert transformers.logging.get_verbosity() == transformers.logging.WARNING
    list(transformers.logging.tqdm([1], desc="theirs"))
    assert "theirs" in capfd.readouterr().err


def test_a_folder_with_only_a_pickled_checkpoint_says_what_to_do(tiny_encoder, tmp_path):
    shutil.copy(tiny_encoder / "config.json", tmp_path)
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(WeightsError, match=r"save them as one model\.safetensors"):
        load_pretrained(str(tmp_path))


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
