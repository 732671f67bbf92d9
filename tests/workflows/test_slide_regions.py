"""Areas and diameters against shapes of known size, with and without overlap."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

import histofuse
from histofuse.errors import DataError
from histofuse.slidemap.outlines import connected_outlines
from tests.running import write_table
from tests.slide_files import write_slide

COLOURS = {"benign": (225, 150, 200), "malignant": (120, 60, 160), "stroma": (200, 70, 110)}


def tissue(name, shape, seed=0):
    noise = np.random.default_rng(seed).integers(-25, 25, (*shape, 3))
    return (noise + COLOURS[name]).astype(np.uint8)


def trained(folder, images):
    rows = []
    for number, (name, image) in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.png")
        rows.append((f"{number}.png", name, number % 20))
    return histofuse.train(write_table(folder / "cases.csv", rows), "colour-only", mpp=2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Calls a tile by the colour of most of it. Every mixture is familiar."""
    chance, images = np.random.default_rng(0), []
    for seed in range(400):
        cover = np.clip(chance.uniform(-0.3, 1.3), 0, 1)
        ramp = np.tensordot(chance.normal(size=2), np.indices((32, 32)), 1)
        inside = ramp.ravel().argsort().argsort().reshape(32, 32, 1) < cover * 1024
        image = np.where(inside, tissue("malignant", (32, 32), seed), tissue("benign", (32, 32), seed))
        images.append((("benign", "malignant")[int(cover > 0.5)], image))
    return trained(tmp_path_factory.mktemp("mixtures"), images)


def section(path, tumour, **options):
    image = np.where(tumour[..., None], tissue("malignant", tumour.shape), tissue("benign", tumour.shape))
    return write_slide(path, tumour.shape[::-1], {(0, 0): image}, mpp=2, downsamples=(1, 4), **options)


def test_cells_join_at_corners_and_keep_their_holes():
    marked = np.zeros((6, 8), bool)
    marked[:3, :3], marked[1, 1], marked[3, 3], marked[5, 5:] = True, False, True, True
    edges = np.r_[np.arange(8) * 100, 730], np.arange(7) * 100
    ring, bar = connected_outlines("tumour", marked, edges, mpp=10)
    assert ring[2:] == pytest.approx((9, 4 * 2**0.5, 9))
    assert bar[2:] == pytest.approx((2.3, np.hypot(2.3, 1), 3))
    assert ring.shape.is_valid
    assert not ring.shape.contains(shapely.Point(150, 150))


@pytest.mark.parametrize(("overlap", "error_mm"), [(0, 0.064), (0.5, 0.032)])
def test_a_disc_and_a_bar_are_measured(model, overlap, error_mm, tmp_path):
    rows, columns = np.indices((500, 620))
    disc, bar = np.hypot(rows - 210, columns - 200) < 150, (columns >= 512) & (rows >= 96)
    slide = section(tmp_path / "s.tif", disc | bar, offset=(300, 200))
    histofuse.slide(model, slide, overlap=overlap, out=tmp_path)
    regions, summary = pd.read_csv(tmp_path / "s.regions.csv"), pd.read_csv(tmp_path / "summary.csv").iloc[0]
    np.testing.assert_allclose(regions["area_mm2"], [np.pi * 0.3**2, 0.216 * 0.808], rtol=0.1)
    np.testing.assert_allclose(regions["diameter_mm"], [0.6, np.hypot(0.216, 0.808)], atol=2**0.5 * error_mm)
    assert (regions["x"][1] + regions["width"][1], regions["y"][1] + regions["height"][1]) == (920, 700)
    largest = summary[["regions_malignant", "largest_area_mm2_malignant", "largest_diameter_mm_malignant"]]
    assert largest.tolist() == [2, regions["area_mm2"][0], regions["diameter_mm"][0]]
    assert summary["called_malignant"] * 1.24 == pytest.approx(regions["area_mm2"].sum())  # the section is 1.24 mm²

    polygons = json.loads((tmp_path / "s.regions.geojson").read_text())["features"]
    shapes = [shapely.geometry.shape(polygon["geometry"]) for polygon in polygons]
    assert shapes[0].centroid.coords[0] == pytest.approx((200, 210), abs=8)
    for polygon, shape, region in zip(polygons, shapes, regions.itertuples(), strict=True):
        assert polygon["properties"]["classification"]["name"] == "malignant"
        sizes = {"area_mm2": shape.area * 0.002**2, "diameter_mm": region.diameter_mm}
        assert polygon["properties"]["measurements"] == pytest.approx(sizes)
    tiles = [
        shapely.geometry.shape(own["geometry"]) for own in json.loads((tmp_path / "s.geojson").read_text())["features"]
    ]
    assert shapely.area(tiles).sum() == shapely.union_all(tiles).area == 500 * 620


def test_a_focus_in_the_last_strip_is_found_and_counts_once(model, tmp_path):
    tumour = np.zeros((128, 152), bool)
    tumour[32:96, 128:] = True
    (mapped,) = histofuse.slide(model, section(tmp_path / "s.tif", tumour)).maps
    assert [region.shape.bounds for region in mapped.regions] == [(128, 32, 152, 96)]
    assert mapped.summary()["called_malignant"] == pytest.approx(tumour.mean())
    assert "1 region called malignant: 0.00614 mm², 0.137 mm across." in mapped.sentence()


def test_with_no_positive_class_each_class_has_regions(tmp_path):
    names = {"fat": "benign", "muscle": "malignant", "stroma": "stroma"}
    images = [(name, tissue(colour, (32, 32), seed)) for name, colour in names.items() for seed in range(60)]
    bands = {(64 * n, 0): tissue(colour, (64, 64), 99) for n, colour in enumerate([*names.values(), "benign"])}
    slide = write_slide(tmp_path / "s.tif", (512, 256), bands, mpp=2)
    summary = histofuse.slide(trained(tmp_path, images), slide).maps[0].summary()
    assert [summary[f"regions_{name}"] for name in names] == [2, 1, 1]


def test_a_patients_slides_are_pooled_by_area(model, tmp_path):
    for name, shape, tumour in (("P1_a", (64, 64), True), ("P1_b", (64, 200), False), ("P2_a", (64, 64), False)):
        section(tmp_path / f"{name}.tif", np.full(shape, tumour))
    (tmp_path / "P3_a.svs").write_text("cut short")
    mapped = histofuse.slide(model, tmp_path, patient_pattern="^(P.)_", skip_unreadable=True, out=tmp_path / "maps")
    patients, slides = (pd.read_csv(tmp_path / "maps" / f"{name}.csv") for name in ("patients", "summary"))
    pd.testing.assert_frame_equal(patients, mapped.patient_table, check_dtype=False)
    assert patients[["patient", "slides", "slides_used"]].to_numpy().tolist() == [
        ["P1", 2, 2],
        ["P2", 1, 1],
        ["P3", 1, 0],
    ]
    np.testing.assert_allclose(patients["called_malignant"], [64 / 264, 0, np.nan])
    assert patients["tissue_mm2"][0] == pytest.approx(slides["tissue_mm2"][:2].sum())
    tiles = pd.read_csv(tmp_path / "maps" / "P1_b.tiles.csv").query("status != 'unfamiliar'")
    assert slides["peak_malignant"][1] == pytest.approx(tiles["p_malignant"].nlargest(3).mean())
    assert patients["peak_malignant"][0] == slides["peak_malignant"][0] > 0.5


def test_a_table_gives_each_scan_its_own_scale(model, tmp_path):
    Image.fromarray(tissue("malignant", (64, 2112))).save(tmp_path / "plain.png")
    section(tmp_path / "stated.tif", np.ones((64, 64), bool))
    table = pd.DataFrame({"path": [tmp_path / "plain.png", tmp_path / "stated.tif"], "mpp": [1, None]})
    assert [own.mpp for own in histofuse.slide(model, table).maps] == [1, 2]
    with pytest.raises(DataError, match="listed earlier"):
        histofuse.slide(model, pd.concat([table, table]).assign(patient=list("abcd")))
