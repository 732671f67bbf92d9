"""Which files under some paths are images, and which are whole slides."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import TypeAlias

from histofuse.errors import DataError
from histofuse.images.formats import format_of_file
from histofuse.images.limits import LARGEST_FIELD, is_within_limits

PathName: TypeAlias = str | os.PathLike[str]

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".qptiff")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".webp", ".gif", ".jp2", ".j2k", *TIFF_SUFFIXES)
SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".avs", ".czi", ".dcm")
# Listed so that they are reported as unreadable, and not passed over in silence.
FOREIGN_SLIDE_SUFFIXES = (".vsi", ".isyntax", ".kfb", ".sdpc")
FOREIGN_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".ppm", ".pgm", ".psd", ".nd2", ".lif", *FOREIGN_SLIDE_SUFFIXES)
SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information", "@eadir"}
_LISTED_SUFFIXES = PICTURE_SUFFIXES + SLIDE_SUFFIXES + FOREIGN_SUFFIXES
_PAGES_TRIED = 4  # a label and an overview may come first
_EXTENSION = re.compile(r"\.[A-Za-z]")  # "case 12.5" has none


def is_hidden_name(name: str) -> bool:
    """Whether a file or folder is hidden, or belongs to an operating system."""
    return name.startswith(".") or name.lower() in SYSTEM_NAMES or name == "DICOMDIR"


def is_image_file(path: str) -> bool:
    """Whether a file, found in a folder, is meant as an image or a slide."""
    return path.lower().endswith(_LISTED_SUFFIXES) or _format_if_no_extension(path) is not None


def _format_if_no_extension(path: str) -> str | None:
    """An unknown extension is not looked into: a.png.bak is a copy, and a slide's Data0001.dat a part."""
    return None if _EXTENSION.search(os.path.basename(path)) else format_of_file(path)


def has_slide_name(path: str) -> bool:
    return path.lower().endswith(SLIDE_SUFFIXES)


def is_slide(path: PathName) -> bool:
    """Whether a file is a whole slide: by its extension, or for a TIFF by its header. False if it cannot be read."""
    name = os.fspath(path)
    if has_slide_name(name):
        return True
    if name.lower().endswith(PICTURE_SUFFIXES) and not name.lower().endswith(TIFF_SUFFIXES):
        return False
    if not os.path.isfile(name):
        return False
    from tifffile import TiffFile

    from histofuse.images.tiff import holds_a_slide

    try:
        with open(name, "rb") as file:
            tiff = TiffFile(file)
            return holds_a_slide(tiff) or not is_within_limits(
                tiff.pages.first.imagewidth, tiff.pages.first.imagelength
            )
    except Exception:  # whatever is wrong with the file is reported when it is read
        return False


def might_be_slide(path: PathName) -> bool:
    """Where slides are expected: also any picture larger than a field, and a TIFF that is tiled, missing or broken."""
    name, kind = os.fspath(path).lower(), _format_if_no_extension(os.fspath(path))
    if not name.endswith(TIFF_SUFFIXES) and kind != "TIFF":
        return name.endswith(SLIDE_SUFFIXES + FOREIGN_SLIDE_SUFFIXES) or kind == "DICOM" or is_large_picture(path)
    from tifffile import TiffFile

    try:
        with TiffFile(path) as tiff:
            pages = islice(tiff.pages, 1, _PAGES_TRIED)
            return any(
                page.is_tiled or max(page.imagewidth, page.imagelength) > LARGEST_FIELD
                for page in (tiff.pages.first, *pages)
            )
    except Exception:
        return True


def is_tiled_scan(path: PathName) -> bool:
    """Whether a file is a tiled TIFF larger than a microscope's field. No camera writes one."""
    from tifffile import TiffFile

    with suppress(Exception), TiffFile(path) as tiff:
        page = tiff.pages.first
        return bool(page.is_tiled and max(page.imagewidth, page.imagelength) > LARGEST_FIELD)
    return False


def is_large_picture(path: PathName) -> bool:
    """Whether a file, such as a JPEG, is larger than a microscope's field and may be a scan."""
    import PIL.Image

    if not (kind := format_of_file(os.fspath(path))):
        return False
    try:
        with PIL.Image.open(path, formats=[kind]) as picture:
            return max(picture.size) > LARGEST_FIELD
    except Exception as error:
        return isinstance(error, PIL.Image.DecompressionBombError)


def walk_files(folder: PathName) -> Iterator[str]:
    """The path of every file under a folder that is not hidden, in order of name.

    Links are followed, except into a folder that is being walked or that holds it. A broken link counts as a file.
    """
    root = Path(folder).resolve()
    return _walk(os.fspath(folder), frozenset(_identity(parent) for parent in root.parents))


def find_images(paths: Iterable[PathName] | PathName) -> list[Path]:
    """Each file that is named, and the images and slides under each folder, once each."""
    given = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    found: list[str] = []
    for path in given:
        if os.path.isdir(path):
            found += filter(is_image_file, walk_files(path))
        elif os.path.lexists(path):
            found.append(path)
        else:
            raise DataError(f"{path} does not exist. Check the path.")
    if not found:
        raise DataError(
            f"no images in {', '.join(given) or 'the paths given'}. Give image files, or a folder that holds "
            "PNG, TIFF, JPEG, BMP or WebP files."
        )
    images = [Path(file) for file in found]
    return images if len(given) == 1 else list(dict.fromkeys(images))


def _identity(folder: PathName) -> tuple[int, int]:
    status = os.stat(folder)
    return status.st_dev, status.st_ino


def _walk(folder: str, above: frozenset[tuple[int, int]]) -> Iterator[str]:
    try:
        identity = _identity(folder)
        if identity in above:
            return
        with os.scandir(folder) as listed:
            entries = sorted(listed, key=attrgetter("name"))
    except OSError as error:
        raise DataError(f"cannot list {folder}: {error.strerror}. Check the path and its permissions.") from error
    for entry in entries:
        if is_hidden_name(entry.name):
            continue
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            yield from _walk(entry.path, above | {identity})
        else:
            yield entry.path
