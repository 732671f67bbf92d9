"""Every page in real Chromium: it loads offline, draws its pictures, and keeps users' text as text."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import histofuse
from histofuse.reports.slide_files import slide_page
from tests.running import rows_of, write_table
from tests.slide_files import write_slide

HOSTILE = "<img src=x onerror=alert(1)>$\\x$"


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking", "--disable-quic"]
        )


@pytest.fixture
def opened(browser):
    page, trouble = browser.new_page(viewport={"width": 1100, "height": 800}), []
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog), dialog.dismiss()))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on(
        "request",
        lambda request: request.is_navigation_request() or request.url.startswith("data:") or trouble.append(request),
    )

    def open_page(file, pictures):
        page.goto(file.as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= pictures
        assert min(widths) > 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield open_page
    assert not trouble


@pytest.fixture(scope="module")
def hostile(synthetic_files, tmp_path_factory):
    rows = [
        (file, HOSTILE if label == "benign" else label, HOSTILE + patient)
        for file, label, patient in rows_of(synthetic_files)
    ]
    return write_table(tmp_path_factory.mktemp("hostile") / "<b>t.csv", rows)


def test_the_report_of_evaluate(opened, hostile, tmp_path):
    metrics = histofuse.evaluate(
        hostile, "three-channel+learner.kind=ann+learner.epochs=4", out=tmp_path, stress=True
    ).metrics
    page = opened(tmp_path / "report.html", pictures=9)
    assert page.inner_text("#summary").startswith("On 16 patients that it had not seen")
    summary, baselines = (page.locator(name).bounding_box() for name in ("#summary", "#baselines"))
    assert baselines["x"] >= summary["x"] + summary["width"]
    assert f"{metrics['overall']['scores']['auc']['value']:.3f}" in page.inner_text("#baselines")
    assert [page.locator(f"#{name} tbody tr").count() for name in ("patients", "stress", "training")] == [16, 3, 5]
    assert HOSTILE in page.inner_text("#patients")
    assert page.locator("#mistakes img").count() > 0


def test_the_pages_of_compare_audit_and_reproduce(opened, hostile, tmp_path):
    histofuse.compare(hostile, ["three-channel", "colour-only"], out=tmp_path)
    assert opened(tmp_path / "report.html", pictures=10).locator("#ranking tbody tr").count() == 2
    histofuse.reproduce("three-channel", hostile, tables=["3"], rows=["GLCM1"], out=tmp_path)
    assert "As published" in opened(tmp_path / "report.html", pictures=5).inner_text("body")
    copy = shutil.copy(histofuse.features(hostile, "apvec").paths[0], tmp_path / "<i>copy.png")
    doubled = tmp_path / "doubled.csv"
    doubled.write_text(f"{hostile.read_text()}{copy},malignant,another\n")
    histofuse.audit(doubled, out=tmp_path)
    assert "<i>copy.png" in opened(tmp_path / "report.html", pictures=2).inner_text("body")


def test_the_pages_of_explain(opened, hostile, synthetic_files, tmp_path):
    image = shutil.copy(synthetic_files[0], tmp_path / "a 50% <b>&.png")
    histofuse.explain(histofuse.train(hostile, "three-channel"), image, reference=hostile, out=tmp_path)
    page = opened(tmp_path / "index.html", pictures=1)
    page.click("figure a")
    page.fill("#opacity", "0.2")
    assert page.evaluate("getComputedStyle(heat).opacity") == "0.2"
    assert (page.locator("#neighbours img").count(), page.locator("#likeness tr").count()) == (6, 6)


def test_the_slide_page_zooms_and_its_map_lies_on_the_tissue(opened, hostile, synthetic_files, tmp_path):
    patch = histofuse.read_image(synthetic_files[-1])
    write_slide(tmp_path / "s.tif", (3100, 2600), {(2944, 2432): patch}, mpp=0.5, offset=(512, 256))
    histofuse.slide(histofuse.train(hostile, "three-channel", mpp=0.5), tmp_path / "s.tif", out=tmp_path)
    page = opened(tmp_path / "s.html", pictures=3)
    width = page.locator("#stage").bounding_box()["width"]
    page.click("#closer")
    assert page.locator("#stage").bounding_box()["width"] == pytest.approx(2 * width, abs=1)
    page.click(".gallery [data-box]")
    page.evaluate("marker.style.outline = 'none'; outlines.style.display = 'none'")
    views = []
    for opacity in ("0", "1"):
        page.fill("#opacity", opacity)
        page.locator("#viewer").screenshot(path=tmp_path / "view.png")
        views.append(np.asarray(Image.open(tmp_path / "view.png").convert("RGB"), dtype=int))
    painted, stained = np.abs(views[0] - views[1]).sum(axis=2) > 0, np.ptp(views[0], axis=2) > 12
    assert (painted & stained).sum() > 0.8 * (painted | stained).sum()
    assert np.argwhere(painted).mean(axis=0) == pytest.approx(np.array(painted.shape) / 2, abs=3)


@pytest.mark.parametrize("overlap", [0, 0.6])
def test_the_map_and_its_outlines_reach_the_slides_edge(opened, overlap, synthetic, synthetic_files, tmp_path):
    tissue = np.tile(histofuse.read_image(synthetic_files[-1]), (4, 4, 1))[:222, :232]
    slide = write_slide(tmp_path / "s.tif", (616, 414), {(384, 192): tissue}, offset=(512, 256))
    (mapped,) = histofuse.slide(histofuse.train(synthetic, "colour-only", mpp=0.5), slide, overlap=overlap).maps
    mapped.answers.status[:], mapped.answers.predicted[:], mapped.answers.probabilities[:] = "ok", 1, (0, 1)
    (tmp_path / "s.html").write_text(slide_page(replace(mapped), []), encoding="utf-8")
    page = opened(tmp_path / "s.html", pictures=3)
    page.fill("#opacity", "1")
    stage, outline = page.locator("#stage").bounding_box(), page.locator("#outlines path").bounding_box()
    page.uncheck("#outlined")
    page.locator("#stage").screenshot(path=tmp_path / "view.png")
    red = np.argwhere(np.asarray(Image.open(tmp_path / "view.png").convert("RGB"))[..., 1] < 30)[:, ::-1]
    (region,), scale = replace(mapped).regions, stage["width"] / 616
    expected = (np.array(region.shape.bounds) - [512, 256] * 2) * scale
    assert expected / scale == pytest.approx([384, 192, 616, 414], abs=20)
    assert np.r_[red.min(axis=0), red.max(axis=0) + 1] == pytest.approx(expected, abs=3)
    assert (outline["x"] - stage["x"], outline["y"] - stage["y"]) == pytest.approx(expected[:2], abs=4)
    assert f"{region.area_mm2:.3g}" in page.locator("#regions").inner_text()
