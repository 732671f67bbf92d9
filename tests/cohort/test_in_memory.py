"""DataFrames for tables, matrices for features and arrays for images."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse import csr_array

from histofuse.cohort.bags import load_bags
from histofuse.cohort.groups import joined
from histofuse.cohort.inputs import as_inputs, load_inputs, load_labels
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions
from histofuse.errors import DataError, OptionError
from histofuse.images.reading import read_image
from tests.cohort.builders import column, touch

PIXELS = np.random.default_rng(0).integers(256, size=(3, 20, 24, 3), dtype=np.uint8)
MATRIX = np.arange(8.0).reshape(4, 2)


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path, "a.png", "b.png", "c.png", "d.png"))
    columns = {"Path": list(map(Path, ["d.png", "b.png", "c.png", "a.png"])), "label": [1, 0, 1, 0]}
    columns |= {"patient": [7.0, 7.0, 8.0, 9.0], "magnification": [40, 100, 40, 40], "mpp": [0.1, np.nan, 0.5, 0.5]}
    return pd.DataFrame(columns, index=[9, 3, 3, 1])


@pytest.mark.parametrize(
    "changed",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"label": "category", "mpp": "float32", "patient": "Int64"}),
        lambda frame: frame.astype({"Path": str}).convert_dtypes(),
        lambda frame: frame.set_index(["Path", "patient"]),
        lambda frame: frame.reset_index(drop=True).reindex([2, 7, 0, 1, 3]),
    ],
)
def test_a_dataframe_is_the_table_saved_from_it(frame, changed):
    frame = changed(frame)
    before = frame.copy()
    frame.to_csv("saved.csv", index=any(frame.index.names))
    given, saved = load_cohort(frame), load_cohort("saved.csv")
    pd.testing.assert_frame_equal(given.table.drop(columns="origin"), saved.table.drop(columns="origin"))
    assert (given.images, given.classes) == (saved.images, saved.classes)
    assert load_inputs(frame)[:3] == load_inputs("saved.csv")[:3]
    assert load_labels(frame, DataOptions(), ["label"]) == load_labels("saved.csv", DataOptions(), ["label"])
    pd.testing.assert_frame_equal(frame, before)


def test_a_fault_in_a_dataframe_is_named_by_position(frame):
    with pytest.raises(DataError, match=r"the DataFrame has 1 row with no label\n  row 2  c.png"):
        load_cohort(frame.assign(label=[1, 0, None, 0]))
    with pytest.raises(DataError, match="no column 'path'"):
        load_cohort(frame.drop(columns="Path"))
    with pytest.raises(DataError, match="no rows"):
        load_cohort(frame[:0])


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, csr_array])
def test_features_follow_their_rows(frame, form):
    rows = [0, 1, 0, 2, 3]
    cohort = load_cohort(frame.iloc[rows], DataOptions(magnification=40), features=form(MATRIX[rows]))
    assert column(cohort, "path") == ["a.png", "c.png", "d.png"]
    assert (cohort.features.tolist(), cohort.has_pixels) == (MATRIX[[3, 2, 0]].tolist(), True)


@pytest.mark.parametrize("path", ["gone{}.png", "C:\\scans\\{}.png", "{}.pt", "case {}", "{}.svs", "{}.tif@0,0", None])
def test_features_need_no_pixels(frame, path):
    touch(Path(), *(f"{row}.{suffix}" for row in range(4) for suffix in ("pt", "svs")))
    frame = frame.assign(Path=[path.format(row) for row in range(4)]) if path else frame.drop(columns="Path")
    cohort = load_cohort(
        frame.assign(slide=list("wxyy"), patient=1, label=[0, 0, 1, 1]), DataOptions(bag="slide"), features=MATRIX
    )
    assert (cohort.has_pixels, cohort.features.tolist(), column(cohort, "bag")) == (
        False,
        MATRIX.tolist(),
        list("wxyy"),
    )


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (MATRIX[:3], "3 rows, and the DataFrame has 4"),
        (MATRIX[:, 0], r"shape \(4,\)"),
        (MATRIX[:, :0], r"shape \(4, 0\)"),
        (np.where(MATRIX == 5, np.nan, MATRIX), "NaN or an infinity\n  row 2  feature 1"),
        (MATRIX * 1e300, "NaN or an infinity"),
        ([[1], [1, 2], [3], [4]], "not a matrix of numbers"),
        ("features.npy", "not a matrix of numbers"),
        (pd.DataFrame(MATRIX).assign(name="x"), "not numbers\n  name"),
        (pd.DataFrame(MATRIX, index=[1, 3, 3, 9]), "index in another order"),
        (pd.DataFrame(MATRIX).assign(path=["a.png", "b.png", "c.png", "d.png"]), "paths are not those"),
    ],
)
def test_wrong_features_are_refused(frame, features, cause):
    with pytest.raises(DataError, match=cause):
        load_cohort(frame, features=features)


def test_two_cohorts_join_their_features(frame):
    first, second = (load_cohort(frame, features=own) for own in (MATRIX, -MATRIX))
    assert joined(first, second).features.tolist() == first.features.tolist() + second.features.tolist()
    with pytest.raises(OptionError, match="same features"):
        joined(first, load_cohort(frame))


def test_features_are_never_dropped_or_given_to_a_folder(frame):
    with pytest.raises(DataError, match="comes again with other features\n  row 2"):
        load_cohort(frame.iloc[[0, 1, 0, 2]], features=MATRIX)
    with pytest.raises(OptionError, match="rows of a table"):
        load_cohort(".", features=MATRIX)


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        list,
        lambda stack: pd.Series(list(stack)),
        lambda stack: pd.DataFrame({"path": list(stack)}),
        lambda stack: (Image.fromarray(image) for image in stack),
        lambda stack: stack / 255,
        lambda stack: stack.astype(int),
        lambda stack: np.asfortranarray(stack),
    ],
)
def test_arrays_are_images(form):
    inputs = load_inputs(as_inputs(form(PIXELS)))
    assert inputs.names == ["array#0", "array#1", "array#2"]
    np.testing.assert_array_equal(list(map(read_image, inputs.images)), PIXELS)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "1", "CMYK"])
def test_a_pillow_image_is_read_as_its_file_is(tmp_path, mode):
    picture = Image.fromarray(PIXELS[0]).convert(mode)
    picture.save(tmp_path / "a.tif")
    from_memory, from_file = load_inputs([picture, tmp_path / "a.tif"]).images
    np.testing.assert_array_equal(read_image(from_memory), read_image(from_file))


def test_arrays_make_a_cohort_and_bags():
    frame = pd.DataFrame({"path": list(PIXELS), "label": [0, 1, 1], "slide": list("abb")})
    np.testing.assert_array_equal(list(map(read_image, load_cohort(frame).images)), PIXELS)
    assert [bag.tiles.names for bag in load_bags(frame, DataOptions(), "slide")] == [
        ["array#0"],
        ["array#1", "array#2"],
    ]
    assert [len(bag.tiles.images) for bag in load_bags(PIXELS, DataOptions())] == [3]


def test_what_is_no_image_is_refused():
    assert len(load_inputs(PIXELS[0]).images) == 1
    with pytest.raises(DataError, match="channels last"):
        load_inputs(PIXELS[0].transpose(2, 0, 1))
    for given in (3, [None], np.arange(3), {"a": 1}):
        with pytest.raises(OptionError, match="is no image"):
            load_inputs(given)
