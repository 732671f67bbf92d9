"""Exported networks in the cache, so that only the first use of an encoder imports torch."""

import json
from collections.abc import Sequence
from dataclasses import asdict

import xxhash

from histofuse.encoders.catalogue import entry_of, local_weights
from histofuse.encoders.network import Architecture, Network
from histofuse.progress import log
from histofuse.storage import keep, kept

EXPORT_VERSION = 1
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
    log.info("Preparing %s; this is done once", encoder)
    from histofuse.encoders.cutting import CutNetwork
    from histofuse.encoders.export import export
    from histofuse.encoders.pretrained import load_pretrained

    network = export(CutNetwork(*load_pretrained(encoder, size, architecture), layers))
    _write(stem, network)
    return network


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
