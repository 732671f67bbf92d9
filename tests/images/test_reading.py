"""Sources, their digests, and files that cannot be read."""

import os
import struct
import subprocess
import sys
import tracemalloc
import zlib

import h5py
import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from xxhash import xxh3_128_digest

from histofuse.errors import UnreadableImageError
from histofuse.images.formats import decode_file
from histofuse.images.reading import open_source, read_image
from histofuse.images.ref import ImageRef
from tests.images.test_formats import PICTURE, SAME_PICTURE, pillow
from tests.slide_files import stained_patch, write_slide

WAYS = SAME_PICTURE | {"jpeg": pillow(PICTURE, "JPEG")}


def peak_bytes_of_refusal(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(UnreadableImageError, match=cause):
            read_image(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_file_is_read_once_and_known_by_its_bytes(tmp_path):
    path = tmp_path / "é field.png"
    WAYS["png"](path)
    ref = ImageRef(str(path))
    np.testing.assert_array_equal(read_image(ref), PICTURE)
    source = open_source(ref)
    assert source.digest == xxh3_128_digest(path.read_bytes())
    path.unlink()
    np.testing.assert_array_equal(source.decode(), PICTURE)


def test_the_cause_is_named(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "page.png").write_text("<html>Not found</html>")
    os.mkfifo(tmp_path / "pipe.png")
    causes = {"empty.png": "is empty", "page.png": "not a PNG", "pipe.png": "ordinary", "x": "no such", "": "folder"}
    for name, cause in causes.items():
        with pytest.raises(UnreadableImageError, match=cause) as refusal:
            read_image(tmp_path / name)
        assert str(tmp_path) not in str(refusal.value)


@pytest.mark.parametrize("way", ["png", "png 16-bit", "tiff", "tiff strips", "tiff lzw", "tiff tiled", "jpeg", "bmp"])
def test_a_cut_file_ends_early(tmp_path, way):
    WAYS[way](tmp_path / "whole")
    content = (tmp_path / "whole").read_bytes()
    for share in (0.5, 0.98):
        with pytest.raises(UnreadableImageError, match=r"^the file ends early$"):
            decode_file(content[: int(len(content) * share)])


def test_a_jpeg_whose_rest_is_zeros_ends_early_but_a_padded_one_does_not():
    content = imagecodecs.jpeg8_encode(stained_patch((200, 300)), level=98)
    with pytest.raises(UnreadableImageError, match="ends early"):
        decode_file(content[: len(content) // 2].ljust(len(content), b"\0"))
    np.testing.assert_array_equal(decode_file(content + bytes(512)).image, decode_file(content).image)


@pytest.mark.parametrize("way", ["png", "png 16-bit", "png alpha", "png palette"])
def test_a_png_with_one_wrong_bit_is_refused(tmp_path, way):
    WAYS[way](tmp_path / "whole")
    content = bytearray((tmp_path / "whole").read_bytes())
    content[-200] ^= 1
    with pytest.raises(UnreadableImageError, match="damaged"):
        decode_file(bytes(content))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", WAYS)
def test_damaged_files_give_an_image_or_a_cause(tmp_path, way):
    WAYS[way](tmp_path / "whole")
    whole, chance = np.fromfile(tmp_path / "whole", np.uint8), np.random.default_rng(0)
    for _ in range(25):
        content = whole.copy()
        content[chance.integers(0, chance.choice([250, len(whole)]), 2)] = chance.integers(0, 256, 2)
        try:
            image = decode_file(content.tobytes()).image
        except UnreadableImageError:
            continue
        assert (image.dtype, image.shape[2:], image.flags.c_contiguous) == (np.uint8, (3,), True)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(13_000, 13_000), (30_000, 30_000), (40_000, 2)])
@pytest.mark.parametrize("way", ["png", "tiff", "jpeg", "bmp"])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, way, size):
    path = tmp_path / "large"
    WAYS[way](path)
    content = bytearray(path.read_bytes())
    if way == "png":
        struct.pack_into(">II", content, 16, *size)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    elif way == "jpeg":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, *size[::-1])
    elif way == "bmp":
        struct.pack_into("<II", content, 18, *size)
    else:
        with tifffile.TiffFile(path) as tiff:
            for name, pixels in zip(("ImageWidth", "ImageLength"), size, strict=True):
                struct.pack_into("<I", content, tiff.pages[0].tags[name].valueoffset, pixels)
    path.write_bytes(content)
    assert peak_bytes_of_refusal(path, "limit is 150,000,000 pixels") < 10e6
    os.truncate(path, 500_000_000)
    assert peak_bytes_of_refusal(path, "limit is 150,000,000 pixels") < 10e6


@pytest.mark.parametrize("name", ["slide.svs", "slide.tif", "slide.png", "slide"])
def test_a_slide_is_pointed_to_its_command_without_being_read(tmp_path, name):
    path = write_slide(tmp_path / name, (3000, 2500))
    assert peak_bytes_of_refusal(path, "histofuse slide") < 10e6
    os.truncate(path, 500_000_000)
    assert peak_bytes_of_refusal(path, "histofuse slide") < 10e6


@pytest.mark.parametrize("storage", [{}, {"chunks": (2, 8, 8, 3), "compression": "gzip"}])
def test_hdf5_rows(tmp_path, storage):
    rows = np.stack([stained_patch((8, 8), seed) for seed in (0, 1, 0)])
    path = str(tmp_path / "patches.h5")
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", data=rows, **storage)
    sources = [open_source(ImageRef(path, row)) for row in range(3)]
    np.testing.assert_array_equal([source.decode() for source in sources], rows)
    assert sources[0].digest == sources[2].digest != sources[1].digest
    with pytest.raises(UnreadableImageError, match="no row 3"):
        read_image(ImageRef(path, 3))
    os.truncate(path, 1000)
    with pytest.raises(UnreadableImageError, match="ends early"):
        read_image(ImageRef(path, 2))


def test_hdf5_without_its_own_images_is_refused(tmp_path):
    with h5py.File(tmp_path / "real.h5", "w") as file:
        file["x"] = PICTURE[None]
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["x"] = h5py.ExternalLink("real.h5", "x")
    with pytest.raises(UnreadableImageError, match="no data set 'x'"):
        read_image(ImageRef(str(tmp_path / "link.h5"), 0))


def test_a_plain_image_loads_no_heavy_library(tmp_path):
    PIL.Image.fromarray(PICTURE).save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "a.tif", PICTURE)
    script = (
        "import sys, histofuse.images.steps; from histofuse.images.reading import read_image;"
        "read_image('a.png'); read_image('a.tif');"
        "print(sorted({'cv2', 'PIL', 'numba', 'h5py', 'openslide'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[]"
