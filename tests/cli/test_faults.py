"""Kills, full disks and shared caches."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from histofuse import features, read_image
from histofuse.images.synthetic import write_synthetic_cohort
from tests.running import COMMAND, run, run_after
from tests.slide_files import write_slide

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

SLOW_ENOUGH = "three-channel+features.more.descriptor=gabor+features.more.pca=8"


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_synthetic_cohort(
        tmp_path_factory.mktemp("faults") / "cohort", patients=10, images=24, size=160, seed=3
    )


def started(*arguments):
    def hear_ctrl_c():  # a background shell passes on that it is ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=hear_ctrl_c,
    )


def features_in(cache):
    address = f"file:{cache}/features/features.sqlite?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        return database.execute("SELECT count(*) FROM features").fetchone()[0]
    return 0


def wait_for_first_features(cache, process):
    while process.poll() is None and not features_in(cache):
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("command", "out", "result"),
    [
        ("evaluate {cohort} --recipe {recipe}", "", "predictions.csv"),
        ("train {cohort} --recipe {recipe} --overwrite", "m.hfm", "m.hfm"),
        ("slide {model} {slide}", "", "s.tiles.csv"),
        ("predict {model} {cohort}", "p.csv", "p.csv"),
        ("features {cohort} --feature gabor", "f.parquet", "f.parquet"),
        ("compare {cohort} --recipe {recipe} --recipe colour-only", "", "predictions.csv"),
        ("audit {cohort}", "", "audit.json"),
        ("reproduce three-channel {cohort} --table 5 --row GLCM1", "", "tables.csv"),
    ],
)
def test_killed_at_random_moments_it_ends_with_the_same_result(
    command, out, result, cohort, tiny_model, tmp_path, empty_cache
):
    patches = {
        (160 * (n % 16), 160 * (n // 16)): read_image(file) for n, file in enumerate(sorted(cohort.rglob("*.png")))
    }
    given = {
        "cohort": cohort,
        "recipe": SLOW_ENOUGH,
        "model": tiny_model,
        "slide": write_slide(tmp_path / "s.tif", (3072, 2560), patches),
    }
    command = [*(word.format(**given) for word in command.split()), "--out"]
    began = time.monotonic()
    assert run(*command, tmp_path / "whole" / out, env={"HISTOFUSE_CACHE": tmp_path / "other"}).returncode == 0
    later = random.Random(result).uniform(0.3, 0.8) * (time.monotonic() - began)
    expected, killed, finished = (tmp_path / "whole" / result).read_bytes(), tmp_path / "killed" / result, 1
    for seconds in (0, later):
        process = started(*command, killed.parent / out)
        wait_for_first_features(empty_cache, process)
        time.sleep(seconds)
        process.kill()
        process.communicate()
        assert not killed.exists() or killed.read_bytes() == expected
        assert finished <= (finished := features_in(empty_cache))
    assert run(*command, killed.parent / out).returncode == 0
    assert killed.read_bytes() == expected


def test_the_drafts_of_killed_runs_are_removed_and_those_of_live_ones_are_not(synthetic_files, tmp_path):
    for name, age in ((".histofuse-killed.partial", 7200), (".histofuse-live.partial", 5), ("mine.partial", 7200)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    features(synthetic_files[0], "apvec", out=tmp_path / "f.csv")
    assert sorted({*os.listdir(tmp_path)} - {".histofuse.lock"}) == [
        ".f.csv.histofuse",
        ".histofuse-live.partial",
        "f.csv",
        "mine.partial",
    ]


def test_ctrl_c_ends_cleanly(cohort, tmp_path, empty_cache):
    process = started("evaluate", cohort, "--recipe", SLOW_ENOUGH, "--out", tmp_path / "out")
    wait_for_first_features(empty_cache, process)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors, (tmp_path / "out").exists()) == (130, False, False)


def test_two_runs_share_a_cache(cohort, tmp_path, empty_cache):
    runs = [started("features", cohort, "--feature", "gabor", "--out", tmp_path / f"{n}.csv") for n in range(2)]
    assert [(process.communicate()[1], process.returncode) for process in runs] == [("", 0)] * 2
    assert (tmp_path / "0.csv").read_bytes() == (tmp_path / "1.csv").read_bytes()


@pytest.mark.parametrize(
    ("command", "out"),
    [
        (["evaluate", "--recipe", "three-channel"], ""),
        (["train", "--recipe", "three-channel"], "m.hfm"),
        (["features", "--feature", "glcm4"], "f.parquet"),
    ],
)
def test_a_full_disk_leaves_the_earlier_output_and_nothing_else(command, out, cohort, tmp_path, empty_cache):
    (folder := tmp_path / "out").mkdir()
    (folder / "metrics.json").write_text(earlier := '{"histofuse": "0"}')
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))"
    done = run_after(full, *command, cohort, "--overwrite", "--out", folder / out)
    assert (done.returncode, "cannot write" in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"metrics.json": earlier}


def test_a_home_folder_that_cannot_be_written(tiny_model, tiny_recipe, synthetic, tmp_path):
    (home := tmp_path / "home").write_text("a file, so that not even root can write under it")
    env = {"HOME": home, "XDG_CACHE_HOME": home / "cache", "HISTOFUSE_CACHE": ""}
    done = run("predict", tiny_model, synthetic, "--out", tmp_path / "p.csv", env=env)
    assert (done.returncode, "HISTOFUSE_CACHE" in done.stderr) == (0, True), done.stderr
    recipe = f"{tiny_recipe}+learner.kind=ann+learner.epochs=2"
    done = run("evaluate", synthetic, "--recipe", recipe, "--precision", "fast", "--out", tmp_path / "e", env=env)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
