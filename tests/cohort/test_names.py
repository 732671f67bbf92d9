"""The names under which outputs, exports and spreadsheets know images, patients and splits."""

import json
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest

from histofuse.cohort.bags import load_bags
from histofuse.cohort.inputs import load_inputs
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.names import tile_name
from histofuse.cohort.official import official_splits
from histofuse.cohort.options import DataOptions
from histofuse.errors import DataError, OptionError, SplitError
from histofuse.images.ref import ImageRef
from histofuse.images.slide import open_slide
from histofuse.images.tiling import tissue_tiles
from histofuse.reports.files import write_files
from tests.cohort.builders import column, touch, written
from tests.slide_files import write_slide

NONE = DataOptions()


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_results(folder, **columns):
    folder.mkdir(exist_ok=True)
    write_files(folder, {"t.csv": {name: np.array(values, dtype=object) for name, values in columns.items()}})
    return folder / "t.csv"


@pytest.mark.parametrize("mpp", [0.5, 0.73, 1.01])
def test_a_tile_is_read_back_as_it_was_cut(tmp_path, mpp):
    tissue = np.random.default_rng(0).integers((120, 40, 120), (220, 120, 200), (512, 900, 3)).astype(np.uint8)
    slide = write_slide(tmp_path / "s.tif", (2304, 512), {(0, 0): tissue})
    regions = tissue_tiles(open_slide(slide), (50, 50), mpp).regions
    tiles, names = [ImageRef(str(slide), region=own) for own in regions], [tile_name("s.tif", own) for own in regions]
    card, options = SimpleNamespace(image_shape=(50, 50), mpp=[mpp]), DataOptions(mpp=mpp, tile=50)
    assert len(tiles) > 20
    assert load_inputs(names, NONE, card)[:2] == load_inputs(names, options)[:2] == (tiles, names)
    labels = np.arange(len(tiles)) % 2
    assert set(load_cohort(write_results(tmp_path / "run", path=names, label=labels), options).images) == set(tiles)
    boxes = dict(zip(("x", "y", "width", "height"), np.array([own[:4] for own in regions]).T, strict=True))
    table = write_results(tmp_path / "maps", path=["s.tif"] * len(tiles), **boxes)
    assert load_inputs(table, NONE, card)[:2] == load_inputs(table, DataOptions(mpp=mpp))[:2] == (tiles, names)
    (bag,) = load_bags(table, NONE, "", card)
    assert (bag.name, bag.tiles.images) == ("s.tif", tiles)
    with pytest.raises(OptionError, match="unknown size"):
        load_inputs(names)


def test_patches_that_say_where_they_were_cut_are_read_whole(tmp_path):
    table = written(touch(tmp_path, "a.png", "b.png"), "path,x,y,width,height\na.png,0,0,9,9\nb.png,9,0,9,9\n")
    assert [image.region for image in load_inputs(table).images] == [None, None]


def test_rows_and_guarded_names_are_read_back_and_a_real_file_wins(tmp_path):
    touch(tmp_path, "=a.png", "-x.h5", "x.h5", "x.h5#1", "'+b.png", "+b.png", "s.tif", "s.tif@1,2")
    names = ["=a.png", "-x.h5#12", "x.h5#1", "'+b.png", "s.tif@1,2"]
    wanted = [ImageRef(str(tmp_path / name)) for name in names]
    wanted[1] = ImageRef(str(tmp_path / "-x.h5"), 12)
    table = write_results(tmp_path / "run", path=names, label=list("+-+-+"), patient=["@1"] * 5)
    assert load_inputs(table).images == load_inputs(list(pd.read_csv(table)["path"])).images == wanted
    cohort = load_cohort(table, DataOptions(positive="+"))
    assert (set(cohort.images), cohort.classes, column(cohort, "patient")[0]) == (set(wanted), ("-", "+"), "@1")


def test_results_find_the_folder_that_was_evaluated(tmp_path):
    cohort = load_cohort(touch(tmp_path / "data", "benign/a.png", "malignant/b.png"))
    table = write_results(tmp_path / "run", path=column(cohort, "path"))
    (tmp_path / "run/metrics.json").write_text(json.dumps({"data": {"folders": cohort.folders}}))
    assert load_inputs(table).images == cohort.images


def test_rows_of_feature_files_bring_their_features(tmp_path):
    with h5py.File("s.h5", "w") as file:
        file["features"] = values = np.arange(6.0).reshape(3, 2)
    cohort = load_cohort(written(tmp_path, "path,label\ns.h5#2,0\ns.h5#0,1\n"))
    assert (cohort.features.tolist(), cohort.has_pixels) == (values[[0, 2]].tolist(), False)
    with pytest.raises(DataError, match="rows #0 to #2"):
        load_cohort(written(tmp_path, "path,label\ns.h5#3,0\ns.h5#0,1\n"))
    assert load_bags(["s.h5#0", "s.h5#1", "s.h5#2"], NONE)[0][::2] == load_bags("s.h5", NONE)[0][::2]
    with pytest.raises(DataError, match="answered whole"):
        load_bags("s.h5#1", NONE)


def test_a_slide_id_finds_its_one_file(tmp_path):
    files = {
        "s1": "s1.svs",
        "S2": "scans/s2.ome.tif",
        "TCGA-A2-A0CM-01Z-00-DX1": "gdc/7/TCGA-A2-A0CM-01Z-00-DX1.AC4901DE-4B6D-4185-BB9F-156033839828.svs",
        "s3": "s3.mrxs",
        "s4.2": "s4.2.h5",
    }
    touch(tmp_path, *files.values(), "s1.geojson", "s10.svs", "masks/s1.png", "s3/Data0000.dat", "s5.svs", "s5.ndpi")
    images = load_inputs(pd.DataFrame({"path": [*files, "s4"]})).images
    assert [image.path for image in images] == [str(tmp_path / file) for file in (*files.values(), "s4")]
    with pytest.raises(DataError, match=r"several files\n  row 2  s5  s5.ndpi, s5.svs"):
        load_inputs(written(tmp_path, "path\ns5\n"))


@pytest.mark.parametrize(
    ("name", "patient"),
    [
        ("SOB_B_A-14-22549AB-100-00{}_png.rf.0a5d.jpg", "14-22549"),
        ("10253_idx5_x5{}_y101_class0_png.rf.0a5d.jpg", "10253"),
        ("TCGA-A2-A0CM-01Z-00-DX1_{} - Copy.png", "TCGA-A2-A0CM"),
        ("patient_004_node_{}.png", "patient_004"),
    ],
)
def test_a_public_name_gives_its_patient_unless_a_column_does(name, patient):
    frame = pd.DataFrame({"path": [name.format(1), name.format(2)], "label": [0, 1]})
    assert column(load_cohort(frame), "patient") == [patient] * 2
    assert column(load_cohort(frame.assign(patient=["a", "b"])), "patient") == ["a", "b"]
    assert not load_cohort(frame.assign(path=[name.format(1), "other.png"])).has_patients


def test_a_barcode_outranks_the_folder_that_it_lies_in(tmp_path):
    touch(tmp_path, "benign/one/TCGA-A2-A0CM_1.png", "malignant/two/TCGA-A2-A0CM_2.png")
    assert column(load_cohort(tmp_path), "patient") == ["TCGA-A2-A0CM"] * 2


def test_roboflow_gives_labels_and_a_split(tmp_path):
    touch(tmp_path, "train/a.jpg", "train/b.jpg", "train/c.jpg", "test/a.jpg")
    headings = "filename, Unlabeled, benign, malignant\n"
    written(tmp_path, headings + "a.jpg, 0, 1, 0\nb.jpg, 0, 0, 1\nc.jpg, 1, 0, 0\n", "train/_classes.csv")
    written(tmp_path, headings + "a.jpg, 0, 0, 1\nz.jpg, 0, 0, 1\n", "test/_classes.csv")
    cohort = load_cohort(tmp_path)
    assert cohort.table[["path", "label", "official"]].to_numpy().tolist() == [
        ["test/a.jpg", "malignant", "test"],
        ["train/a.jpg", "benign", "train"],
        ["train/b.jpg", "malignant", "train"],
    ]
    assert [note.split()[-1] for note in cohort.notes] == ["train/c.jpg.", "z.jpg."]
    written(tmp_path, headings + "a.jpg, 0, 1, 1\n", "test/_classes.csv")
    with pytest.raises(DataError, match="more than one class\n  row 2"):
        load_cohort(tmp_path)


def test_a_split_file_takes_the_runs_headings_and_may_hold_several_folds(tmp_path):
    touch(tmp_path, "data/deep/benign/1.png", "data/deep/malignant/1.png")
    options = DataOptions(columns={"path": "filename", "split": "grp"})
    rows = "10,train,deep/benign/1.png\n10,test,deep/malignant/1.png\n"
    rows += "2,test,deep/benign/1.png\n2,train,deep/malignant/1.png\n"
    folds = written(tmp_path, "fold,grp,filename\n" + rows, "Folds.csv")
    for data in ("data/deep", written(tmp_path, "path,label\ndata/deep/benign/1.png,0\ndata/deep/malignant/1.png,1\n")):
        assert np.array(official_splits(load_cohort(data, options), [folds])).tolist() == [[[1], [0]], [[0], [1]]]
    with pytest.raises(SplitError, match="leaves out 2 images"):
        official_splits(load_cohort("data/deep", options), [written(tmp_path, "path,split\n1.png,test\n")])


def test_a_slip_in_a_heading_reads_no_other_column(tmp_path):
    table, options = written(tmp_path, "path,label\na.png,0\nb.png,1\n"), DataOptions(columns={"label": "grade"})
    with pytest.raises(DataError, match="Correct --column label=grade"):
        load_cohort(table, options)
    assert column(load_cohort(table, options, classes=("0", "1")), "label") == ["0", "1"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "cp1251"])
def test_excels_text_is_read_and_its_encoding_named(tmp_path, encoding):
    words = "протоковая карцинома" if encoding == "cp1251" else "lésion de 4 µm"
    text = "path\tlabel\r\n" + "".join(f"{row}.png\t{words if row % 2 else 'benign'}\r\n" for row in range(20))
    cohort = load_cohort(written(tmp_path, text.encode(encoding)), DataOptions(positive=words))
    assert cohort.classes == ("benign", words)
    assert text.encode(encoding).decode(cohort.notes[0].split()[-1].rstrip(".")) == text


def test_a_name_like_an_escape_is_read_as_pandas_wrote_it(tmp_path):
    names = ["1_x1001_y5.png", "t_x0064_y0000.png", "plain.png"]
    pd.DataFrame({"path": names}).to_excel("t.xlsx", index=False)
    assert load_inputs("t.xlsx").names == names == list(pd.read_excel("t.xlsx")["path"])


def test_bags_to_answer_are_read_like_any_table(tmp_path):
    table = written(tmp_path, "Path;Case;mpp\na.png;1.0;\nb.png;1;\na.png;1;\nc.svs;2;0,25 µm\n")
    images, slide = load_bags(table, NONE, "case")
    assert (images.name, images.tiles.names, slide.name, slide.mpp) == ("1", ["a.png", "b.png"], "c.svs", 0.25)
    for paths, options, cause in [
        (table, NONE, "lists ordinary images"),
        ([table, "c.svs"], NONE, "only input"),
        ("c.svs", DataOptions(bag="case"), "no table"),
        (table, DataOptions(bag="none"), "Leave --bag none out"),
    ]:
        with pytest.raises(OptionError, match=cause):
            load_bags(paths, options)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,250", "500"], [1250, 500]),
        (["1.250", "1.000.000"], [1250, 1e6]),
        (["1\u202f250,5", "1,250.5"], [1250.5, 1250.5]),
        (["1.250", "0.625"], [1.25, 0.625]),
        (["1,25", "2"], [1.25, 2]),
    ],
)
def test_places_are_read_however_thousands_are_marked(tmp_path, cells, numbers):
    table = written(tmp_path, "path;label;x;y\na.png;0;{};0\nb.png;1;{};1\n".format(*cells))
    assert column(load_cohort(table), "x") == numbers
