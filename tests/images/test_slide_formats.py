"""Slides that OpenSlide half reads, laid out as QuPath, Bio-Formats, ImageJ and scanners write them."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile

from histofuse.errors import SlideError, UnreadableImageError
from histofuse.images import segment_reader
from histofuse.images.discovery import is_slide
from histofuse.images.reading import open_source, read_image
from histofuse.images.ref import ImageRef, Region
from histofuse.images.slide import open_slide
from histofuse.images.tiling import tissue_tiles
from histofuse.slidemap.scale import find_slides
from tests.slide_files import GLASS, damage_tile, stained_patch, write_slide

SCAN = np.full((300, 2100, 3), GLASS, np.uint8)
SCAN[100:300, 200:600] = cv2.resize(stained_patch((25, 50)), (400, 200))
PLANES, DEEP = SCAN.transpose(2, 0, 1), SCAN.astype(np.uint16)
WHOLE = Region(0, 0, 2100, 300, (300, 2100))
SIZE = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
TAGS = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
TILED = {"tile": (256, 256)}
RED, GREEN, BLUE = -16776961, 16711935, 65535  # as OME writes colours


def ome(samples, axes="YXS", described=None, before=None, **options):
    options = {"photometric": "rgb" if "S" in axes else "minisblack", **TILED, **options}
    reduced = samples[..., ::4, ::4, :] if axes.endswith("S") else samples[..., ::4, ::4]

    def save(path):
        with tifffile.TiffWriter(path, ome=True, bigtiff=True, byteorder=">") as file:
            if before:
                file.write(stained_patch(before[1]), metadata={"Name": before[0]})
            file.write(samples, subifds=1, metadata={"axes": axes, **SIZE, **(described or {})}, **options)
            file.write(reduced, subfiletype=1, metadata=None, **options)

    return save


def channels(samples=PLANES, **marks):
    return ome(samples, "CYX", {"Channel": marks})


def plain(samples, **options):
    return lambda path: tifffile.imwrite(path, samples, **{"photometric": "rgb", **TAGS, **options})


def jpeg_called_rgb(path):
    plain(SCAN, compression="jpeg", **TILED)(path)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(2)


def imagej(path):
    described = {"axes": "CYX", "mode": "composite", "unit": "micron"}
    tifffile.imwrite(path, PLANES, imagej=True, resolution=(2, 2), metadata=described)


EXACT = {
    "levels in SubIFDs": ome(SCAN, compression="lzw"),
    "nanometres": ome(SCAN, described={f"PhysicalSize{a}{u}": v for a in "XY" for u, v in (("", 500), ("Unit", "nm"))}),
    "XML over tags": ome(SCAN, resolution=(1e4, 1e4), resolutionunit="centimeter"),
    "a label first": ome(SCAN, before=("label image", (60, 80))),
    "planar": ome(PLANES, "SYX", planarconfig="separate", compression="zlib"),
    "jpeg 2000": ome(SCAN, compression=33005, compressionargs={"reversible": True}),
    "zstd": plain(SCAN, compression="zstd", **TILED),
    "named channels": channels(Name=["Red", "Green", "Blue"]),
    "channels in another order": channels(PLANES[::-1], Name=["B", "G", "R"]),
    "coloured channels": channels(Name=["Channel 1", "Channel 2", "Channel 3"], Color=[RED, GREEN, BLUE]),
    "16 bits": ome(DEEP * 257),
    "14 bits, stated": ome(DEEP << 6, described={"SignificantBits": 14}),
    "12 bits, unstated": plain(DEEP << 4, **TILED),
    "floating point": plain(SCAN / np.float32(255), **TILED),
    "strips": plain(SCAN, compression="lzw", rowsperstrip=7),
    "one raw strip": plain(DEEP * 257, byteorder=">"),
    "raw planes": plain(PLANES, planarconfig="separate"),
    "ImageJ": imagej,
}
LOSSY = {
    "jpeg": ome(SCAN, compression="jpeg"),
    "jpeg that Bio-Formats calls RGB": jpeg_called_rgb,
    "jpeg planes": ome(PLANES, "SYX", planarconfig="separate", compression="jpeg"),
    "jpeg strips": plain(SCAN, compression="jpeg", rowsperstrip=64),
    "jpeg xr": plain(SCAN, compression="jpegxr", **TILED),
    "webp": plain(SCAN, compression="webp", **TILED),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "slide.tif"


@pytest.mark.parametrize("way", EXACT | LOSSY)
def test_the_same_scan_gives_the_same_pixels_scale_and_tiles(path, way):
    (EXACT | LOSSY)[way](path)
    slide = open_slide(path)
    assert (slide.dimensions, slide.mpp, slide.doubt) == ((2100, 300), pytest.approx(0.5), "")
    assert np.abs(slide.read(WHOLE).astype(int) - SCAN)[100:, 200:600].mean() <= (0 if way in EXACT else 3)
    places = {(region.x, region.y) for region in tissue_tiles(slide, (100, 100), 0.5).regions}
    assert places == {(x, y) for x in range(200, 600, 100) for y in (100, 200)}
    assert slide.read(Region(2050, 250, 100, 100, (100, 100)))[50:].min() == 255


@pytest.mark.parametrize("way", ["levels in SubIFDs", "named channels", "a label first", "planar"])
def test_reduced_levels_are_used_and_make_it_a_slide(path, way):
    EXACT[way](path)
    assert is_slide(path)
    np.testing.assert_array_equal(open_slide(path).thumbnail(525), SCAN[::4, ::4])


@pytest.mark.parametrize("names", [["Red", "Green", "Blue"], ["blue", "red", "green"]])
def test_marked_channels_are_rgb_in_an_image_too(path, names):
    stored = PLANES[[["r", "g", "b"].index(name[0].lower()) for name in names], :, :800]
    channels(stored, Name=names)(path)
    np.testing.assert_array_equal(read_image(path), SCAN[:, :800])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda planes: ome(planes, "ZYX"), "several pages"),
        (lambda planes: ome(np.stack([planes.transpose(1, 2, 0)] * 2), "ZYXS"), "several pages"),
        (lambda planes: channels(planes), "several pages"),
        (lambda planes: channels(planes, Name=["Cy5", "FITC", "DAPI"], Color=[RED, GREEN, BLUE]), "several pages"),
        (lambda planes: channels(planes, Name=["Red", "Green", "Blue"], Fluor=["a", "b", "c"]), "fluorescence"),
        (lambda planes: channels(255 - planes, Color=[RED, GREEN, BLUE]), "fluorescence"),
    ],
)
def test_stacks_and_fluorescence_are_refused_as_slides_and_as_images(path, make, cause):
    make(PLANES[..., :1600])(path)
    with pytest.raises(SlideError, match=cause):
        open_slide(path)
    with pytest.raises(UnreadableImageError, match=cause):
        read_image(path)


@pytest.mark.parametrize(
    "save", [ome(PLANES[1], "YX"), lambda path: imagecodecs.imwrite(path, PLANES[1].copy(), codec="png")]
)
def test_a_grey_slide_is_refused_and_not_found_empty(path, save):
    save(path)
    with pytest.raises(SlideError, match="grey"):
        open_slide(path)


def test_deep_rgb_that_qupath_marks_as_extra_samples_is_rgb(path):
    plain(DEEP * 257, photometric="minisblack", planarconfig="contig", **TILED)(path)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(2)
    np.testing.assert_array_equal([read_image(path), open_slide(path).read(WHOLE)], [SCAN] * 2)


def test_one_depth_holds_for_all_tiles_and_a_guess_reaches_each(path):
    dim = DEEP.copy()
    dim[:, 256:512] //= 5
    plain(dim * 64 + 1, **TILED)(path)
    image, doubt = open_source(ImageRef(str(path), region=Region(256, 0, 256, 256, (256, 256)))).decode_with_doubt()
    np.testing.assert_array_equal(image, dim[:256, 256:512])
    assert "read as 14 bits" in doubt


def test_damage_is_told_from_an_unknown_codec(path):
    EXACT["levels in SubIFDs"](path)
    damage_tile(path, 0, 0)
    slide = open_slide(path)
    with pytest.raises(UnreadableImageError, match="damaged"):
        slide.read(Region(0, 0, 9, 9, (9, 9)))
    np.testing.assert_array_equal(slide.read(Region(256, 0, 256, 256, (256, 256))), SCAN[:256, 256:512])
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(34661)
    with pytest.raises(SlideError, match="JBIG, cannot be read"):
        open_slide(path)
    EXACT["one raw strip"](path)
    os.truncate(path, 100_000)
    with pytest.raises(SlideError, match="ends early"):
        open_slide(path)


def test_threads_read_a_striped_scan_in_bounded_memory(path, monkeypatch):
    monkeypatch.setattr(segment_reader, "TILE_CACHE_BYTES", 4 << 20)
    scan = np.tile(SCAN, (20, 2, 1))
    plain(scan)(path)
    slide, corners = open_slide(path), [(x, y) for y in range(0, 5900, 290) for x in (190, 2500)]
    tracemalloc.start()
    slide.thumbnail(200)
    with ThreadPoolExecutor(4) as threads:
        tiles = list(threads.map(lambda corner: slide.read(Region(*corner, 90, 90, (90, 90))), corners))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scan.nbytes / 4
    np.testing.assert_array_equal(tiles, [scan[y : y + 90, x : x + 90] for x, y in corners])


def test_nothing_in_a_folder_is_passed_over_without_a_word(tmp_path, caplog):
    write_slide(tmp_path / "a.tif", (512, 512))
    EXACT["strips"](tmp_path / "b.tif")
    (tmp_path / "c.jpg").write_bytes(imagecodecs.jpeg8_encode(SCAN))
    (tmp_path / "field.png").write_bytes(imagecodecs.png_encode(SCAN[:, :300]))
    (tmp_path / "scan.unknown").touch()
    ome(SCAN, before=("second region", (20, 2060)))(tmp_path / "two.tif")
    slides, unreadable = find_slides([tmp_path], None, skip_unreadable=True)
    assert [slide.name for slide in slides] == ["a.tif", "b.tif", "two.tif"]
    assert [(own["path"][-5:], "--mpp" in own["reason"]) for own in unreadable] == [("c.jpg", True)]
    assert all(text in caplog.text for text in ("field.png", "scan.unknown", "largest of its 2 scans"))
    assert len(tissue_tiles(open_slide(tmp_path / "c.jpg", 0.5), (100, 100), 0.5).regions) == 8
