"""Exit statuses, messages and imports, in real processes."""

import re
import shlex
import shutil
from html import unescape

import pytest

from tests.running import modules_after, run, run_after
from tests.slide_files import write_slide

HEAVY = {"numpy", "pandas", "sklearn", "torch", "numba", "cv2", "matplotlib", "onnxruntime", "scipy"}


@pytest.mark.parametrize("arguments", [["--help"], ["evaluate", "--help"], ["--version"]])
def test_help_imports_nothing_heavy(arguments):
    assert not HEAVY & modules_after(*arguments)


def test_predict_and_descriptors_import_no_training_library(tiny_model, synthetic, tmp_path, empty_cache):
    imported = modules_after("predict", tiny_model, synthetic, "--out", tmp_path / "p.csv", "--device", "cpu")
    assert "onnxruntime" in imported
    assert not {"torch", "timm", "sklearn", "pandas", "onnx", "matplotlib"} & imported
    assert "torch" not in modules_after("features", synthetic, "--feature", "lbp", "--out", tmp_path / "f.csv")


def test_the_demo_says_it_is_synthetic_and_its_report_can_be_repeated(tmp_path):
    done = run("demo", "--out", tmp_path / "my demo")
    assert (done.returncode, "SYNTHETIC" in done.stdout, str(tmp_path / "my demo" / "report.html") in done.stdout) == (
        0,
        True,
        True,
    )
    report, predictions = (
        (tmp_path / "my demo" / name).read_text(encoding="utf-8") for name in ("report.html", "predictions.csv")
    )
    assert "SYNTHETIC" in report
    (tmp_path / "my demo" / "predictions.csv").unlink()
    assert run(*shlex.split(unescape(re.search("<pre>histofuse (.*?)</pre>", report)[1]))).returncode == 0
    assert (tmp_path / "my demo" / "predictions.csv").read_text(encoding="utf-8") == predictions


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("evaluate {tmp}/absent", "does not exist"),
        ("evaluate ~$cases.xlsx", "does not exist"),
        ("evaluate {data} --recipe ~" + "long" * 99, "there is no recipe"),
        ("evaluate {tmp}/empty", "holds no images"),
        ("evaluate {tmp}/one", "class"),
        ("evaluate {data} --recipe defualt", "Did you mean 'default'"),
        ("evaluate {data} --set learner.gama=1", "Did you mean 'gamma'"),
        ("evaluate {data} --device gpu", "--device is"),
        ("train {data} --sensitivity 95 --out {tmp}/out.hfm", "such as 0.95"),
        ("predict {tmp}/cut.hfm {data} --out {tmp}/out.csv", "is damaged"),
        ("predict {tmp}/absent.hfm {data} --out {tmp}/out.csv", "cannot read the model"),
        ("download breakhiss", "Did you mean 'breakhis'"),
    ],
)
def test_refusals_have_status_2_a_cause_and_no_output(command, words, synthetic, tiny_model, tmp_path):
    (tmp_path / "empty").mkdir()
    shutil.copytree(synthetic / "benign", tmp_path / "one" / "benign")
    (tmp_path / "cut.hfm").write_bytes(tiny_model.read_bytes()[:5000])
    command += "" if "--out" in command else " --out {tmp}/out"
    done = run(*(word.format(tmp=tmp_path, data=synthetic) for word in command.split()))
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert not list(tmp_path.glob("out*"))


def test_some_unreadable_inputs_give_status_1(tiny_model, synthetic_files, tmp_path):
    (bad := tmp_path / "[red]bad.png").write_text("no")
    done = run("predict", tiny_model, synthetic_files[0], bad, "--out", tmp_path / "p.csv")
    assert (done.returncode, str(bad) in done.stderr) == (1, True)
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 3


def test_with_weights_cached_no_command_opens_a_connection(synthetic, synthetic_files, tmp_path, empty_cache):
    import histofuse
    from histofuse.encoders.hub import hub_file

    for name in ("config.json", "model.safetensors"):
        hub_file("timm/densenet201.tv_in1k", name)
        hub_file("timm/vit_small_patch14_dinov2.lvd142m", name)
    write_slide(tmp_path / "s.tif", (3072, 2560), {(0, 0): histofuse.read_image(synthetic_files[0])}, mpp=0.5)
    recipe = "three-channel+features.deep.encoder=densenet201+features.deep.layers=stem+features.deep.size=32"
    commands = [
        ["train", synthetic, "--recipe", recipe, "--mpp", "0.5", "--out", "m.hfm"],
        ["predict", "m.hfm", synthetic, "--out", "p.csv"],
        ["evaluate", synthetic, "--recipe", recipe, "--precision", "fast", "--out", "e"],
        ["compare", synthetic, "--recipe", recipe, "--recipe", "colour-only", "--out", "c"],
        ["features", synthetic, "--feature", "lbp", "--out", "f.parquet"],
        ["audit", synthetic, "--out", "a"],
        ["explain", "m.hfm", synthetic_files[0], "--out", "x"],
        ["slide", "m.hfm", "s.tif", "--out", "s"],
        ["reproduce", "three-channel", synthetic, "--table", "5", "--row", "APVEC", "--out", "r"],
        ["demo"],
    ]
    program = f"""
import os, sys
os.environ.pop("CI", None)  # some libraries are quiet when it is set
def stop(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("CONNECTION", event, arguments, flush=True)
        os._exit(9)
sys.addaudithook(stop)
from histofuse.cli.commands import app
for command in {[list(map(str, command)) for command in commands]!r}:
    assert not app(command, standalone_mode=False), command
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "openvino_telemetry" not in sys.modules
"""
    done = run_after(program, "recipes", cwd=tmp_path)
    assert (done.returncode, done.stdout.count("Wrote")) == (0, len(commands)), done.stdout + done.stderr
