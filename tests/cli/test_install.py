import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_installed_from_a_git_url_it_runs_outside_the_checkout(tmp_path):
    """pip builds the wheel. The dependencies come from this environment, and histofuse itself must not."""
    origin, site = tmp_path / "origin", tmp_path / "site"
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
    program = (
        f"import sys; sys.path.insert(0, {str(site)!r}); import histofuse; print(histofuse.__file__);"
        "histofuse.reproduce('three-channel', 'demo/synthetic', estimate=True, rows='APVEC') if histofuse.demo() else 0"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.startswith(str(site))) == (0, True), done.stderr
    assert "SYNTHETIC" in (tmp_path / "demo" / "report.html").read_text(encoding="utf-8")
    assert (site / "bin" / "histofuse").exists() or (site / "bin" / "histofuse.exe").exists()
