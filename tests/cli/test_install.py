"""What `pip install` gives, with no extra."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import histofuse
from histofuse.extras import MODULES_OF_EXTRAS
from tests.running import rows_of, run_after, write_table
from tests.slide_files import write_slide

PROJECT = Path(__file__).parents[2]

WITHOUT_EXTRAS = f"""
import sys
from importlib.machinery import PathFinder
class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        hidden = name in {sorted({module for modules in MODULES_OF_EXTRAS.values() for module in modules})}
        return None if hidden else super().find_spec(name, *rest)
sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """pip builds the wheel from a git URL. The dependencies come from this environment, and histofuse must not."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    origin, site = tmp_path_factory.mktemp("origin"), tmp_path_factory.mktemp("site")
    shutil.copytree(PROJECT / "src", origin / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(PROJECT / name, origin)
    git = [
        "git",
        "-C",
        origin,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([*pip, f"git+{origin.as_uri()}"], check=True, capture_output=True)
    return site


def test_installed_from_a_git_url_it_runs_outside_the_checkout_without_pytorch(
    site, synthetic_files, tmp_path, empty_cache
):
    write_table(tmp_path / "t.csv", rows_of(synthetic_files[::3]))
    write_slide(tmp_path / "s.tif", (3072, 2560), {(0, 0): histofuse.read_image(synthetic_files[0])}, mpp=0.5)
    image, densenet = str(synthetic_files[0]), "densenet-glcm+features.deep.size=64"
    commands = [
        ["demo", "--recipe", "colour-only"],
        ["train", "t.csv", "--mpp", "0.5", "--out", "m.hfm"],
        ["compare", "t.csv", "--recipe", "default", "--recipe", densenet, "--out", "c"],
        ["predict", "m.hfm", image, "--out", "p.csv"],
        ["predict", str(PROJECT / "tests/model/saved/format-1-cnn.hfm"), image, "--out", "q.csv"],
        ["explain", "m.hfm", image, "--out", "x"],
        ["slide", "m.hfm", "s.tif", "--out", "s"],
        ["audit", "t.csv", "--out", "a"],
        ["features", image, "--feature", "dinov2-small+size=56", "--feature", "lbp", "--out", "f.csv"],
        ["reproduce", "three-channel", "demo/synthetic", "--estimate", "--row", "APVEC", "--out", "r"],
    ]
    program = f"""{WITHOUT_EXTRAS}
sys.path.insert(0, {str(site)!r})
import histofuse
print(histofuse.__file__)
from histofuse.cli.commands import app
for command in {commands!r}:
    assert not app(command, standalone_mode=False), command
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.startswith(str(site))) == (0, True), done.stderr
    assert "SYNTHETIC" in (tmp_path / "demo" / "report.html").read_text(encoding="utf-8")
    assert (site / "bin" / "histofuse").exists() or (site / "bin" / "histofuse.exe").exists()
    # This process may have PyTorch, and must come to the very same network.
    shutil.rmtree(empty_cache / "networks")
    there, here = histofuse.load_model(tmp_path / "m.hfm"), histofuse.train(tmp_path / "t.csv", mpp=0.5)
    assert there.predictor.method.runners["deep"].network.digest == here.predictor.method.runners["deep"].network.digest


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--recipe", "accurate"], "dinov2-base"),
        (["--set", "features.deep.layers=blocks.5.attn"], "no layer 'blocks.5.attn'"),
        (["--set", "features.deep.encoder=densnet201"], "Did you mean 'densenet201'"),
        (["--device", "cuda"], "--device cuda"),
        (["--recipe", "1-cnn"], "trains a network"),
        (["--recipe", "three-channel+learner.kind=ann"], "trains a network"),
    ],
)
def test_what_needs_pytorch_says_so_in_one_line_before_any_image_is_measured(
    options, words, synthetic, tmp_path, empty_cache
):
    done = run_after(WITHOUT_EXTRAS, "evaluate", synthetic, *options, "--out", tmp_path / "out")
    last = done.stderr.splitlines()[-1]
    assert (done.returncode, last.startswith("error: "), words in last) == (2, True, True), done.stderr
    assert last.endswith('pip install "histofuse[torch]"')
    assert {part.name for part in empty_cache.glob("*")} <= {"networks"}


def test_without_pytorch_a_gpu_is_passed_over():
    program = f"""{WITHOUT_EXTRAS}
from histofuse.encoders import devices
devices._has_cuda_driver = lambda: True
print(devices.choose_hardware("auto", "full").device)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "cpu\n"


def test_only_an_extra_brings_pytorch():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    assert not [name for name in project["dependencies"] if name.startswith(MODULES_OF_EXTRAS["transformers"])]
    assert {name.partition(">")[0] for name in project["optional-dependencies"]["torch"]} == {
        *MODULES_OF_EXTRAS["torch"]
    }
