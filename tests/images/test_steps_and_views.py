import numpy as np
import PIL.Image
import pytest
from scipy import ndimage
from skimage import color, transform
from sklearn.metrics import roc_auc_score

from histofuse.errors import OptionError
from histofuse.images import stains
from histofuse.images.reading import read_image
from histofuse.images.ref import View
from histofuse.images.resizing import resize
from histofuse.images.steps import STEPS
from histofuse.images.synthetic import SYNTHETIC_MARKER, write_synthetic_cohort
from histofuse.images.views import VIEWS, apply_view
from tests.slide_files import stained_patch

FIELD = stained_patch((46, 70))
NOISE = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
CHANGES = {**STEPS, **{kind: lambda image, kind=kind: apply_view(image, View(kind, 1)) for kind in VIEWS}}
NO_TISSUE = [np.full((20, 30, 3), level, np.uint8) for level in (0, 128, 255, (205, 225, 200))]


def dyed(vectors, strengths=(1, 1), lamp=(255, 255, 255)):
    """The same tissue under any stain, with a band of glass at the top."""
    amounts = np.random.default_rng(0).uniform(0.2, 1, (90, 90, 2)) * (1.7, 0.9)
    amounts[:10], amounts[10:30, :, 0], amounts[30:50, :, 1] = 0, 0, 0
    return np.rint(lamp * np.exp(-(amounts * strengths) @ np.transpose(vectors))).astype(np.uint8)


def distance(first, second):
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CHANGES)
def test_every_change_repeats_and_keeps_the_shape(name):
    flat_pink = np.full((20, 30, 3), (200, 90, 170), np.uint8)
    for image in [FIELD, NOISE, FIELD[:1, :1], FIELD[:, :1], FIELD[:1], FIELD[::-1], flat_pink, *NO_TISSUE]:
        before = image.copy()
        changed = CHANGES[name](image)
        assert (changed.shape, changed.dtype) == (image.shape, np.uint8)
        np.testing.assert_array_equal(image, before)
        np.testing.assert_array_equal(CHANGES[name](before), changed)
    assert distance(CHANGES[name](FIELD), FIELD) > 0.3


def test_enhancement_agrees_with_scipy():
    means = FIELD.mean(axis=(0, 1))
    np.testing.assert_allclose(STEPS["colour-scale"](FIELD), FIELD * means.mean() / means, atol=0.501)
    window = np.zeros((7, 7, 1))
    window[1:, 1:], window[3, 3] = 1 / 35, 0
    smooth = ndimage.correlate(NOISE.astype(float), window, mode="nearest")
    np.testing.assert_array_equal(STEPS["mean-filter"](NOISE), np.rint(smooth))
    laplacian = np.dstack([ndimage.laplace(FIELD[..., n].astype(int), mode="nearest") for n in range(3)])
    np.testing.assert_array_equal(STEPS["laplacian"](FIELD), np.clip(FIELD - laplacian, 0, 255))


def test_macenko_recovers_the_reference_stain():
    other = dyed([[0.65, 0.07], [0.70, 0.99], [0.29, 0.11]], (0.6, 1.3), lamp=(225, 240, 215))
    expected = dyed(stains.REFERENCE_STAINS, stains.REFERENCE_AMOUNTS / (1.7, 0.9))
    assert distance(other, expected) > 20
    assert distance(STEPS["macenko"](other), expected) < 2


def test_reinhard_gives_tissue_the_reference_statistics_and_leaves_glass_white():
    image = STEPS["reinhard"](dyed([[0.65, 0.25], [0.70, 0.9], [0.29, 0.3]], lamp=(225, 240, 215)))
    lab = color.rgb2lab(image[10:]).reshape(-1, 3) * (2.55, 1, 1) + (0, 128, 128)
    np.testing.assert_allclose(lab.mean(axis=0), stains.REFERENCE_LAB_MEAN, atol=2)
    np.testing.assert_allclose(lab.std(axis=0), stains.REFERENCE_LAB_DEVIATION, rtol=0.1)
    assert image[:10].min() == 255


@pytest.mark.parametrize("name", ["macenko", "reinhard"])
def test_normalising_leaves_a_tile_with_no_tissue_alone(name):
    for image in [*NO_TISSUE, 236 + NOISE // 32]:
        np.testing.assert_array_equal(STEPS[name](image), image)


@pytest.mark.parametrize("kind", VIEWS)
def test_draws_differ(kind):
    assert len({apply_view(FIELD, View(kind, draw)).tobytes() for draw in range(8)}) >= 5


def test_moving_leaves_no_corners_and_restaining_leaves_glass():
    pink, white = np.full((46, 70, 3), (200, 90, 170), np.uint8), NO_TISSUE[2]
    for draw in range(8):
        np.testing.assert_allclose(apply_view(pink, View("moved", draw)), pink, atol=1)
        np.testing.assert_array_equal(apply_view(white, View("restained", draw)), white)


def test_an_unknown_view_is_refused():
    with pytest.raises(OptionError, match="Did you mean 'blurred'"):
        apply_view(FIELD, View("blured"))


@pytest.mark.parametrize("shape", [(20, 30), (22, 41), (1, 1)])
def test_shrinking_takes_the_mean_of_each_area(shape):
    expected = transform.resize_local_mean(NOISE, shape, preserve_range=True, channel_axis=2)
    np.testing.assert_allclose(resize(NOISE, shape), expected, atol=0.6)


def test_enlarging_is_bilinear_and_does_not_alias_the_other_axis():
    expected = PIL.Image.fromarray(NOISE).resize((224, 128), PIL.Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resize(NOISE, (128, 224)), expected, atol=2)
    stripes = np.zeros((10, 90, 3), np.uint8)
    stripes[:, ::3] = 255
    assert (resize(stripes, (20, 30)) == 85).all()


def test_the_synthetic_cohort_differs_in_nuclei_with_overlap(tmp_path):
    folder = write_synthetic_cohort(tmp_path / "a")
    files = sorted(folder.glob("*/*/*.png"))
    assert (len(files), len({file.parent.name for file in files})) == (96, 16)
    assert (folder / SYNTHETIC_MARKER).is_file()
    reds = [read_image(file)[..., 0] for file in files]
    nuclei = [np.mean(red < 0.75 * np.median(red)) for red in reds]
    assert 0.85 < roc_auc_score([file.parts[-3] == "malignant" for file in files], nuclei) < 1
    for seed, is_same in ((0, True), (1, False)):
        again = write_synthetic_cohort(tmp_path / str(seed), patients=2, images=1, seed=seed)
        assert ((again / files[0].relative_to(folder)).read_bytes() == files[0].read_bytes()) is is_same
