"""Files in the layouts that the sources of TRIDENT, CLAM and STAMP write."""

import h5py
import numpy as np
import pytest

from histofuse.cohort.feature_files import has_feature_name, kind_of, one_kind, read_features, read_places
from histofuse.errors import DataError, UnreadableImageError

CELLS = np.array([(column, row) for row in range(3) for column in range(4)])
VALUES = np.random.default_rng(0).normal(size=(12, 5)).astype(np.float32)
TWO_PIECES = np.where(CELLS[:, :1] < 2, 512 * CELLS, 512 * CELLS + (9000, 17))  # CLAM starts a grid at each outline
STAMP = {"name": "feats", "values": VALUES.astype(np.float16)}


def write(path, name="features", values=VALUES, coords=None, on_features=(), on_coords=(), on_file=()):
    with h5py.File(path, "w") as file:
        file.attrs.update(on_file)
        file.create_dataset(name, data=values).attrs.update(on_features)
        if coords is not None:
            file.create_dataset("coords", data=coords).attrs.update(on_coords)
    return str(path)


LAYOUTS = {
    "TRIDENT, overlapping": (
        {"coords": 256 * CELLS, "on_features": {"encoder": "uni_v1"}}
        | {"on_coords": {"patch_size": 256, "patch_size_level0": 512, "overlap": 128}},
        512,
        "uni_v1",
    ),
    "TRIDENT, a nameless encoder": ({"coords": 512 * CELLS, "on_features": {"encoder": "None"}}, 512, ""),
    "CLAM": ({"coords": TWO_PIECES.astype(np.int32)}, 512, ""),
    "CLAM's sides at a lower level": (
        {"coords": 1024 * CELLS, "on_coords": {"patch_size": 256, "patch_level": 1}},
        1024,
        "",
    ),
    "a batch of one": ({"values": VALUES[None], "coords": 512 * CELLS[None]}, 512, ""),
    "STAMP 1": (
        STAMP | {"coords": 224 * CELLS, "on_file": {"extractor": "STAMP-extract-1.1.1_mahmood-uni-56ef09b4"}},
        224,
        "mahmood-uni-56ef09b4",
    ),
    "STAMP 2.0": (
        STAMP | {"coords": 512.0 * CELLS, "on_file": {"extractor": "uni", "unit": "um", "tile_size": 256.0}},
        256,
        "uni",
    ),
    "STAMP 2.1": (
        STAMP | {"coords": 512.0 * CELLS, "on_file": {"extractor": "uni", "tile_size_um": 256.0, "tile_size_px": 224}},
        256,
        "uni",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_places_sides_and_encoders(layout, tmp_path):
    content, side, encoder = LAYOUTS[layout]
    path = write(tmp_path / "s.h5", **content)
    (values, kind), places = read_features(path), read_places(path)
    assert (values.dtype, kind, kind_of(path)) == (np.float32, (encoder, 5), kind)
    np.testing.assert_allclose(values, VALUES, rtol=1e-3)
    np.testing.assert_array_equal(np.c_[places.x, places.y], content["coords"].reshape(-1, 2))
    assert set(places.side) == {side}


@pytest.mark.parametrize("coords", [None, CELLS[:5], np.full((12, 2), b"a")])
def test_tiles_without_usable_coordinates_have_no_places(coords, tmp_path):
    assert read_places(write(tmp_path / "s.h5", coords=coords)).known.tolist() == [False] * 12


def test_a_mixture_is_refused_by_name(tmp_path):
    def kinds(**files):
        return {name: kind_of(write(tmp_path / name, **content)) for name, content in files.items()}

    uni = {"on_features": {"encoder": "uni"}}
    assert one_kind(kinds(a=uni, b={}, c={"on_file": {"extractor": "uni"}})) == ("uni", 5)
    with pytest.raises(DataError, match="a  5 features of uni\n  b  5 features of conch"):
        one_kind(kinds(a=uni, b={"on_features": {"encoder": "conch"}}))
    with pytest.raises(DataError, match="a  5 features\n  b  3 features"):
        one_kind(kinds(a={}, b={"values": VALUES[:, :3]}))


def test_the_advice_for_a_pytorch_file_converts_it(tmp_path, monkeypatch):
    import torch

    monkeypatch.chdir(tmp_path)
    torch.save(torch.from_numpy(VALUES), "slide.pt")
    with pytest.raises(DataError, match=r"slide\.pt is a PyTorch file") as refusal:
        has_feature_name("slide.pt")
    exec(str(refusal.value).partition("convert it: ")[2], {"h5py": h5py, "torch": torch})
    np.testing.assert_array_equal(read_features("slide.h5")[0], VALUES)


@pytest.mark.parametrize("name", ["features", "coords"])
@pytest.mark.parametrize("way", ["link", "soft link", "storage", "virtual"])
def test_values_in_other_files_are_not_read(name, way, tmp_path):
    other, path = write(tmp_path / "other.h5", coords=CELLS), write(tmp_path / "s.h5", coords=CELLS)
    with h5py.File(path, "a") as file:
        shape, dtype = file[name].shape, file[name].dtype
        del file[name]
        if way == "storage":
            file.create_dataset(name, shape, dtype, external=other)
        elif way == "virtual":
            layout = h5py.VirtualLayout(shape, dtype)
            layout[:] = h5py.VirtualSource(other, name, shape)
            file.create_virtual_dataset(name, layout)
        else:
            file["far"] = h5py.ExternalLink(other, "/")
            file[name] = h5py.ExternalLink(other, name) if way == "link" else h5py.SoftLink(f"/far/{name}")
    for read in (kind_of, read_features, read_places):
        with pytest.raises(UnreadableImageError, match="kept in other files"):
            read(path)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((10**12, 768), "the limit is"),
        ((10**6, 10**4), "the limit is"),
        ((1, 10**8), "the limit is"),
        ((10**5, 768), "not written to the end"),
        ((0, 768), "no tiles"),
    ],
)
def test_a_size_that_is_only_declared_is_refused(shape, cause, tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file.create_dataset("features", shape, "f4", chunks=(1, 768), maxshape=(None, None))
    with pytest.raises(UnreadableImageError, match=cause):
        kind_of(str(tmp_path / "s.h5"))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (VALUES[0], "a row for each tile"),
        (VALUES * np.nan, "not numbers"),
        (np.full((2, 2), 1e300), "not numbers"),
        (np.full((2, 2), b"a"), "not numbers"),
    ],
)
def test_other_content_is_unreadable(values, cause, tmp_path):
    with pytest.raises(UnreadableImageError, match=cause):
        read_features(write(tmp_path / "s.h5", values=values))
