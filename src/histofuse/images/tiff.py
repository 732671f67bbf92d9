"""Any TIFF: which ones are slides, which hold one picture, and its pixels."""

import io
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, LARGEST_FIELD, WHOLE_SLIDE, check_size, is_within_limits
from histofuse.images.samples import Decoded, as_displayed, too_many_channels
from histofuse.images.tiff_layout import MOST_PAGES, SEVERAL_PLANES, Layout, is_reduction, layout_of, refuse_dark_field

COLOUR_CHANNELS = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.RGB: 3}


def holds_a_slide(tiff: tifffile.TiffFile) -> bool:
    """Whether it comes from a scanner, is a pyramid larger than a field, or is tiled and too large to read whole."""
    page = tiff.pages.first
    if page.is_ndpi:
        return True
    if page.is_tiled and not is_within_limits(page.imagewidth, page.imagelength):
        return True
    pages = list(islice(tiff.pages, MOST_PAGES))
    if page.is_tiled and len(pages) > 1 and (page.is_svs or page.is_philips or page.is_scn or page.is_bif):
        return True
    page = max(pages, key=lambda own: own.imagewidth * own.imagelength)  # a label may come first
    if max(page.imagewidth, page.imagelength) <= LARGEST_FIELD:
        return False
    if any(own.imagewidth < page.imagewidth and (page.is_tiled or tiff.is_ome) for own in page.pages or ()):
        return True
    return page.is_tiled and any(own.is_tiled and own.imagewidth < page.imagewidth for own in pages)


def decodes_to_colours(page: tifffile.TiffPage) -> bool:
    """Whether tifffile gives a page's samples as grey or RGB."""
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    return is_jpeg or page.photometric in COLOUR_CHANNELS


def check_codec(page: tifffile.TiffPage) -> None:
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise UnreadableImageError(f"its compression, {name}, cannot be read: save it with LZW, zlib or JPEG")


def open_tiff(file: BinaryIO) -> Layout:
    """Read the header, and refuse what is not one picture of an ordinary size."""
    tiff = tifffile.TiffFile(file)
    if not tiff.pages:
        raise UnreadableImageError(ENDS_EARLY)
    if holds_a_slide(tiff):
        raise UnreadableImageError(WHOLE_SLIDE)
    page = tiff.pages.first
    check_size(page.imagewidth, page.imagelength)
    if page.is_tiled:
        check_size(page.tilewidth, page.tilelength * page.tiledepth)
    if page.is_reduced and page.subifds:
        raise UnreadableImageError("the file's first page is only a preview: export it as a plain RGB image")
    layout = layout_of(tiff, page)
    if not layout.order and page.samplesperpixel > COLOUR_CHANNELS.get(page.photometric, 3) + 1:
        raise UnreadableImageError(too_many_channels(page.samplesperpixel))
    if not all(other.is_reduced or is_reduction(other, page) for other in layout.other_pages):
        raise UnreadableImageError(SEVERAL_PLANES)
    return layout


def decode_tiff(content: bytes) -> Decoded:
    layout = open_tiff(io.BytesIO(content))
    page = layout.planes[0]
    if layout.end_of_data > len(content):
        raise UnreadableImageError(ENDS_EARLY)
    if not decodes_to_colours(page):
        from histofuse.images.pillow_formats import decode_with_pillow

        return decode_with_pillow(content, "TIFF")
    check_codec(page)
    # The stored shape is (planes, depth, rows, columns, interleaved samples).
    samples = layout.joined(
        [plane for own in layout.planes for plane in own.asarray(squeeze=False, maxworkers=1)[:, 0]]
    )
    if layout.order:
        refuse_dark_field(samples)
    return as_displayed(
        samples if layout.order else _without_padding(samples, page),
        bits=layout.bits,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        profile=page.iccprofile,
        orientation=page.tags.valueof("Orientation", 1),
    )


def _without_padding(samples: Any, page: tifffile.TiffPage) -> Any:
    """Drop a last channel of no stated meaning if it is flat. If it varies it is a measurement, and not alpha.

    OpenCV states nothing at all of its alpha channel, which is known by being mostly clear or opaque.
    """
    if page.photometric == PHOTOMETRIC.RGB and samples.shape[2] == 3:  # QuPath marks deep green and blue as extra
        return samples
    if EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        if not np.ptp(samples[..., -1]):
            return samples[..., :-1]
    elif page.extrasamples or samples.shape[2] not in (2, 4) or _is_mostly_extreme(samples[..., -1]):
        return samples
    raise UnreadableImageError(too_many_channels(samples.shape[2]))


def _is_mostly_extreme(channel: Any) -> bool:
    return bool(np.mean((channel == 0) | (channel == channel.max())) > 0.8)
