"""What a TIFF's tags and its OME or ImageJ description say of a picture: its pages, colours, depth and scale."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from histofuse.errors import UnreadableImageError
from histofuse.images.plain_xml import parse_xml

MOST_PAGES = 100
SEVERAL_PLANES = "the file holds several pages or planes: save each as its own RGB image"
FLUORESCENCE = "its channels are fluorescence, and not the colours of a bright field"
DARK_FIELD = 0.2  # of the brightest value, for the median pixel
MICRONS = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00B5m", "micron", "microns"), 1.0),
    "pm": 1e-6,
    "Å": 1e-4,
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
    "dm": 1e5,
    "m": 1e6,
    "in": 25_400.0,
    "inch": 25_400.0,
}
_TAG_MICRONS = {RESUNIT.INCH: 25_400.0, RESUNIT.CENTIMETER: 1e4, RESUNIT.MILLIMETER: 1e3, RESUNIT.MICROMETER: 1.0}
# How ImageJ and tifffile describe a stack that has only its first page listed.
_HIDDEN_STACK = re.compile(r'\nimages=(?!1\n)|"truncated": true')
_NO_NAME = re.compile(r"((channel|ch|c)?[\W\d_]*)", re.IGNORECASE)
_BESIDE_THE_SCAN = re.compile("label|macro|overview|thumbnail|preview", re.IGNORECASE)
_OME_COLOURS = {0xFF0000: "r", 0x00FF00: "g", 0x0000FF: "b"}
_COLOUR_NAMES = {"red": "r", "green": "g", "blue": "b"}


@dataclass(frozen=True)
class Layout:
    """One picture in a TIFF file."""

    planes: list[TiffPage]  # its page, or one for each colour
    order: list[int] | None  # where red, green and blue are, if the description lists them as channels
    bits: int | None  # the depth that is stated
    pixels: Element  # its OME description, which may be empty
    other_pages: list[TiffPage]
    scan_sizes: list[tuple[int, int]] | None  # of the OME images that are no label or overview

    def scales(self) -> list[tuple[float, float]]:
        """Each statement of microns a pixel, across and down, the most trusted first."""
        return _scales(self.planes[0].parent, self.planes[0], self.pixels)

    @property
    def end_of_data(self) -> int:
        return max(int(np.add(page.dataoffsets, page.databytecounts).max()) for page in self.planes)

    def joined(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Samples of shape (rows, columns, channels), from those of each stored plane."""
        samples = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        return samples[..., self.order] if self.order and self.order != [0, 1, 2] else samples


def layout_of(tiff: TiffFile, page: TiffPage) -> Layout:
    """Describe the picture that starts at a page. Stacks and fluorescence are refused."""
    pages = list(islice(tiff.pages, MOST_PAGES + 1))
    planes = [own for own in pages if own.index == page.index or (size_of(own) == size_of(page) and not own.is_reduced)]
    images = _ome_images(tiff)
    pixels = next((own for _, own in images if _ome_size(own) == size_of(page)), Element("Pixels"))
    order = _colour_order(tiff, pixels, page)
    channels = sum(own.samplesperpixel for own in planes)
    order = order if channels == 3 else None
    is_stack = page.imagedepth > 1 or any(pixels.get(f"Size{axis}", "1") != "1" for axis in "ZT")
    if (
        is_stack
        or len(pages) > MOST_PAGES
        or (not order and (len(planes) > 1 or _HIDDEN_STACK.search(page.description)))
    ):
        raise UnreadableImageError(SEVERAL_PLANES)
    return Layout(
        planes,
        order,
        _stated_bits(page, pixels),
        pixels,
        [own for own in pages if own.index not in {plane.index for plane in planes}],
        [_ome_size(own) for name, own in images if not _BESIDE_THE_SCAN.search(name) or own is pixels] or None,
    )


def size_of(page: TiffPage) -> tuple[int, int]:
    return page.imagewidth, page.imagelength


def is_reduction(other: TiffPage, page: TiffPage) -> bool:
    """Whether a page has the shape of a reduced copy of another."""
    longer = int(page.imagelength > page.imagewidth)
    scale = size_of(other)[longer] / size_of(page)[longer]
    return scale <= 0.6 and abs(size_of(other)[1 - longer] - scale * size_of(page)[1 - longer]) <= 2


def refuse_dark_field(samples: NDArray[Any]) -> None:
    """Refuse channels that are mostly dark: fluorescence is shown in red, green and blue too. Zero is unscanned."""
    pixels = samples.reshape(-1, 3)[:: 1 + samples.size // 300_000]
    lit = pixels[pixels.any(axis=1)]
    if len(lit) and np.median(lit.mean(axis=1)) < DARK_FIELD * np.percentile(lit, 99.9):
        raise UnreadableImageError(FLUORESCENCE)


def _ome_images(tiff: TiffFile) -> list[tuple[str, Element]]:
    """Each image's name and Pixels element. A description that cannot be parsed says nothing."""
    with suppress(ValueError):
        images = parse_xml(tiff.ome_metadata).findall("Image") if tiff.is_ome else []
        return [(image.get("Name", ""), pixels) for image in images for pixels in image.findall("Pixels")]
    return []


def _ome_size(pixels: Element) -> tuple[int, int]:
    return int(pixels.get("SizeX", 0)), int(pixels.get("SizeY", 0))


def _colour_order(tiff: TiffFile, pixels: Element, page: TiffPage) -> list[int] | None:
    """Find red, green and blue among three channels: by name or, if they have no names, by their display colours."""
    channels = pixels.findall("Channel")
    if len(channels) == 3:
        if any(own.get("Fluor") or "fluorescence" in _lighting(own) for own in channels):
            raise UnreadableImageError(FLUORESCENCE)
        names = [own.get("Name", "") for own in channels]
        shown = [_OME_COLOURS.get(int(own.get("Color", 0)) >> 8 & 0xFFFFFF, "") for own in channels]
    elif (imagej := tiff.imagej_metadata or {}).get("channels") == imagej.get("images") == 3:
        names = list(imagej.get("Labels", ()))
        tables = [np.flatnonzero(table[:, -1]) for table in imagej.get("LUTs", ())]
        shown = ["".join("rgb"[lit] for lit in table) for table in tables]
        shown = shown or list("rgb" if imagej.get("mode") == "composite" else "")
    else:
        return None
    named = [_COLOUR_NAMES.get(name, name) for name in (name.strip().lower() for name in names)]
    for marks in (named, shown if all(map(_NO_NAME.fullmatch, names)) else []):
        if sorted(marks) == ["b", "g", "r"]:
            return [marks.index(colour) for colour in "rgb"]
    return [0, 1, 2] if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else None


def _lighting(channel: Element) -> str:
    return f"{channel.get('ContrastMethod')} {channel.get('IlluminationType')}".lower()


def _stated_bits(page: TiffPage, pixels: Element) -> int | None:
    """The least depth that is stated. A greatest value counts only if it is a depth's: some writers give the data's."""
    if page.dtype is None or page.dtype.itemsize == 1:
        return page.bitspersample if page.bitspersample < 8 else None
    stated = [page.bitspersample] if page.bitspersample < 8 * page.dtype.itemsize else []
    if page.dtype.kind != "f" and pixels.get("SignificantBits", "").isdigit():
        stated.append(int(pixels.attrib["SignificantBits"]))
    for tag in ("MaxSampleValue", "SMaxSampleValue"):
        white = np.max(page.tags.valueof(tag, 0))
        stated += [bits for bits in range(8, 33) if white in (2**bits - 1, 2**bits)]
    return min(filter(None, stated), default=None)


def _scales(tiff: TiffFile, page: TiffPage, pixels: Element) -> list[tuple[float, float]]:
    def ome(axis: str) -> float:
        return float(pixels.attrib[f"PhysicalSize{axis}"]) * MICRONS[pixels.get(f"PhysicalSize{axis}Unit", "µm")]

    def aperio(_: str) -> float:
        return float(re.findall(r"\|MPP = ([\d.]+)", page.description)[0])

    def tags(axis: str) -> float:
        count, length = page.tags[f"{axis}Resolution"].value
        unit = (tiff.imagej_metadata or {}).get("unit", "")
        return (MICRONS.get(unit) or _TAG_MICRONS[page.resolutionunit]) * length / count

    scales = []
    for statement in (ome, aperio, tags):
        with suppress(LookupError, ValueError, ZeroDivisionError):
            scales.append((statement("X"), statement("Y")))
    return scales
