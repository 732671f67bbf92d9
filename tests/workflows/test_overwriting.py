"""A run replaces an earlier result, and nothing else."""

import stat
import sys

import pytest

import histofuse
from histofuse.errors import OutputError
from tests.slide_files import write_slide

USERS_OWN = {
    ".csv": "path,label,patient\na.png,benign,1\n",
    ".geojson": '{"type":"FeatureCollection","features":[]}',
    ".html": "<title>Our cases</title>",
    ".json": "{}",
    ".parquet": "PAR1",
}


@pytest.mark.parametrize(
    "command",
    ["predict", "features csv", "features parquet", "evaluate", "compare", "audit", "explain", "slide", "reproduce"],
)
def test_each_output(command, tiny_model, synthetic, synthetic_files, tmp_path):
    out, image = tmp_path / "out", synthetic_files[0]
    slide = write_slide(tmp_path / "s.tif", (512, 512), {(0, 0): histofuse.read_image(image)})
    run = {
        "predict": lambda: histofuse.predict(tiny_model, image, patient_pattern=".", out=out / "p.csv"),
        "features csv": lambda: histofuse.features(image, "apvec", out=out / "f.csv"),
        "features parquet": lambda: histofuse.features(image, "apvec", out=out / "f.parquet"),
        "evaluate": lambda: histofuse.evaluate(synthetic, "colour-only", out=out),
        "compare": lambda: histofuse.compare(synthetic, ["colour-only", "colour-only+learner.C=9"], out=out),
        "audit": lambda: histofuse.audit(synthetic, out=out),
        "explain": lambda: histofuse.explain(tiny_model, image, out=out),
        "slide": lambda: histofuse.slide(tiny_model, slide, out=out),
        "reproduce": lambda: histofuse.reproduce("three-channel", synthetic, tables="5", rows="APVEC", out=out),
    }[command]
    run()
    files = {file: file.read_bytes() for file in out.glob("[!.]*")}
    assert files
    for file, ours in files.items():
        file.write_text(USERS_OWN[file.suffix])
        with pytest.raises(OutputError, match=f"{file.name} would be overwritten"):
            run()
        assert file.read_text() == USERS_OWN[file.suffix]
        file.write_bytes(ours)
        file.chmod(0o600)
    run()
    assert sys.platform == "win32" or {stat.S_IMODE(file.stat().st_mode) for file in out.glob("[!.]*")} == {0o600}


def test_the_demo_draws_over_no_real_image(tmp_path):
    (tmp_path / "synthetic" / "benign").mkdir(parents=True)
    with pytest.raises(OutputError, match="did not draw"):
        histofuse.demo(tmp_path)
