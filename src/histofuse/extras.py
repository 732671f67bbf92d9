"""The optional parts of an install, and the error for work that needs one that is absent."""

from importlib.util import find_spec

from histofuse.errors import MissingExtraError

_TORCH = ("torch", "torchvision", "timm", "onnxscript")
MODULES_OF_EXTRAS = {"cluster": ("distributed",), "torch": _TORCH, "transformers": (*_TORCH, "transformers")}


def has_extra(extra: str) -> bool:
    """Whether an extra is installed. Nothing is imported to find out."""
    return all(map(find_spec, MODULES_OF_EXTRAS[extra]))


def needs_extra(extra: str, work: str) -> str:
    """One line that says what needs an extra, and gives the command that installs it."""
    return f"{work} needs the extra '{extra}'. Install it: pip install \"histofuse[{extra}]\""


def require_extra(extra: str, work: str) -> None:
    """Refuse `work`, such as "training a network", unless the extra is installed."""
    if not has_extra(extra):
        raise MissingExtraError(needs_extra(extra, work))
