"""Made-up slides that OpenSlide reads, written a tile at a time so that any size is cheap."""

from collections import defaultdict
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

TILE = 256
GLASS = (243, 242, 244)
WIDE_GAMUT = imagecodecs.cms_profile("adobergb")


def stained_patch(shape, seed=0):
    """Noise in the colours of H&E, different for each seed."""
    chance = np.random.default_rng(seed)
    colour = chance.integers((150, 60, 140), (210, 120, 200))
    return (colour + chance.integers(-30, 30, (*shape, 3))).astype(np.uint8)


def write_slide(
    path,
    size,
    patches=None,
    *,
    mpp=0.5,
    downsamples=(1, 4, 16),
    background=GLASS,
    jpeg=False,
    profile=None,
    offset=None,
):
    """Write a pyramidal tiled TIFF of `size` (width, height), and return its path.

    patches     {(x, y): RGB array}, by top left corner; one array may be placed many times
    mpp         microns a pixel, or None to state no resolution
    background  a colour, or None to leave out the tiles that no patch touches, which read as transparent
                (OpenSlide may then give the box around the other tiles as the scan region)
    jpeg        compress as scanners do; otherwise the pixels read back exactly
    profile     an ICC profile
    offset      (x, y) of the scan region on a larger slide, in Leica's format; patches count from that corner
    """
    sizes = [tuple(max(1, int(side / downsample)) for side in size) for downsample in downsamples]
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for level, (downsample, (width, height)) in enumerate(zip(downsamples, sizes, strict=True)):
            scale = (downsample,) * 2 if downsample % 1 == 0 else (size[0] / width, size[1] / height)
            writer.write(
                _tiles((width, height), scale, patches or {}, background, jpeg),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg" if jpeg else "zlib",
                photometric="ycbcr" if jpeg else "rgb",
                subsampling=(2, 2) if jpeg else None,
                subfiletype=1 if level else 0,
                resolution=(1e4 / mpp / downsample,) * 2 if mpp else None,
                resolutionunit="centimeter" if mpp else None,
                iccprofile=profile,
                description=_leica_description(sizes, offset, mpp) if offset and not level else None,
                metadata=None,
            )
    return Path(path)


def damage_tile(path, x, y, level=0):
    """Overwrite the stored tile that holds pixel (x, y) of a level."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[level]
        index = y // TILE * page.chunked[1] + x // TILE
        start, length = page.dataoffsets[index], page.databytecounts[index]
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(b"\xff" * length)


def _tiles(size, scale, patches, background, jpeg):
    def encoded(tile):
        if jpeg:
            return imagecodecs.jpeg8_encode(tile, level=90, subsampling="420")
        return imagecodecs.deflate_encode(tile, level=1)

    by_tile, shrunk = defaultdict(list), {}
    for (x, y), patch in patches.items():
        left, top = round(x / scale[0]), round(y / scale[1])
        width = max(1, round((x + patch.shape[1]) / scale[0]) - left)
        height = max(1, round((y + patch.shape[0]) / scale[1]) - top)
        if (key := (id(patch), width, height)) not in shrunk:
            shrunk[key] = cv2.resize(patch, (width, height), interpolation=cv2.INTER_AREA)
        for row in range(top // TILE, (top + height - 1) // TILE + 1):
            for column in range(left // TILE, (left + width - 1) // TILE + 1):
                by_tile[row, column].append((left - column * TILE, top - row * TILE, shrunk[key]))

    glass = np.full((TILE, TILE, 3), background or GLASS, np.uint8)
    empty = encoded(glass) if background else b""
    for place in np.ndindex(-(-size[1] // TILE), -(-size[0] // TILE)):
        if place not in by_tile:
            yield empty
            continue
        tile = glass.copy()
        for left, top, patch in by_tile[place]:
            part = patch[max(0, -top) : TILE - top, max(0, -left) : TILE - left]
            tile[max(0, top) :, max(0, left) :][: part.shape[0], : part.shape[1]] = part
        yield encoded(tile)


def _leica_description(sizes, offset, mpp):
    width, height, x, y = (round(pixels * mpp * 1000) for pixels in (*sizes[0], *offset))  # nanometres
    levels = "".join(f'<dimension sizeX="{w}" sizeY="{h}" r="{n}" ifd="{n}"/>' for n, (w, h) in enumerate(sizes))
    return (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{width + 2 * x}" sizeY="{height + 2 * y}"><image><pixels>{levels}</pixels>'
        f'<view sizeX="{width}" sizeY="{height}" offsetX="{x}" offsetY="{y}"/>'
        "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
        "<illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>"
        "</scanSettings></image></collection></scn>"
    )
