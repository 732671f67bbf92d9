"""The manual's examples run, and its tables name what the code has."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import histofuse
from histofuse.cli.commands import app
from histofuse.encoders.catalogue import ENCODERS
from histofuse.recipe import builtin_names, schema
from tests.running import rows_of, write_table
from tests.slide_files import write_slide

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["../README", "tutorial", "reference", "python", "recipes", "methods", "scale"])
def test_the_examples_run(page, synthetic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = sorted(shutil.copytree(synthetic, Path("scans")).rglob("*.png"))
    write_table(Path("cases.csv"), rows_of(files))
    shutil.copytree(files[0].parent, "new-images")
    shutil.copytree(synthetic, "BreaKHis_v1")
    write_slide(Path("case.tif"), (3072, 2560), {(64, 64): histofuse.read_image(files[0])})
    for patient in sorted(Path("scans").glob("*/*")) if page == "tutorial" else ():
        fields = enumerate(sorted(patient.glob("*.png")))
        write_slide(Path(f"{patient.name}.tif"), (2304, 256), {(64 * n, 0): histofuse.read_image(f) for n, f in fields})
    write_table(Path("slides.csv"), sorted({(f"{who}.tif", label, who) for _, label, who in rows_of(files)}))
    ran = 0
    for language, text in blocks(ROOT / "docs" / f"{page}.md"):
        if language == "toml":
            Path("mine.toml").write_text(text)
        elif language == "python" and page == "python":  # it has many, and a process takes seconds to start
            exec(text, {})
            ran += 1
        elif language == "python":
            Path("example.py").write_text(text, encoding="utf-8")
            done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            ran += 1
        for line in re.findall(r"^histofuse (.*)", text, re.MULTILINE):
            assert not app(shlex.split(line, comments=True), standalone_mode=False), line
            ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)(?!`)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_option_recipe_encoder_and_setting_is_documented():
    reference, recipes = (
        (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") for name in ("reference", "recipes")
    )
    commands = get_command(app).commands
    options = {
        flag for command in commands.values() for own in command.params for flag in own.opts if flag.startswith("--")
    }
    assert [name for name in [*commands, *options] if name not in reference] == []
    kinds = [
        schema.Recipe,
        schema.DescriptorBlock,
        schema.EncoderBlock,
        schema.PixelBlock,
        schema.Svm,
        schema.Ann,
        schema.Cnn,
    ]
    names = [*builtin_names(), *ENCODERS, *(name for kind in kinds for name in kind.model_fields)]
    assert [name for name in names if f"`{name}`" not in recipes] == []
