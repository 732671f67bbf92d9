"""Any TIFF: which ones are slides, which hold one picture, and its pixels."""

import io
import re
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from histofuse.arrays import Image
from histofuse.errors import UnreadableImageError
from histofuse.images.limits import ENDS_EARLY, WHOLE_SLIDE, check_size, is_within_limits
from histofuse.images.samples import as_displayed, too_many_channels

LARGEST_PYRAMID_AS_IMAGE = 2048  # pixels a side
MOST_PREVIEWS = 32
# How ImageJ and tifffile describe a stack that has only its first page listed.
HIDDEN_STACK = re.compile(r'\nimages=(?!1\n)|"truncated": true')
COLOUR_CHANNELS = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.RGB: 3}


def holds_a_slide(tiff: tifffile.TiffFile) -> bool:
    """Whether it comes from a scanner, is a pyramid larger than a field, or is tiled and too large to read whole."""
    page = tiff.pages.first
    if page.is_ndpi:
        return True
    if not page.is_tiled:
        return False
    if not is_within_limits(page.imagewidth, page.imagelength):
        return True
    from_scanner = page.is_svs or page.is_philips or page.is_scn or page.is_bif
    if not from_scanner and max(page.imagewidth, page.imagelength) <= LARGEST_PYRAMID_AS_IMAGE:
        return False
    second = next(islice(tiff.pages, 1, None), None)
    return second is not None and (from_scanner or (second.is_tiled and second.imagewidth < page.imagewidth))


def open_tiff(file: BinaryIO) -> tifffile.TiffFile:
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
    if page.samplesperpixel > COLOUR_CHANNELS.get(page.photometric, 3) + 1:
        raise UnreadableImageError(too_many_channels(page.samplesperpixel))
    others = list(islice(tiff.pages, 1, MOST_PREVIEWS + 2))
    if page.is_reduced and page.subifds:
        raise UnreadableImageError("the file's first page is only a preview: export it as a plain RGB image")
    is_stack = page.imagedepth > 1 or HIDDEN_STACK.search(page.description)
    if is_stack or len(others) > MOST_PREVIEWS or not all(_is_preview(other, page) for other in others):
        raise UnreadableImageError("the file holds several pages or planes: save each as its own RGB image")
    return tiff


def decode_tiff(content: bytes) -> Image:
    with open_tiff(io.BytesIO(content)) as tiff:
        page = tiff.pages.first
        if any(start + size > len(content) for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)):
            raise UnreadableImageError(ENDS_EARLY)
        decodes_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        if page.photometric not in COLOUR_CHANNELS and not decodes_to_rgb:
            from histofuse.images.pillow_formats import decode_with_pillow

            return decode_with_pillow(content, "TIFF")
        # The stored shape is (planes, depth, rows, columns, interleaved samples).
        stored = page.asarray(squeeze=False, maxworkers=1)
        samples = np.moveaxis(stored[:, 0, ..., 0], 0, -1) if len(stored) > 1 else stored[0, 0]
        return as_displayed(
            _without_padding(samples, page),
            bits=page.bitspersample if page.bitspersample != 8 * samples.itemsize else None,
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
            profile=page.iccprofile,
            orientation=page.tags.valueof("Orientation", 1),
        )


def _is_preview(other: tifffile.TiffPage, page: tifffile.TiffPage) -> bool:
    """Whether a page is marked as a reduced copy, or has the shape of one."""
    scale = other.imagewidth / page.imagewidth
    return other.is_reduced or (scale <= 0.6 and abs(other.imagelength - scale * page.imagelength) <= 2)


def _without_padding(samples: Any, page: tifffile.TiffPage) -> Any:
    """Drop a last channel of no stated meaning if it is flat. If it varies it is a measurement, and not alpha.

    OpenCV states nothing at all of its alpha channel, which is known by being mostly clear or opaque.
    """
    if EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        if not np.ptp(samples[..., -1]):
            return samples[..., :-1]
    elif page.extrasamples or samples.shape[2] not in (2, 4) or _is_mostly_extreme(samples[..., -1]):
        return samples
    raise UnreadableImageError(too_many_channels(samples.shape[2]))


def _is_mostly_extreme(channel: Any) -> bool:
    return bool(np.mean((channel == 0) | (channel == channel.max())) > 0.8)
