"""Which library reads a slide: OpenSlide where it reads all of it rightly, and otherwise tifffile."""

import os
from itertools import islice

from openslide import lowlevel
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from histofuse.errors import SlideError, UnreadableImageError
from histofuse.images.discovery import has_slide_name, is_large_picture
from histofuse.images.formats import check_header, format_of_file
from histofuse.images.limits import ENDS_EARLY
from histofuse.images.openslide_reader import OpenSlideReader
from histofuse.images.segment_reader import PictureReader
from histofuse.images.slide_reader import CONVERT, SlideReader
from histofuse.images.tiff_layout import MOST_PAGES, Layout, layout_of
from histofuse.images.tiff_reader import TiffReader, levels_of, scans_left_out

_OPENSLIDE_CODECS = {
    COMPRESSION[name] for name in ("NONE", "LZW", "JPEG", "OJPEG", "DEFLATE", "ADOBE_DEFLATE", "PACKBITS")
}
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)


def open_reader(path: str) -> SlideReader:
    """Open a slide's file, or raise a `SlideError` that says what it needs."""
    if not os.path.isfile(path):
        raise SlideError(f"{path} {'is not a file' if os.path.exists(path) else 'does not exist'}. Give a slide file.")
    vendor, kind = lowlevel.detect_vendor(path), format_of_file(path)
    try:
        if vendor not in (None, "generic-tiff"):
            return OpenSlideReader(path)
        if kind == "TIFF":
            return _tiff_reader(path, is_generic=bool(vendor))
        if kind not in (None, "DICOM") and not has_slide_name(path) and is_large_picture(path):
            return _picture_reader(path)
    except UnreadableImageError as error:
        raise SlideError(f"{path} cannot be read as a slide: {error}.") from error
    except Exception as error:  # tifffile raises nearly every kind of exception for a broken header
        raise SlideError(f"{path} is damaged or incomplete ({error}). Copy it again.") from error
    raise SlideError(
        f"{path} is not a slide in a format that can be read, or is incomplete. Give an SVS, NDPI, MRXS, DICOM or "
        f"TIFF file; for another format, {CONVERT}. For an ordinary image, use `histofuse predict`."
    )


def _picture_reader(path: str) -> SlideReader:
    with open(path, "rb") as file:
        try:
            check_header(file)
        except UnreadableImageError as error:
            cause = str(error).partition(": ")[0]  # its advice is for an ordinary image
            raise UnreadableImageError(f"{cause}. If it is a scan, {CONVERT}") from error
    return PictureReader(path)


def _tiff_reader(path: str, is_generic: bool) -> SlideReader:
    with TiffFile(path) as tiff:
        if not tiff.pages:
            raise UnreadableImageError(ENDS_EARLY)
        page = max(islice(tiff.pages, MOST_PAGES), key=lambda own: own.imagewidth * own.imagelength)
        if page.is_ndpi:  # OpenSlide would have known a whole one
            raise UnreadableImageError(ENDS_EARLY)
        layout = layout_of(tiff, page)
        if not layout.order and page.photometric in _GREY:
            raise UnreadableImageError("it is grey, or its channels are not marked as red, green and blue")
        levels = levels_of(layout)
        reader: SlideReader
        if is_generic and _suits_openslide(layout, levels):
            reader = OpenSlideReader(path)
        elif layout.end_of_data > tiff.filehandle.size:
            raise UnreadableImageError(ENDS_EARLY)
        elif layout.order or page.photometric in _COLOUR:
            reader = TiffReader(path, layout, levels)
        else:
            reader = _picture_reader(path)
        reader.scales, reader.left_out = layout.scales(), scans_left_out(layout, levels)
    return reader


def _suits_openslide(layout: Layout, levels: list[list[TiffPage]]) -> bool:
    """Whether it is 8-bit colour in the first page, with its levels in marked pages and in a codec of libtiff's."""
    page = layout.planes[0]
    if layout.order or page.index or page.subifds or page.bitspersample > 8:
        return False
    return all(
        own.compression in _OPENSLIDE_CODECS
        and (own is page or own.is_reduced)
        and not (own.compression == COMPRESSION.JPEG and _misleads_openslide(own))
        for (own,) in levels
    )


def _misleads_openslide(jpeg: TiffPage) -> bool:
    """Bio-Formats calls its JPEG tiles RGB, though they hold YCbCr or one colour each."""
    return jpeg.planarconfig == PLANARCONFIG.SEPARATE or (jpeg.photometric == PHOTOMETRIC.RGB and jpeg.is_jfif)
