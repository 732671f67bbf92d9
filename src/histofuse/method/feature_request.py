"""Names of descriptors and encoders become blocks, through the same checks as a recipe's."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from histofuse.descriptors import DESCRIPTORS
from histofuse.encoders.catalogue import ENCODERS
from histofuse.errors import OptionError, UnknownEncoderError, suggestion
from histofuse.extraction.blocks import Block, Described, Pixels
from histofuse.extraction.options import Compute
from histofuse.method.method import methods_for
from histofuse.recipe.loading import split_settings, validated

_FITTED = {"scale", "pca", "weight", "finetune", "most_zoom"}


def requested_blocks(
    features: Sequence[str], channels: str, convention: str, prepare: Sequence[str], compute: Compute
) -> tuple[list[Block], list[str]]:
    """The blocks, and the name of each of their columns."""
    settings = [_settings(feature, channels, convention) for feature in features]
    if not settings:
        raise OptionError(f"no feature was asked for. Pass --feature with an encoder, or: {', '.join(DESCRIPTORS)}.")
    recipe = validated(
        {"name": "of these features", "prepare": prepare, "features": dict(zip(features, settings, strict=True))}
    )
    try:
        (method,) = methods_for([recipe], [], compute)
    except UnknownEncoderError as error:
        advice = suggestion(error.name, [*DESCRIPTORS, *ENCODERS])
        raise OptionError(f"'{error.name}' is no descriptor or encoder. {advice} {error.caveat}".rstrip()) from error
    blocks, names = [method.block(feature) for feature in features], []
    for block, own in zip(blocks, settings, strict=True):
        assert not isinstance(block.extractor, Pixels)
        prefix = "" if isinstance(block.extractor, Described) else f"{Path(own['encoder']).name}."
        names += [prefix + name for name in block.extractor.names()]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise OptionError(f"two features would both have a column {repeated[0]}. Ask for them in separate runs.")
    return blocks, names


def _settings(feature: str, channels: str, convention: str) -> dict[str, Any]:
    name, changes = split_settings(feature)
    own = dict(changes)
    if fitted := _FITTED & own.keys():
        raise OptionError(f"'{min(fitted)}' is fitted to a cohort, so it belongs in a recipe. Leave it out here.")
    if descriptor := DESCRIPTORS.get(name.lower()):
        return {
            "descriptor": name,
            "channels": channels if descriptor.takes_channels else "rgb",
            "convention": convention,
        } | own
    return {"encoder": name} | own
