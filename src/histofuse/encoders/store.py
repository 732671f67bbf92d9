"""Pretrained networks, from a shipped graph or exported by PyTorch, and kept in the cache."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache

import xxhash

from histofuse.encoders.catalogue import ENCODERS, entry_of, local_weights
from histofuse.encoders.network import EXPORT_VERSION, Architecture, Network
from histofuse.errors import HistofuseError, MissingExtraError, RecipeError, UnknownEncoderError, suggestion
from histofuse.extras import has_extra, needs_extra
from histofuse.progress import log
from histofuse.storage import keep, kept

_PARTS = (".facts", ".graph", ".weights")


def cut_encoder(
    encoder: str, layers: Sequence[str], size: int | None = None, architecture: str | None = None
) -> Network:
    """A pretrained network that computes `layers` and nothing after them."""
    entry = entry_of(encoder)
    identity = repr((EXPORT_VERSION, entry, _local_content(entry.source), tuple(layers), size, architecture))
    stem = xxhash.xxh3_128_hexdigest(identity.encode())
    if network := _read(stem):
        return network
    try:
        network = _prepared(encoder, layers, size, architecture)
    except ValueError as error:  # a Network checks its own limits
        raise RecipeError(f"cannot use {encoder}: {error}. Try a smaller size or a later layer.") from error
    _write(stem, network)
    return network


def require_cuttable(encoder: str, layers: Sequence[str], architecture: str | None = None) -> None:
    """Refuse a cut that needs PyTorch where there is none. Nothing is downloaded."""
    if not has_extra("torch"):
        offered = _offered(encoder, architecture)
        if others := [layer for layer in layers if layer not in offered]:
            raise _refusal(encoder, others[0], offered)


@cache
def _offered(encoder: str, architecture: str | None) -> list[str]:
    from histofuse.encoders.shipped import shipped_layers

    return [] if architecture else shipped_layers(encoder)


def _prepared(encoder: str, layers: Sequence[str], size: int | None, architecture: str | None) -> Network:
    from histofuse.encoders.shipped import shipped_network

    require_cuttable(encoder, layers, architecture)
    log.info("Preparing %s; this is done once", encoder)
    if set(layers) <= set(_offered(encoder, architecture)):
        return shipped_network(encoder, layers, size)
    from histofuse.encoders.pytorch.cutting import CutNetwork
    from histofuse.encoders.pytorch.export import export
    from histofuse.encoders.pytorch.pretrained import load_pretrained

    return export(CutNetwork(*load_pretrained(encoder, size, architecture), layers))


def _refusal(encoder: str, layer: str, offered: Sequence[str]) -> HistofuseError:
    """Without PyTorch a name cannot be told from a slip of the pen, so the error allows for both."""
    if offered:
        advice = f"{suggestion(layer, offered)} {needs_extra('torch', 'Any other layer')}"
        return MissingExtraError(f"the graph of {encoder} that comes with histofuse has no layer '{layer}'. {advice}")
    if encoder in ENCODERS or "/" in encoder or local_weights(encoder):
        return MissingExtraError(needs_extra("torch", f"the encoder {encoder}"))
    message = f"'{encoder}' is no known encoder. {suggestion(encoder, ENCODERS)}"
    return UnknownEncoderError(message, encoder, needs_extra("torch", "A timm model"))


def _local_content(source: str) -> str:
    """Local weights can change under their name, so they are known by what they hold."""
    if not (path := local_weights(source)):
        return ""
    files = sorted(path.iterdir()) if path.is_dir() else [path, *sorted(path.parent.glob("*config.json"))]
    digest = xxhash.xxh3_128()
    for file in files:
        if file.suffix in (".safetensors", ".json"):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _read(stem: str) -> Network | None:
    described, graph, weights = (kept("networks", stem + suffix) for suffix in _PARTS)
    if not (described and graph and weights):
        return None
    architecture, layers, shapes = json.loads(described)
    return Network(Architecture(**architecture), tuple(layers), tuple(map(tuple, shapes)), graph, weights)


def _write(stem: str, network: Network) -> None:
    described = json.dumps([asdict(network.architecture), network.layers, network.shapes]).encode()
    for suffix, content in zip(_PARTS, (described, network.graph, network.weights), strict=True):
        keep("networks", stem + suffix, content)
