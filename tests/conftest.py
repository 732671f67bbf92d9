import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

import histofuse
from histofuse.images.synthetic import write_synthetic_cohort
from tests.running import write_table

pytest_plugins = ["tests.extras"]

FUSED = """equal = "patients"
[features.deep]
{encoder}
scale = "standard"
[features.texture]
descriptor = "glcm1"
scale = "standard"
"""

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real, public images."""
    folder = os.environ.get("HISTOFUSE_TEST_DATA")
    if not folder:
        pytest.skip("set HISTOFUSE_TEST_DATA to the folder of real images")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def cache_of_the_tests(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HISTOFUSE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HISTOFUSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """96 synthetic images of 16 patients, as class/patient/image. Do not change them: copy them first."""
    return write_synthetic_cohort(tmp_path_factory.mktemp("cohort") / "synthetic", size=64)


@pytest.fixture(scope="session")
def synthetic_files(synthetic):
    return sorted(synthetic.rglob("*.png"))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder in timm's format that holds a very small ResNet with random weights."""
    import safetensors.torch
    import timm
    import torch

    folder = tmp_path_factory.mktemp("encoder") / "tiny"
    folder.mkdir()
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=0, zero_init_last=False)
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_resnet", "pretrained_cfg": {"input_size": [3, 64, 64]}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def tiny_recipe(tiny_encoder):
    """That encoder fused with a descriptor."""
    path = tiny_encoder.with_name("fused.toml")
    path.write_text(FUSED.format(encoder='encoder = "tiny"\nlayers = ["layer1", "layer2"]'))
    return path


@pytest.fixture(scope="session")
def tiny_model(synthetic, tmp_path_factory):
    """The first layers of DenseNet, which need no PyTorch, fused with a descriptor."""
    path = tmp_path_factory.mktemp("model") / "tiny.hfm"
    recipe = path.with_name("fused.toml")
    recipe.write_text(FUSED.format(encoder='encoder = "densenet201"\nlayers = ["stem", "transition1"]\nsize = 64'))
    histofuse.train(synthetic, recipe, out=path, mpp=0.5)
    return path


@pytest.fixture(scope="session")
def idc_model(data, tmp_path_factory):
    """The default recipe, trained on the first 60 IDC patients. `idc_unseen` lists the patches of 40 others."""
    folder = tmp_path_factory.mktemp("idc")
    files = [file for patient in sorted((data / "idc").iterdir())[:60] for file in sorted(patient.rglob("*.png"))]
    rows = [(file, ("benign", "malignant")[int(file.parent.name)], file.parts[-3]) for file in files]
    histofuse.train(write_table(folder / "train.csv", rows), out=folder / "idc.hfm", mpp=1.0)
    return folder / "idc.hfm"


@pytest.fixture(scope="session")
def idc_unseen(data):
    return [file for patient in sorted((data / "idc").iterdir())[-40:] for file in sorted(patient.rglob("*.png"))]
