"""Reading and tiling slides, and the traps in both."""

import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile

from histofuse.errors import OptionError, SlideError, UnreadableImageError
from histofuse.images.reading import open_source, read_image
from histofuse.images.ref import ImageRef, Region
from histofuse.images.resizing import resize
from histofuse.images.slide import open_slide
from histofuse.images.tiling import tissue_tiles
from histofuse.images.tissue import tissue_mask
from tests.slide_files import GLASS, WIDE_GAMUT, damage_tile, stained_patch, write_slide

PATCH = stained_patch((256, 256))


def square(x, y, side=256, pixels=256):
    return Region(x, y, side, side, (pixels, pixels))


def corners(tiling):
    return {(region.x, region.y) for region in tiling.regions}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "slide.tif"


def test_a_region_reads_exactly_at_any_level(path):
    slide = open_slide(write_slide(path, (2000, 1600), {(300, 500): PATCH}))
    assert (slide.dimensions, slide.bounds, slide.mpp) == ((2000, 1600), (0, 0, 2000, 1600), pytest.approx(0.5))
    for pixels in (256, 100, 64):
        np.testing.assert_array_equal(slide.read(square(300, 500, pixels=pixels)), resize(PATCH, (pixels, pixels)))


def test_a_huge_slide_gives_exactly_the_tiles_that_were_placed(path):
    places = {(0, 0), (96, 0), (19_200, 9_600), (39_840, 39_840), (96, 39_744), (288, 39_744)}
    patches = {place: stained_patch((96, 96), seed) for seed, place in enumerate(places)}
    tiling = tissue_tiles(open_slide(write_slide(path, (40_000, 40_000), patches)), (96, 96), 0.5)
    assert corners(tiling) == places
    assert tiling.grid_shape == (417, 417)  # with the strips at the edges
    assert tiling.tissue_mm2 == pytest.approx(6 * 0.048**2, rel=0.5)
    for region, row, column in zip(tiling.regions, tiling.rows, tiling.columns, strict=True):
        assert (region.x, region.y) == (96 * column, 96 * row)
        np.testing.assert_array_equal(read_image(ImageRef(str(path), region=region)), patches[region.x, region.y])


@pytest.mark.parametrize(("side", "mpp"), [(96, 0.972), (96, 0.25), (50, 0.5), (224, 0.5)])
def test_a_chequerboard_is_found_to_the_tile_despite_jpeg(path, side, mpp):
    patch = stained_patch((side, side))
    places = {(side * column, side * row) for row, column in np.ndindex(14, 14) if (row + column) % 2}
    write_slide(path, (15 * side + 7, 15 * side + 3), dict.fromkeys(places, patch), mpp=mpp, jpeg=True)
    assert corners(tissue_tiles(open_slide(path), (side, side), mpp)) == places


@pytest.mark.parametrize("downsample", [16, 13.7])
def test_a_level_whose_downsample_is_not_whole_does_not_drift(path, downsample):
    # The short side loses most to rounding, and OpenSlide's mean of the two sides then misplaces the long one.
    slide = open_slide(write_slide(path, (30_011, 1_023), {(29_000, 400): PATCH}, downsamples=(1, downsample)))
    image = slide.read(square(29_000 - 384, 16, side=1024, pixels=64))
    rows, columns = np.nonzero(image[..., 1] < 170)
    assert (rows.mean(), columns.mean()) == pytest.approx((31.5, 31.5), abs=0.75)


def test_the_grid_does_not_drift_and_has_no_gaps(path):
    slide = open_slide(write_slide(path, (30_000, 400), {(x, 0): PATCH for x in range(0, 30_000, 256)}))
    regions = tissue_tiles(slide, (96, 96), 0.972).regions
    assert [region.x for region in regions[:160]] == [round(n * 186.624) for n in range(160)]
    assert sum(region.width for region in regions[:159]) == regions[159].x


def test_transparent_is_white_and_is_not_tissue(path):
    slide = open_slide(write_slide(path, (2048, 2048), {(512, 256): PATCH, (0, 1792): PATCH}, background=None))
    image = slide.read(square(384, 256))
    assert image[:, :128].min() == 255
    np.testing.assert_array_equal(image[:, 128:], PATCH[:, :128])
    assert slide.read(square(-100, -100)).min() == 255
    assert corners(tissue_tiles(slide, (256, 256), 0.5)) == {(512, 256), (0, 1792)}


def test_the_grid_starts_at_an_offset_scan_region(path):
    slide = open_slide(write_slide(path, (2048, 1024), {(512, 256): PATCH}, offset=(1100, 700)))
    assert slide.bounds == (1100, 700, 2048, 1024)
    assert slide.thumbnail(256).shape == (128, 256, 3)
    (region,) = tissue_tiles(slide, (256, 256), 0.5).regions
    assert region == square(1612, 956)
    np.testing.assert_array_equal(slide.read(region), PATCH)


def test_the_colour_profile_is_applied(path):
    slide = open_slide(write_slide(path, (512, 512), {(0, 0): PATCH}, profile=WIDE_GAMUT))
    expected = imagecodecs.cms_transform(
        PATCH, WIDE_GAMUT, imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb"
    )
    assert np.abs(expected.astype(int) - PATCH).mean() > 5
    np.testing.assert_allclose(slide.read(square(0, 0)), expected, atol=2)


@pytest.mark.parametrize("stated", [None, 1000, 25_400 / 72, 25_400 / 300])
def test_a_missing_or_absurd_scale_is_asked_for(path, stated):
    write_slide(path, (1024, 1024), {(256, 256): PATCH}, mpp=stated)
    assert open_slide(path).mpp is None
    with pytest.raises(SlideError, match="--mpp"):
        tissue_tiles(open_slide(path), (256, 256), 0.5)
    assert corners(tissue_tiles(open_slide(path, 0.5), (256, 256), 0.5)) == {(256, 256)}


@pytest.mark.parametrize("mpp", [0, -1, 40, float("nan")])
def test_an_absurd_given_scale_is_refused(path, mpp):
    with pytest.raises(OptionError, match="microns a pixel"):
        open_slide(write_slide(path, (256, 256)), mpp)


@pytest.mark.parametrize("glass", [GLASS, (255, 255, 255), (232, 226, 205), (242, 227, 240), (200,) * 3, (0,) * 3])
def test_glass_ink_and_shadow_are_not_tissue(path, glass):
    marks = {
        (256 * n, 0): np.full_like(PATCH, ink) for n, ink in enumerate([(20, 15, 30), (40, 150, 90), (40, 90, 190)])
    }
    tiling = tissue_tiles(open_slide(write_slide(path, (2048, 2048), marks, background=glass)), (256, 256), 0.5)
    assert (tiling.regions, tiling.tissue_mm2) == ([], 0)


def test_a_slide_that_is_all_pale_tissue_is_all_tiled(path):
    slide = open_slide(write_slide(path, (1024, 1024), background=(238, 212, 232)))
    assert len(tissue_tiles(slide, (256, 256), 0.5).regions) == 16


def test_damage_to_a_reduced_level_does_not_change_the_tissue(path):
    whole = tissue_tiles(open_slide(write_slide(path, (4096, 4096), {(512, 256): PATCH})), (256, 256), 0.5)
    for level in (2, 1):
        damage_tile(path, 40, 20, level)
        torn = tissue_tiles(open_slide(path), (256, 256), 0.5)
        assert (corners(torn), torn.tissue_mm2) == ({(512, 256)}, pytest.approx(whole.tissue_mm2, rel=0.05))


def test_a_slide_smaller_than_a_tile_has_none(path):
    assert tissue_tiles(open_slide(write_slide(path, (200, 200), {(0, 0): PATCH})), (256, 256), 0.5).regions == []


@pytest.mark.parametrize("downsamples", [(1,), (1, 4)])
def test_one_damaged_tile_spoils_no_other_on_any_thread(path, downsamples):
    places = {(x, y) for x in range(0, 1024, 256) for y in range(0, 1024, 256)}
    write_slide(path, (2048, 2048), dict.fromkeys(places, PATCH), downsamples=downsamples)
    damage_tile(path, 256, 512)
    tiling = tissue_tiles(open_slide(path), (256, 256), 0.5)
    assert corners(tiling) == places

    def is_read(region):
        try:
            return np.array_equal(read_image(ImageRef(str(path), region=region)), PATCH)
        except UnreadableImageError:
            return None

    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(is_read, tiling.regions * 5))
    assert found == [None if region == square(256, 512) else True for region in tiling.regions] * 5


@pytest.mark.parametrize("side", [1, 200])
def test_the_thumbnail_of_one_level_needs_little_memory(path, side):
    patches = dict.fromkeys([(0, 0), (4000, 3000), (7744, 5744)], PATCH)
    slide = open_slide(write_slide(path, (8000, 6000), patches, downsamples=[1], background=None))
    tracemalloc.start()
    thumbnail = slide.thumbnail(side)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # the level takes 192 MB
    assert thumbnail.shape == ((150, 200, 3) if side == 200 else (1, 1, 3))
    assert side == 1 or thumbnail[78, 103, 1] < 130


@pytest.mark.parametrize(("least", "expected"), [(None, 1500), (900, 1000), (1001, 1500), (200, 250)])
def test_a_thumbnail_may_be_a_smaller_stored_level(path, least, expected):
    assert open_slide(write_slide(path, (4000, 2000))).thumbnail(1500, least).shape == (expected // 2, expected, 3)


def test_a_regions_digest_follows_the_content_and_the_place(path, tmp_path):
    def digest(file, region):
        return open_source(ImageRef(str(file), region=region)).digest

    first = digest(write_slide(path, (512, 512), {(0, 0): PATCH}), square(0, 0))
    assert first == digest(shutil.copy(path, tmp_path / "copy.tif"), square(0, 0))
    assert len({first, digest(path, square(0, 1)), digest(path, square(0, 0, pixels=128))}) == 3
    assert first != digest(write_slide(path, (512, 512), {(0, 0): PATCH // 2}), square(0, 0))


def test_an_edit_between_the_sampled_parts_of_a_large_slide_changes_its_identity(path):
    write_slide(path, (512, 512), {(0, 0): PATCH})
    os.truncate(path, 1 << 28)
    os.utime(path, (1e9, 1e9))
    before = open_slide(path).identity
    assert open_slide(path.rename(path.with_name("renamed.tif"))).identity == before
    with path.with_name("renamed.tif").open("r+b") as file:
        file.seek((1 << 27) - 100)
        file.write(b"edited")
    assert open_slide(file.name).identity != before


def test_what_is_not_a_slide_is_refused(path):
    with pytest.raises(SlideError, match="does not exist"):
        open_slide(path)
    path.write_bytes(imagecodecs.png_encode(PATCH))
    with pytest.raises(SlideError, match="histofuse predict"):
        open_slide(path)
    with pytest.raises(UnreadableImageError, match="not a slide"):
        read_image(ImageRef(str(path), region=square(0, 0)))


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "small.svs", "boxes.tiff", "boxes_dicom/boxes_0.dcm"])
def test_real_slides_read_as_in_openslide(data, name):
    with openslide.OpenSlide(data / "slides" / name) as peer:
        width, height = peer.dimensions
        expected = peer.read_region((0, 0), 0, (width, height)).convert("RGB")
    image = open_slide(data / "slides" / name).read(Region(0, 0, width, height, (height, width)))
    assert np.array_equal(image, expected)


@pytest.mark.parametrize(
    ("name", "tissue", "glass"),
    [("CMU-1-Small-Region.svs", (1100, 2000), (300, 2000)), ("tcga-cr-7395-01a-01-ts1.svs", (1500, 2000), (700, 600))],
)
def test_real_tissue_is_found(data, name, tissue, glass):
    slide = open_slide(data / "slides" / name, 0.5)
    tiling = tissue_tiles(slide, (100, 100), 0.5)
    assert tissue in corners(tiling)
    assert glass not in corners(tiling)
    dark = slide.thumbnail(500)[..., 1] < 200
    assert tiling.tissue_mm2 == pytest.approx(dark.mean() * np.prod(slide.dimensions) * 0.0005**2, rel=0.3)


@pytest.mark.parametrize("tint", [(1, 0.96, 1), (1, 0.93, 0.99), (1, 0.98, 0.9), (0.93, 0.97, 1)])
def test_the_tint_of_a_scanner_does_not_change_real_tissue(data, tint):
    overview = open_slide(data / "slides/CMU-1-Small-Region.svs").thumbnail(186)
    plain, tinted = tissue_mask(overview, 8), tissue_mask((overview * tint).astype(np.uint8), 8)
    assert (plain != tinted).mean() < 0.02


def test_every_partly_clear_colour_is_shown_on_white_exactly(path):
    alpha, colour = np.indices((256, 256), np.uint8)
    colour = np.minimum(colour, alpha)  # stored multiplied by alpha
    stored = np.dstack([colour] * 3 + [alpha])
    tifffile.imwrite(path, stored, tile=(256, 256), photometric="rgb", extrasamples=["assocalpha"])
    np.testing.assert_array_equal(open_slide(path).thumbnail(256)[..., 0], colour + (255 - alpha))
