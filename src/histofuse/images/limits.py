"""How large an ordinary image may be, and the causes that several readers give."""

from histofuse.errors import UnreadableImageError

MAX_PIXELS = 150_000_000
MAX_SIDE = 32_000  # OpenCV's geometry stops at 32,767
MAX_FILE_BYTES = 2_000_000_000
LARGEST_FIELD = 2048  # pixels a side: a larger picture may be a scan

ENDS_EARLY = "the file ends early"
WHOLE_SLIDE = "this is a whole slide: use `histofuse slide`"
TOO_LARGE = f"the limit is {MAX_PIXELS:,} pixels and {MAX_SIDE:,} a side: crop it, or use `histofuse slide`"


def is_within_limits(width: int, height: int) -> bool:
    return width * height <= MAX_PIXELS and max(width, height) <= MAX_SIDE


def check_size(width: int, height: int) -> None:
    """Refuse an image from the size that its header states."""
    if width < 1 or height < 1:
        raise UnreadableImageError("the image has no pixels")
    if not is_within_limits(width, height):
        raise UnreadableImageError(f"the image is {width:,} × {height:,} pixels and {TOO_LARGE}")
