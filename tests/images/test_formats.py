"""The same picture gives the same pixels, however it was saved."""

import io

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from PIL import ImageCms, ImageOps

from histofuse.errors import UnreadableImageError
from histofuse.images import profiles
from histofuse.images.reading import read_image
from tests.slide_files import WIDE_GAMUT

PALETTE = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)
INDICES = np.random.default_rng(1).integers(0, 256, (40, 56), np.uint8)
PICTURE = PALETTE[INDICES]
WIDE = PICTURE.astype(np.uint16)
HOT = (PICTURE == 255) & (np.cumsum(PICTURE == 255).reshape(PICTURE.shape) <= 3)


def with_alpha(colour, alpha):
    return np.dstack([colour, np.broadcast_to(alpha, colour.shape[:2]).astype(colour.dtype)])


def pillow(array, kind, **options):
    return lambda path: PIL.Image.fromarray(array).save(path, kind, **options)


def tiff(array, photometric="rgb", **options):
    return lambda path: tifffile.imwrite(path, array, photometric=photometric, **options)


def png(array):
    return lambda path: path.write_bytes(imagecodecs.png_encode(array))


def paletted(kind):
    def save(path):
        picture = PIL.Image.fromarray(INDICES)
        picture.putpalette(PALETTE.tobytes())
        picture.save(path, kind)

    return save


def with_preview(path):
    tifffile.imwrite(path, PICTURE)
    tifffile.imwrite(path, PICTURE[::4, ::4], append=True)


def preview_first(path):
    with tifffile.TiffWriter(path) as file:
        file.write(PICTURE[::4, ::4], subfiletype=1, subifds=1)
        file.write(PICTURE)


SAME_PICTURE = {
    "png": png(PICTURE),
    "png 16-bit": png(WIDE * 257),
    "png 16-bit by shifting": png(WIDE << 8),
    "png 12 in 16": png(WIDE << 4),
    "png alpha": png(with_alpha(PICTURE, 255)),
    "png 16-bit alpha": png(with_alpha(WIDE * 257, 65535)),
    "png 12 in 16, full alpha": png(with_alpha(WIDE << 4, 65535)),
    "png 12 in 16, 12-bit alpha": png(with_alpha(WIDE << 4, 4095)),
    "png palette": paletted("PNG"),
    "png sRGB profile": pillow(
        PICTURE, "PNG", icc_profile=imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb"
    ),
    "png damaged profile": pillow(PICTURE, "PNG", icc_profile=b"not a profile"),
    "tiff": tiff(PICTURE),
    "tiff strips": tiff(PICTURE, rowsperstrip=7),
    "tiff lzw": tiff(PICTURE, compression="lzw", predictor=True),
    "tiff zstd": tiff(PICTURE, compression="zstd"),
    "tiff big-endian": tiff(WIDE * 257, byteorder=">"),
    "bigtiff": tiff(PICTURE, bigtiff=True),
    "tiff planar": tiff(PICTURE.transpose(2, 0, 1), planarconfig="separate"),
    "tiff tiled": tiff(PICTURE, tile=(16, 16)),
    "tiff 8 in 16": tiff(WIDE),
    "tiff 10 in 16": tiff(WIDE << 2),
    "tiff 12 in 16": tiff(np.rint(WIDE * (4095 / 255)).astype(np.uint16)),
    "tiff 14 in 16": tiff(WIDE << 6),
    "tiff signed 16-bit": tiff((WIDE << 7).astype(np.int16)),
    "tiff 12 in 16, hot pixels": tiff(np.where(HOT, 65535, WIDE << 4).astype(np.uint16)),
    "tiff float, overshooting": tiff(np.select([PICTURE == 0, PICTURE == 255], [-3, 270], 1.0 * PICTURE).astype("f4")),
    "tiff 32-bit": tiff(PICTURE.astype(np.int32)),
    "tiff float to 1": tiff(PICTURE / np.float32(255)),
    "tiff float to 255": tiff(PICTURE.astype(np.float32)),
    "tiff alpha": tiff(with_alpha(PICTURE, 255), extrasamples=["unassalpha"]),
    "tiff padded": tiff(with_alpha(PICTURE, 0), extrasamples=["unspecified"]),
    "tiff palette": paletted("TIFF"),
    "tiff cmyk": tiff(with_alpha(255 - PICTURE, 0), "separated"),
    "tiff with a preview": with_preview,
    "tiff by OpenCV": lambda path: path.write_bytes(cv2.imencode(".tif", with_alpha(PICTURE[..., ::-1], 255))[1]),
    "bmp": pillow(PICTURE, "BMP"),
    "webp": pillow(PICTURE, "WEBP", lossless=True),
    "gif": paletted("GIF"),
    "jpeg 2000": pillow(PICTURE, "JPEG2000"),
    "jpeg 2000 12 in 16": lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(WIDE << 4, reversible=True)),
}


@pytest.fixture
def saved(tmp_path):
    """Save and read back, under a name whose extension is wrong and in capitals."""

    def round_trip(save):
        save(tmp_path / "field.JPG")
        return read_image(tmp_path / "field.JPG")

    return round_trip


@pytest.mark.parametrize("way", SAME_PICTURE)
def test_the_same_picture_gives_the_same_pixels(saved, way):
    image = saved(SAME_PICTURE[way])
    np.testing.assert_array_equal(image, PICTURE, strict=True)
    assert image.flags.c_contiguous
    assert image.flags.writeable


def test_a_dark_picture_cast_to_16_bits_is_not_brightened(saved):
    np.testing.assert_array_equal(saved(png(WIDE // 3)), PICTURE // 3)


@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_picture_in_16_bits_is_not_taken_for_12(saved, factor):
    np.testing.assert_array_equal(saved(png(WIDE // 20 * factor)), PICTURE // 20)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_undone_as_pillow_does(saved, tmp_path, kind, orientation):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    image = saved(pillow(PICTURE, kind, exif=exif, compression="tiff_lzw"))
    with PIL.Image.open(tmp_path / "field.JPG") as picture:
        np.testing.assert_array_equal(image, ImageOps.exif_transpose(picture))
    assert image.shape[:2] == ((56, 40) if orientation > 4 else (40, 56))


def test_a_turned_palette_tiff_is_turned_once(saved):
    colours = PALETTE.T.astype(np.uint16) * 257
    image = saved(tiff(np.rot90(INDICES), "palette", colormap=colours, extratags=[(274, "H", 1, 6)]))
    np.testing.assert_array_equal(image, PICTURE)


def test_transparent_is_white(saved):
    rgba = with_alpha(PICTURE, INDICES)
    white = PIL.Image.new("RGBA", (56, 40), "white")
    expected = np.asarray(PIL.Image.alpha_composite(white, PIL.Image.fromarray(rgba)))[..., :3]
    premultiplied = with_alpha(np.rint(PICTURE * (INDICES[..., None] / 255)).astype(np.uint8), INDICES)
    for save in (png(rgba), png(rgba.astype(np.uint16) * 257), tiff(premultiplied, extrasamples=["assocalpha"])):
        np.testing.assert_allclose(saved(save), expected, atol=1.5)
    assert (saved(pillow(PICTURE, "PNG", transparency=tuple(PICTURE[3, 4].tolist())))[3, 4] == 255).all()


def test_grey_has_three_equal_channels(saved):
    for save in (png(INDICES), png(INDICES.astype(np.uint16) * 257), tiff(255 - INDICES, "miniswhite")):
        np.testing.assert_array_equal(saved(save), np.dstack([INDICES] * 3))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_colour_profile_is_applied(saved, kind):
    expected = imagecodecs.cms_transform(
        PICTURE, WIDE_GAMUT, imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb"
    )
    assert np.abs(expected.astype(int) - PICTURE).max() > 30
    np.testing.assert_allclose(saved(pillow(PICTURE, kind, icc_profile=WIDE_GAMUT)), expected, atol=2)


def test_the_table_of_a_profile_gives_the_values_of_little_cms():
    conversion = profiles._conversion(WIDE_GAMUT, "RGB")
    np.testing.assert_array_equal(profiles._looked_up(PICTURE, conversion._tabulated()), conversion(PICTURE))


def animation(kind):
    return pillow(PICTURE, kind, save_all=True, append_images=[PIL.Image.fromarray(255 - PICTURE)])


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (tiff(np.stack([PICTURE] * 2)), "several pages"),
        (tiff(np.stack([INDICES] * 3), "minisblack"), "several pages"),
        (tiff(np.stack([PICTURE] * 2), imagej=True, truncate=True), "several pages"),
        (tiff(np.stack([PICTURE] * 2), truncate=True), "several pages"),
        (tiff(np.dstack([INDICES] * 6), "minisblack", planarconfig="contig"), "6 channels"),
        (tiff(PICTURE, "minisblack", planarconfig="contig"), "3 channels"),
        (tiff(PICTURE[..., :2], "minisblack", planarconfig="contig", extrasamples=["unspecified"]), "2 channels"),
        (tiff(with_alpha(PICTURE, INDICES), extrasamples=["unspecified"]), "4 channels"),
        (lambda path: path.write_bytes(cv2.imencode(".tif", with_alpha(PICTURE, INDICES))[1]), "4 channels"),
        (preview_first, "only a preview"),
        (tiff(PICTURE.astype(np.int8)), "negative"),
        (tiff(np.full((4, 4, 3), np.nan, np.float32)), "undefined"),
        (animation("PNG"), "several frames"),
        (animation("GIF"), "several frames"),
        (animation("WEBP"), "several frames"),
    ],
)
def test_what_is_not_one_picture_is_refused(saved, save, cause):
    with pytest.raises(UnreadableImageError, match=cause):
        saved(save)


def test_real_patches_and_fields_are_read_as_pillow_reads_them(data):
    files = [*sorted(data.glob("breakhis/**/*.png"))[::25], *sorted(data.glob("idc/*/*/*"))[::40]]
    files += sorted(data.glob("pcam/train/*"))[::40]
    assert len(files) > 100
    for file in files:
        with PIL.Image.open(file) as picture:
            np.testing.assert_array_equal(read_image(file), picture)


def test_each_public_file_looks_as_in_a_viewer(data):
    folder = data / "formats"
    deep_grey = {"12in16bit.tif", "16bit.cropped.tif", "test_L_16.png"}
    with pytest.raises(UnreadableImageError, match="several pages"):
        read_image(folder / "multipage.tiff")
    for name in deep_grey:
        with PIL.Image.open(folder / name) as picture:
            stored, image = np.asarray(picture), read_image(folder / name)
        assert image.max() > 127
        assert np.corrcoef(stored.ravel(), image[..., 0].ravel())[0, 1] > 0.99
    for file in sorted(folder.iterdir()):
        if file.name in {*deep_grey, "multipage.tiff"}:
            continue
        with PIL.Image.open(file) as picture:
            profile, shown = picture.info.get("icc_profile"), ImageOps.exif_transpose(picture)
        shown = shown.convert("RGB" if shown.mode == "LAB" else "RGBA").convert("RGBA")
        if profile:
            shown = ImageCms.profileToProfile(shown, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
        shown = PIL.Image.alpha_composite(PIL.Image.new("RGBA", shown.size, "white"), shown).convert("RGB")
        assert np.abs(read_image(file).astype(int) - shown).mean() < 1, file.name
