import json

import pytest

from histofuse.cohort.groups import joined, shared_patients
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions
from histofuse.errors import DataError, OptionError
from tests.cohort.builders import column, written
from tests.cohort.test_slide_tiles import aperio, feature, layer, region, ring
from tests.slide_files import stained_patch, write_slide

TILES = DataOptions(mpp=0.5, tile=100)


@pytest.fixture
def folder(tmp_path):
    """Pyramids a and b, slides of one level c and d, and e without a scale. Each has two tiles of tissue."""
    for name, options in zip("abcde", [{}, {}, *[{"downsamples": (1,)}] * 2, {"mpp": None}], strict=True):
        write_slide(tmp_path / f"{name}.tif", (2100, 512), {(0, 0): stained_patch((100, 200), ord(name))}, **options)
    (tmp_path / "a.geojson").write_text(json.dumps([feature("1", [ring(0, 0, 100, 100)])]))
    return tmp_path


def test_a_table_of_slides_becomes_tiles(tmp_path, data):
    slide = data / "slides/CMU-1-Small-Region.svs"
    for name in ("a.svs", "b.svs"):
        (tmp_path / name).symlink_to(slide)
    table = written(tmp_path, "path,label,patient,mpp\na.svs,benign,1,\nb.svs,malignant,2,0.25\n")
    with pytest.raises(OptionError, match="--mpp"):
        load_cohort(table)
    cohort = load_cohort(table, DataOptions(mpp=0.5, tile=128))
    sides = {
        (row.patient, row.label, image.region.width)
        for row, image in zip(cohort.table.itertuples(), cohort.images, strict=True)
    }
    assert sides == {("1", "benign", 128), ("2", "malignant", 256)}
    first = cohort.images[0].region
    assert (column(cohort, "path")[0], first.shape) == (f"a.svs@{first.x},{first.y}", (128, 128))
    assert set(column(cohort, "mpp")) == {0.5}
    with pytest.raises(DataError, match=r"cannot be tiled\n  row 2"):
        load_cohort(written(tmp_path, "path,label\ngone.svs,1\n"), DataOptions(mpp=0.5))
    with pytest.raises(DataError, match="whole slides among ordinary images\n  row 2"):
        load_cohort(written(tmp_path, "path,label\na.svs,0\nb.png,1\n"))


def test_slides_of_one_level_are_tiled_when_a_tile_is_given(folder):
    table = written(folder, "path,label\nc.tif,0\nd.tif,1\n")
    assert (len(load_cohort(table, TILES)), len(load_cohort(table))) == (4, 2)


def test_xml_outlines_make_a_table_one_of_slides(folder):
    (folder / "c.xml").write_text(aperio(layer("1", region(ring(0, 0, 256, 256)))))
    write_slide(folder / "c.tif", (512, 256), {(0, 0): stained_patch((256, 512))}, downsamples=(1,))
    table = written(folder, "path,label,annotations\nc.tif,0,c.xml\n")
    assert column(load_cohort(table, DataOptions(mpp=0.5)), "label") == ["1", "0"]


def test_annotations_under_a_singular_heading(folder):
    assert column(load_cohort(written(folder, "path,label,annotation\na.tif,0,a.geojson\n"), TILES), "label") == [
        "1",
        "0",
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.tif,0,\ne.tif,1,", "row 3 .*mpp column"),
        ("a.tif,0,40\nb.tif,1,", "row 2  40 microns"),
    ],
)
def test_the_faulty_row_is_named(folder, rows, cause):
    with pytest.raises(DataError, match=cause):
        load_cohort(written(folder, f"path,label,mpp\n{rows}"), DataOptions(mpp=0.5))


def test_a_missing_slide_stands_as_one_tile(folder):
    cohort = load_cohort(written(folder, "path,label\ntypo.tif,0\na.tif,0\nb.tif,1"), DataOptions(mpp=0.5))
    assert (cohort.layout, column(cohort, "origin").count("row 2")) == ("slides", 1)


def test_a_slides_subtype_does_not_go_to_its_annotated_tiles(folder):
    table = written(folder, "path,label,annotations,subtype\na.tif,0,a.geojson,ductal\n")
    with pytest.raises(DataError, match="annotations and a subtype"):
        load_cohort(table, DataOptions("subtype", mpp=0.5, tile=100))


def test_one_slide_in_two_cohorts_is_one_patient_and_another_scale_is_noted(folder):
    first = load_cohort(written(folder, "path,label,patient\na.tif,0,x\nb.tif,1,y\n"), TILES)
    table = written(folder, "path,label,patient\nc.tif,0,v\nb.tif,1,w\n", "second.csv")
    both = joined(first, load_cohort(table, DataOptions(mpp=1.0, tile=50)))
    assert shared_patients(both, range(4), range(4, 8)) == ["y"]
    assert "at 1 microns a pixel" in both.notes[-1]


def test_folders_of_slides_are_pointed_to_a_table(folder):
    (folder / "sorted/benign").mkdir(parents=True)
    (folder / "a.tif").rename(folder / "sorted/benign/a.tif")
    with pytest.raises(DataError, match="List them in a table"):
        load_cohort(folder / "sorted")


@pytest.mark.parametrize(
    ("label", "drawn", "others", "expected"),
    [
        ("malignant", "malignant", ["benign"], ["malignant", "benign"]),
        ("Malignant", "Tumor", ["benign"], ["Malignant", "benign"]),
        ("IDC", "Tumor", ["normal"], ["IDC", "normal"]),
        ("malignant", "Invasive carcinoma", ["benign"], ["malignant", "benign"]),
        ("IDC", "Tumor", ["fibroadenoma"], ["IDC", "fibroadenoma"]),
        ("malignant", "Stroma", ["benign"], ["Stroma", "malignant"]),
        ("tumour", None, ["normal"], ["tumour", "normal"]),
        ("lobular", "lobular", ["fibroadenoma"], ["lobular", "fibroadenoma"]),
        ("tumour", "tumour", ["normal", "dcis"], ["tumour", "normal"]),
        ("tumour", "tumour", [], ["tumour", "not tumour"]),
        ("benign", "malignant", [], ["malignant", "benign"]),
        ("stroma", "Tumor", [], ["Tumor", "stroma"]),
        ("benign", "benign", ["malignant"], ["benign", "benign"]),
    ],
)
def test_the_tissue_outside_an_outlined_diagnosis_is_the_other_class(label, drawn, others, expected, folder):
    (folder / "a.geojson").write_text(json.dumps([feature(drawn, [ring(0, 0, 100, 100)])]))
    rows = [f"a.tif,{label},a.geojson", *(f"{name}.tif,{own}," for name, own in zip("bc", others, strict=False))]
    table = written(folder, "\n".join(["path,label,annotations", *rows]))
    options = DataOptions(mpp=0.5, tile=100, positive=label if label in ("IDC", "lobular") else None)
    assert column(load_cohort(table, options), "label")[:2] == expected


def test_the_rest_is_refused_only_where_it_could_be_of_several_classes(folder):
    (folder / "a.geojson").write_text(json.dumps([feature("tumour", [ring(0, 0, 100, 100)])]))
    heading = "path,label,annotations\na.tif,tumour,a.geojson\n"
    with pytest.raises(DataError, match=r"several classes\n  row 2  a\.tif  benign or normal"):
        load_cohort(written(folder, f"{heading}b.tif,benign,\nc.tif,normal,\n"), TILES)
    cohort = load_cohort(written(folder, f"{heading}b.tif,normal,\nc.tif,tumour,\n"), TILES)
    assert column(cohort, "label") == ["tumour", "normal", "normal", "normal"]
    assert "1 slide whose finding is not outlined, such as c.tif" in cohort.notes[0]


def test_outlines_of_which_several_could_be_the_diagnosis_are_refused(folder):
    drawn = [feature("DCIS", [ring(0, 0, 100, 100)]), feature("Invasive", [ring(100, 0, 200, 100)])]
    (folder / "a.geojson").write_text(json.dumps(drawn))
    with pytest.raises(DataError, match="its outlines are DCIS and Invasive"):
        load_cohort(written(folder, "path,label,annotations\na.tif,malignant,a.geojson\nb.tif,benign,\n"), TILES)


def test_tiled_scans_of_one_level_are_cut_when_a_scale_is_given(folder):
    cohort = load_cohort(written(folder, "path,label\nc.tif,0\nd.tif,1\n"), DataOptions(mpp=0.2))
    assert (cohort.layout, cohort.has_bags) == ("slides", True)
