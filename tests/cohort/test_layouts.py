import os
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histofuse.cohort.layouts import breakhis, idc
from histofuse.cohort.loading import load_cohort, relabelled_like
from histofuse.cohort.options import DataOptions
from histofuse.errors import DataError, OptionError
from histofuse.images.synthetic import SYNTHETIC_MARKER
from tests.cohort.builders import cohort_of, column, touch, written

BENIGN, MALIGNANT = "SOB_B_A-14-22549AB-40-001.png", "SOB_M_DC-14-2523-400-010.png"


def test_the_breakhis_sample_has_its_published_counts(data):
    cohort = load_cohort(data / "breakhis")
    assert (cohort.layout, cohort.classes) == ("breakhis", ("benign", "malignant"))
    assert np.bincount(cohort.targets).tolist() == [100, 125]
    assert cohort.table["patient"].nunique() == 31
    assert cohort.table["magnification"].value_counts().to_dict() == {"40X": 40, "100X": 131, "200X": 24, "400X": 30}
    assert "no normal tissue" in cohort.meanings["benign"]


def test_breakhis_names_agree_with_the_authors_folders(data):
    cohort = load_cohort(data / "breakhis", DataOptions(target="subtype"))
    assert len(cohort.classes) == 8
    for row, image in zip(cohort.table.itertuples(), cohort.images, strict=True):
        assert row.path.split("/")[:5] == [row.diagnosis, "SOB", row.label, row.specimen, row.magnification]
        assert image.path == str(data / "breakhis" / row.path)


def test_all_of_breakhis_is_82_slides_of_70_cases(data):
    lines = (data / "breakhis-folds/dsfold1.txt").read_text().split()
    fields = [breakhis.parse_name(line.split("|")[0]) for line in lines]
    assert len(fields) == 7909
    assert (len({field.specimen for field in fields}), len({field.patient for field in fields})) == (82, 70)
    assert sum(field.diagnosis == "benign" for field in fields) == 2480


def test_one_magnification_is_kept_with_its_scale(data):
    cohort = load_cohort(data / "breakhis", DataOptions(magnification=100))
    assert (len(cohort), set(column(cohort, "mpp"))) == (131, {0.2})
    with pytest.raises(OptionError, match=r"no images at 20X. It has 40X, 100X, 200X, 400X"):
        load_cohort(data / "breakhis", DataOptions(magnification="x20"))


@pytest.mark.parametrize("folders", [("", ""), ("train/benign/", "test/malignant/"), ("x/y/z/", "x/")])
def test_breakhis_is_the_same_in_any_folders(tmp_path, folders):
    cohort = load_cohort(touch(tmp_path, folders[0] + BENIGN, folders[1] + MALIGNANT))
    facts = cohort.table[["label", "patient", "specimen", "mpp"]].sort_values("label").to_numpy().tolist()
    assert facts == [
        ["benign", "14-22549", "SOB_B_A_14-22549AB", 0.49],
        ["malignant", "14-2523", "SOB_M_DC_14-2523", 0.05],
    ]


def test_copies_and_strangers_in_breakhis_are_noted(tmp_path):
    cohort = load_cohort(touch(tmp_path, BENIGN, MALIGNANT, f"by_subtype/{BENIGN}", "logo.png"))
    assert column(cohort, "path") == [BENIGN, MALIGNANT]
    assert [note.split()[-1] for note in cohort.notes] == ["logo.png.", f"by_subtype/{BENIGN}."]


@given(st.text(), st.text("SOB_MDCA-0124idx5yclas.", max_size=12), st.integers(0, 30))
def test_name_parsers_answer_or_decline(noise, splice, at):
    for name in (noise, BENIGN[:at] + splice + BENIGN[at:], BENIGN[:at] + noise + BENIGN[at + 1 :]):
        field = breakhis.parse_name(name)
        assert field is None or (field.patient in name and field.magnification in breakhis.MPP)
    patch = "10253_idx5_x1_y1_class0.png"
    facts = idc.parse_name(name := patch[:at] + splice + patch[at:])
    assert facts is None or name.startswith(f"{facts[0]}_")


@pytest.mark.parametrize(("name", "counts", "patients"), [("pcam", [799, 390], 26), ("idc", [2468, 1075], 150)])
def test_the_patch_samples_have_their_published_counts(data, name, counts, patients):
    cohort = load_cohort(data / name)
    assert (cohort.layout, cohort.classes, cohort.notes) == (name, ("benign", "malignant"), ())
    assert (np.bincount(cohort.targets).tolist(), cohort.table["patient"].nunique()) == (counts, patients)


def test_the_second_copy_of_idc_is_counted_once(tmp_path):
    names = ["9/0/9_idx5_x1_y1_class0.png", "9/1/9_idx5_x51_y1_class1.png"]
    cohort = load_cohort(touch(tmp_path, *names, *(f"IDC_regular_ps50_idx5/{name}" for name in names)))
    assert column(cohort, "path") == names
    assert "2 images found a second time" in cohort.notes[0]


def test_kaggle_pcam_notes_what_has_no_label_or_no_image(tmp_path):
    touch(tmp_path, "train/a.tif", "train/b.tif", "train/c.tif", "test/d.tif")
    written(tmp_path, "id,label\nb,0\na,1\ne,1\n", "train_labels.csv")
    cohort = load_cohort(tmp_path)
    assert (column(cohort, "label"), cohort.has_patients) == (["malignant", "benign"], False)
    assert all(word in note for word, note in zip(["train/c.tif", "as e.", "test/"], cohort.notes, strict=True))
    written(tmp_path, "id,wsi\na,s1\n", "patch_id_wsi.csv")
    with pytest.raises(DataError, match="no slide for 1 of the patches, such as b"):
        load_cohort(tmp_path)


@pytest.fixture
def release(tmp_path):
    for part in ("train", "valid", "test"):
        stem = f"camelyonpatch_level_2_split_{part}"
        with h5py.File(tmp_path / f"{stem}_x.h5", "w") as pixels, h5py.File(tmp_path / f"{stem}_y.h5", "w") as labels:
            pixels.create_dataset("x", (2, 96, 96, 3), "u1")
            labels["y"] = np.array([1, 0], "u1").reshape(2, 1, 1, 1)
        written(tmp_path, f",coord_y,wsi\n0,5,{part}_a\n1,7,{part}_b\n", f"{stem}_meta.csv")
    return tmp_path


def test_pcam_as_hdf5_keeps_its_split_and_slides(release):
    cohort = load_cohort(release)
    assert column(cohort, "official") == ["train", "train", "valid", "valid", "test", "test"]
    assert cohort.targets.tolist() == [1, 0] * 3
    assert column(cohort, "patient")[3] == "valid_b"
    assert cohort.images[3][:2] == (str(release / "camelyonpatch_level_2_split_valid_x.h5"), 1)
    assert column(load_cohort(release / "camelyonpatch_level_2_split_test_x.h5"), "official") == ["test", "test"]
    (release / "camelyonpatch_level_2_split_test_meta.csv").unlink()
    assert not load_cohort(release).has_patients


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.rename(path.with_suffix(".h5.gz")), "still compressed.*gunzip"),
        (lambda path: path.unlink(), "valid_x.h5 is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "cannot be read as HDF5"),
    ],
)
def test_a_spoilt_hdf5_release_is_explained(release, spoil, cause):
    spoil(release / "camelyonpatch_level_2_split_valid_x.h5")
    with pytest.raises(DataError, match=cause):
        load_cohort(release)


def test_class_folders_load_without_patients_until_a_pattern_gives_them(tmp_path):
    touch(tmp_path, "Tumour/P1_a.png", "Tumour/p1_b.PNG", "without/P2_a.jpg", "without/._P2_a.jpg", "plot.png")
    cohort = load_cohort(tmp_path)
    assert (cohort.classes, cohort.has_patients, cohort.synthetic) == (("without", "Tumour"), False, False)
    assert cohort.notes == ("Passed over 1 image in no class folder, such as plot.png.",)
    assert column(load_cohort(tmp_path, DataOptions(patient_pattern="^([^_]+)_")), "patient") == ["p1", "p1", "P2"]
    with pytest.raises(DataError, match=r"no patient in 1 file name\n  p1_b.PNG"):
        load_cohort(tmp_path, DataOptions(patient_pattern=r"P\d"))


def test_patient_folders_under_a_split(tmp_path):
    touch(tmp_path, "Train/0/007/40X/a.png", "val/1/8/b.png", "test/1/100x/9/deep/c.png", SYNTHETIC_MARKER)
    cohort = load_cohort(tmp_path, DataOptions(mpp=0.5))
    assert cohort.table[["official", "label", "patient", "magnification", "mpp"]].to_numpy().tolist() == [
        ["train", "0", "007", "40X", 0.5],
        ["test", "1", "9", "100X", 0.5],
        ["valid", "1", "8", "", 0.5],
    ]
    assert cohort.synthetic


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf8_still_opens(tmp_path):
    cohort = load_cohort(touch(tmp_path, os.fsdecode(b"0/caf\xe9.png"), "1/b.png"))
    assert column(cohort, "path")[0] == r"0/caf\xe9.png"
    assert os.path.exists(cohort.images[0].path)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "holds no images"),
        (["0/a.svs", "1/b.ndpi"], "whole slides"),
        (["a.png", "b.png"], "in no class folder"),
        (["benign/p1/a.png", "Benign/p2/a.png"], "one class only"),
        (["benign/p1/a.png", "malignant/a.png"], "no patient folder for 1 image"),
        (["p1/benign/a.png", "p2/malignant/a.png"], "'p2/malignant' would be read as class/patient"),
        (["0/train/a.png", "1/test/a.png"], "would be read as class/patient"),
        ([f"p{number}/a.png" for number in range(101)], "101 classes"),
    ],
)
def test_folders_that_are_no_cohort_are_refused(tmp_path, names, cause):
    with pytest.raises(DataError, match=cause):
        load_cohort(touch(tmp_path, *names))


def test_a_missing_folder_and_an_archive_are_refused(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        load_cohort(tmp_path / "absent")
    with pytest.raises(DataError, match="Unpack it"):
        load_cohort(touch(tmp_path, "images.zip") / "images.zip")


@pytest.mark.parametrize("pair", [("1", "2"), ("grade low", "grade high"), ("cancer", "tumour")])
def test_a_positive_class_that_is_not_plain_is_asked_for(tmp_path, pair):
    touch(tmp_path, *(f"{label}/a.png" for label in pair))
    with pytest.raises(OptionError, match="--positive LABEL"):
        load_cohort(tmp_path)
    assert load_cohort(tmp_path, DataOptions(positive=pair[0].upper())).classes == pair[::-1]
    with pytest.raises(OptionError, match="not a class"):
        load_cohort(tmp_path, DataOptions(positive="other"))


def test_a_second_cohort_takes_the_classes_of_the_first(tmp_path):
    second = relabelled_like(cohort_of(["B", "a", "B"], ["1", "2", "3"]), ("c", "b", "A"))
    assert (second.classes, second.targets.tolist()) == (("c", "b", "A"), [1, 2, 1])
    with pytest.raises(DataError, match="lacks\n  A\n"):
        relabelled_like(second, ("b", "c"))
    assert load_cohort(touch(tmp_path, "HIGH/a.png"), classes=("low", "high")).targets.tolist() == [1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "subtypes"}, "Did you mean 'subtype'"),
        ({"columns": {"pateint": "Case"}}, "Did you mean 'patient'"),
        ({"patient_pattern": "("}, "not a regular expression"),
        ({"magnification": "high"}, "not a magnification"),
        ({"mpp": float("nan")}, "--mpp"),
        ({"tile": 0}, "--tile"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(OptionError, match=cause):
        DataOptions(**options)


def nested(folder, middle, inner):
    names = (f"{label}/{one}/{other}/a.png" for label in ("benign", "malignant") for one in middle for other in inner)
    return touch(folder, *names)


@pytest.mark.parametrize("lenses", [("40", "100"), ("x40", "x100"), ("40×", "100×")])
def test_a_level_of_magnifications_is_not_the_patient(tmp_path, lenses):
    cohort = load_cohort(nested(tmp_path, lenses, ["p1", "p2"]))
    assert (set(column(cohort, "patient")), set(column(cohort, "magnification"))) == ({"p1", "p2"}, {"40X", "100X"})


def test_slides_may_lie_inside_patients_but_not_patients_inside_batches(tmp_path):
    cohort = load_cohort(nested(tmp_path / "one", ["10", "11", "40"], ["slide1", "slide2"]))
    assert (set(column(cohort, "patient")), "not the 'slide1'" in cohort.notes[0]) == ({"10", "11", "40"}, True)
    with pytest.raises(DataError, match="which level is the patient"):
        load_cohort(nested(tmp_path / "other", ["batch1", "batch2"], ["p1", "p2", "p3"]))


def test_patients_above_classes_of_any_name_are_refused(tmp_path):
    with pytest.raises(DataError, match="would be read as class/patient"):
        load_cohort(touch(tmp_path, *(f"p{n}/{label}/a.png" for n in range(3) for label in ("normal", "invasive"))))


def test_images_labelled_by_name_keep_a_split_of_folders_and_other_folders_are_noted(tmp_path):
    assert column(load_cohort(touch(tmp_path / "a", f"test/{BENIGN}", f"train/{MALIGNANT}")), "official") == [
        "test",
        "train",
    ]
    assert (
        "not from folders such as 'high'"
        in load_cohort(touch(tmp_path / "b", f"high/{BENIGN}", f"high/{MALIGNANT}")).notes[0]
    )
