"""What every descriptor in the registry must do."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from histofuse.descriptors import CHANNELS, CONVENTIONS, DESCRIPTORS, describe, feature_names
from histofuse.descriptors.inputs import as_grey
from histofuse.errors import OptionError

every_descriptor = pytest.mark.parametrize("name", DESCRIPTORS)
ON_ANY_CHANNEL = [name for name, descriptor in DESCRIPTORS.items() if descriptor.takes_channels]
UNUSABLE = [
    (np.zeros((9, 9, 3), np.float32), "8-bit, not float32"),
    (np.zeros((9, 9), np.uint16), "8-bit, not uint16"),
    (np.zeros((9, 9, 4), np.uint8), r"not \(9, 9, 4\)"),
    (np.zeros((3, 9, 9), np.uint8), "channels last"),
    (np.zeros((2, 9, 9, 3), np.uint8), "one image"),
    (np.zeros(9, np.uint8), "shape"),
    (np.zeros((0, 9, 3), np.uint8), "not 0 × 9"),
    (np.broadcast_to(np.uint8(0), (40_000, 40_000)), "not 40,000 × 40,000"),
    ("field.png", "NumPy array, not str"),
]


def plain_function(name):
    return getattr(import_module(f"histofuse.descriptors.{name}"), name)


def assert_well_formed(image, name, length, **options):
    values = describe(image, name, **options)
    assert (values.dtype, values.shape) == (np.float64, (length,))
    assert np.isfinite(values).all()


def test_lengths_are_those_of_the_papers():
    a_channel = {"glcm1": 22, "glcm4": 88, "apvec": 1, "hu": 7, "wavelet": 5, "tamura": 6, "clbp": 20, "lbp": 256}
    a_channel |= {"gabor": 4000, "hog": 288}
    lengths = {name: 3 * length for name, length in a_channel.items()} | {"fch": 16, "lbp203": 203, "haralick": 13}
    assert {name: len(feature_names(name)) for name in lengths} == lengths
    assert feature_names("glcm4")[1] == "glcm4.red.0_1.contrast"
    assert feature_names("haralick")[1] == "haralick.contrast"


@every_descriptor
def test_each_value_has_its_own_name(name, texture):
    for channels in CHANNELS if name in ON_ANY_CHANNEL else ["rgb"]:
        names = feature_names(name, channels=channels)
        assert all(label.startswith(f"{name}.") for label in names)
        assert_well_formed(texture, name, len(set(names)), channels=channels)


@pytest.mark.parametrize("name", ON_ANY_CHANNEL)
def test_a_channel_alone_gives_its_part_of_rgb(name, texture):
    whole = dict(zip(feature_names(name), describe(texture, name), strict=True))
    for colour in ("red", "green", "blue"):
        expected = [whole[label] for label in feature_names(name, channels=colour)]
        assert_array_equal(describe(texture, name, channels=colour), expected)
    assert_array_equal(describe(texture, name, channels="grey"), plain_function(name)(as_grey(texture)))


def test_grey_is_luma(texture):
    assert np.abs(as_grey(texture) - texture @ [0.299, 0.587, 0.114]).max() < 0.51


@every_descriptor
def test_a_2d_image_counts_as_three_equal_channels(name, texture):
    assert_array_equal(describe(texture[..., 0], name), describe(texture[..., [0, 0, 0]], name))


@every_descriptor
def test_the_convention_matters_only_where_the_registry_says(name, texture):
    differs = not np.array_equal(describe(texture, name, convention="paper"), describe(texture, name))
    assert differs == DESCRIPTORS[name].takes_convention


@every_descriptor
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_flat_and_tiny_images_give_finite_values(name, convention, texture):
    length = len(feature_names(name))
    for rows, columns in [(50, 50), (50, 1), (1, 50), (1, 1), (2, 2), (3, 2), (1, 3), (4, 7)]:
        flat = [np.full((rows, columns, 3), level, np.uint8) for level in (0, 137, 255)]
        for image in (*flat, texture[:rows, :columns]):
            assert_well_formed(image, name, length, convention=convention)


@pytest.fixture(scope="module")
def slivers(data):
    patches = (np.asarray(Image.open(path).convert("RGB")) for path in sorted((data / "idc").rglob("*.png")))
    return [patch for patch in patches if patch.shape != (50, 50, 3)]


@every_descriptor
def test_real_slivers_give_finite_values(name, slivers):
    assert len(slivers) == 33
    length = len(feature_names(name))
    for sliver in slivers:
        assert_well_formed(sliver, name, length)


@pytest.fixture(scope="module")
def huge(texture):
    return np.pad(texture, [(0, 5000 - len(texture)), (0, 5000 - texture.shape[1]), (0, 0)], mode="wrap")


@every_descriptor
def test_a_huge_image_needs_a_few_times_its_own_memory(name, huge):
    channels = "green" if name in ON_ANY_CHANNEL else "rgb"
    length = len(describe(huge[:9, :9], name, channels=channels))
    tracemalloc.start()
    try:
        assert_well_formed(huge, name, length, channels=channels)
        assert tracemalloc.get_traced_memory()[1] < 4 * huge.nbytes
    finally:
        tracemalloc.stop()


@every_descriptor
def test_any_memory_layout_gives_the_same_values(name, texture):
    read_only = texture.copy()
    read_only.flags.writeable = False
    reversed_twice = texture[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1]
    every_other = texture.repeat(2, axis=1)[:, ::2]
    for layout in (read_only, reversed_twice, every_other, np.asfortranarray(texture)):
        assert_array_equal(describe(layout, name), describe(texture, name))
        assert_array_equal(plain_function(name)(layout[..., 1]), plain_function(name)(texture[..., 1].copy()))
    assert texture.flags.writeable
    assert_array_equal(texture, read_only)


@every_descriptor
def test_threads_do_not_disturb_each_other(name, texture):
    images = [np.roll(texture, shift, axis=1)[shift:] for shift in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda image: describe(image, name), images))
    assert_array_equal(together, [describe(image, name) for image in images])


@every_descriptor
def test_unusable_arrays_are_refused(name):
    for array, message in UNUSABLE:
        with pytest.raises(OptionError, match=message):
            describe(array, name)
        with pytest.raises(OptionError, match=message):
            plain_function(name)(array)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "gabbor"}, "Did you mean 'gabor'"),
        ({"name": ["hog"]}, "unknown descriptor"),
        ({"name": "hog", "channels": "gray"}, "Did you mean 'grey'"),
        ({"name": "hog", "convention": "ibsi"}, "Choose from: standard, paper"),
        ({"name": "fch", "channels": "red"}, "fch chooses its own channels"),
    ],
)
def test_unknown_options_are_refused(options, message, texture):
    with pytest.raises(OptionError, match=message):
        describe(texture, **options)
    with pytest.raises(OptionError, match=message):
        feature_names(**options)
