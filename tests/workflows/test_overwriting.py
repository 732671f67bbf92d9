"""A run replaces an earlier result as histofuse wrote it, and nothing else."""

import shutil
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import histofuse
from histofuse.errors import OutputError
from histofuse.reports.destinations import check_folder
from histofuse.reports.files import write_files
from tests.running import run, write_table
from tests.slide_files import write_slide

FROM_R = '"path","patient.id","label"\n"a.png","1","benign"\n'


def visible(folder):
    return {file.name: file.read_text(encoding="utf-8") for file in folder.glob("[!.]*")}


def write(folder, overwrite=False, **contents):
    write_files(check_folder(folder, contents, overwrite=overwrite), contents)


@pytest.mark.parametrize(
    "command",
    ["predict", "features csv", "features parquet", "evaluate", "compare", "audit", "slide", "reproduce", "demo"],
)
def test_each_output(command, tiny_model, synthetic, synthetic_files, tmp_path):
    out, image = tmp_path / "out", synthetic_files[0]
    slide = write_slide(tmp_path / "s.tif", (512, 512), {(0, 0): histofuse.read_image(image)})
    arguments, options = {
        "predict": ((tiny_model, image), {"patient_pattern": ".", "out": out / "p.csv"}),
        "features csv": ((image, "apvec"), {"out": out / "f.csv"}),
        "features parquet": ((image, "apvec"), {"out": out / "f.parquet"}),
        "evaluate": ((synthetic, "colour-only"), {"folds": 2}),
        "compare": ((synthetic, ["colour-only", "colour-only+learner.C=9"]), {"folds": 2}),
        "audit": ((synthetic,), {}),
        "slide": ((tiny_model, slide), {}),
        "reproduce": (("three-channel", synthetic), {"tables": "5", "rows": "APVEC", "folds": 2, "repeats": 1}),
        "demo": ((), {"recipe": "colour-only", "folds": 2}),
    }[command]

    def call(**more):
        getattr(histofuse, command.split()[0])(*arguments, **{"out": out} | options | more)

    call()
    results = [file for file in [*out.glob("[!.]*.*"), *out.glob("*/benign/*-01/1.png")] if file.name != "summary.csv"]
    assert results
    for file in results:
        file.write_bytes((ours := file.read_bytes()) + b" ")
        with pytest.raises(OutputError, match=f"{file.name} would be overwritten.*--overwrite"):
            call()
        assert file.read_bytes() == ours + b" "
        file.write_bytes(ours)
        file.chmod(0o600)
    results[0].write_text(FROM_R)
    call(overwrite=True)
    assert results[0].read_bytes() != FROM_R.encode()
    assert sys.platform == "win32" or {stat.S_IMODE(file.stat().st_mode) for file in results} == {0o600}
    assert not any(b"--overwrite" in file.read_bytes() for file in results)


def test_a_label_table_is_kept_until_the_command_line_gives_it_up(synthetic_files, tmp_path):
    (table := tmp_path / "labels.csv").write_text(FROM_R)
    command = "features", synthetic_files[0], "--feature", "apvec", "--out", table
    assert (run(*command).returncode, table.read_text()) == (2, FROM_R)
    assert (run(*command, "--overwrite").returncode, "apvec" in table.read_text()) == (0, True)


def test_an_input_is_never_replaced(tiny_model, synthetic, tmp_path):
    histofuse.predict(tiny_model, synthetic, patient_pattern=".", out=tmp_path / "p.csv")
    histofuse.evaluate(synthetic, "colour-only", folds=2, out=tmp_path)
    before = visible(tmp_path)
    with pytest.raises(OutputError, match="is an input"):
        histofuse.predict(tiny_model, tmp_path / "p.csv", out=tmp_path / "p.csv", overwrite=True)
    with pytest.raises(OutputError, match="is an input"):
        histofuse.evaluate(tmp_path / "predictions.csv", out=tmp_path, overwrite=True)
    assert visible(tmp_path) == before


def test_a_stale_patients_file_goes_only_if_it_is_ours(tiny_model, synthetic_files, tmp_path):
    out, patients = tmp_path / "p.csv", tmp_path / "p.patients.csv"
    histofuse.predict(tiny_model, synthetic_files[0], patient_pattern=".", out=out)
    assert patients.exists()
    histofuse.predict(tiny_model, synthetic_files[0], out=out)
    assert not patients.exists()
    before = write_table(patients, [(synthetic_files[0],)], ["path"]).read_bytes()
    for given in (synthetic_files[0], patients):
        histofuse.predict(tiny_model, given, out=out, overwrite=True)
        assert patients.read_bytes() == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_edited_or_made_during_the_run_is_kept_and_so_is_the_result(overwrite, tmp_path):
    write(tmp_path, a="old", b="old", **{"a.new": "an earlier result"})
    folder = check_folder(tmp_path, "abc", overwrite=overwrite)
    for name in "ac":
        (tmp_path / name).write_text("mine")
    with pytest.raises(OutputError, match=r"a.new-2"):
        write_files(folder, dict.fromkeys("abc", "new"))
    kept = {"a": "mine", "c": "mine", "a.new": "an earlier result"}
    assert visible(tmp_path) == kept | dict.fromkeys(["a.new-2", "b", "c.new"], "new")


def test_a_model_saved_during_training_is_kept(synthetic, tmp_path, monkeypatch):
    workflow = sys.modules[histofuse.train.__module__]
    fit = workflow.train_model
    monkeypatch.setattr(workflow, "train_model", lambda *given: (write(tmp_path, **{"m.hfm": "x"}), fit(*given))[1])
    with pytest.raises(OutputError, match=r"m.new.hfm"):
        histofuse.train(synthetic, "colour-only", out=tmp_path / "m.hfm")
    assert ((tmp_path / "m.hfm").read_text(), bool(histofuse.load_model(tmp_path / "m.new.hfm"))) == ("x", True)


@pytest.mark.parametrize("renames", range(4))
def test_a_run_that_dies_between_any_two_renames_can_be_repeated(renames, tmp_path, monkeypatch):
    write(tmp_path, a="first")
    left, replace = iter(range(renames)), Path.replace

    def dying(*paths):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path, a="second", b="second")
    write(tmp_path, a="third", b="third")
    assert visible(tmp_path) == {"a": "third", "b": "third"}


def test_parallel_runs_leave_the_files_of_one_and_their_hashes(tmp_path):
    together = threading.Barrier(6, timeout=60)

    def one_run(number):
        folder = check_folder(tmp_path, "abcd")
        together.wait()
        write_files(folder, dict.fromkeys("abcd", str(number)))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(one_run, range(6)))
    assert (sorted(visible(tmp_path)), len(set(visible(tmp_path).values()))) == (list("abcd"), 1)
    check_folder(tmp_path, "abcd")


def test_the_hashes_travel_with_the_folder_and_a_damaged_one_vouches_for_nothing(tmp_path):
    name = "é" * 127
    write(tmp_path / "first", **{name: "old"})
    write(copy := shutil.copytree(tmp_path / "first", tmp_path / "copy"), **{name: "new"})
    (record,) = copy.glob(".*.histofuse")
    for damage in (b"", b"\xff\0" * 99, record.read_bytes()[:20]):
        record.write_bytes(damage)
        with pytest.raises(OutputError, match="--overwrite"):
            write(copy, **{name: "newer"})
    write(copy, overwrite=True, **{name: "newer"})
    write(copy, **{name: "newest"})
    assert visible(copy) == {name: "newest"}


def test_the_demo_draws_over_no_real_image(tmp_path):
    (tmp_path / "synthetic" / "benign").mkdir(parents=True)
    with pytest.raises(OutputError, match="did not draw"):
        histofuse.demo(tmp_path, overwrite=True)
