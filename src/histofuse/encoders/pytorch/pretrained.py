"""Find an encoder's weights and config, and load them. A failure is an error, never random weights."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from histofuse.encoders.catalogue import ENCODERS, Entry, entry_of, local_weights
from histofuse.encoders.hub import NO_SAFETENSORS, download_failure, hub_file
from histofuse.encoders.network import IMAGENET_DEVIATION, IMAGENET_MEAN, Architecture
from histofuse.encoders.pytorch.backbones import build_backbone, import_transformers, timm_arguments
from histofuse.encoders.pytorch.devices import TORCH_LOCK
from histofuse.errors import MissingExtraError, UnknownEncoderError, WeightsError, suggestion
from histofuse.storage import user_path

Loaded = tuple[Architecture, nn.Module]
Fetch = Callable[[str], Path]


def load_pretrained(encoder: str, size: int | None = None, architecture: str | None = None) -> Loaded:
    """The network of a short name, timm name, hub id, local folder or local safetensors file."""
    entry = entry_of(encoder)
    entry = replace(entry, size=size or entry.size, architecture=architecture or entry.architecture)
    try:
        described, backbone = _load(entry)
    except (MissingExtraError, WeightsError):
        raise
    except Exception as error:  # the libraries raise many kinds for a file that does not fit
        cause = " ".join(str(error).split())[:300]
        raise WeightsError(f"cannot load the encoder {encoder}: {cause}\nCheck its weights and config.") from error
    mean, deviation = entry.mean or described.mean, entry.deviation or described.deviation
    return replace(described, aliases=entry.aliases, mean=mean, deviation=deviation), backbone.eval()


def _load(entry: Entry) -> Loaded:
    if entry.source.startswith("torchvision:"):
        return _from_torchvision(entry)
    local = user_path(entry.source)
    if local.is_dir() and local_weights(entry.source):
        if not (local / entry.file).is_file():
            raise WeightsError(f"{local} has no {entry.file}.\n{NO_SAFETENSORS}")
        return _from_files(entry, local.joinpath)
    if local.suffix == ".safetensors":
        if not local.is_file():
            raise WeightsError(f"there is no file {local}. Check the encoder's path.")
        if entry.architecture:
            return _from_timm(entry, {"num_classes": 0}, local)
        if not local.with_name("config.json").is_file():
            raise WeightsError(
                f"{local} does not say which network it is for. Put its config.json beside it, "
                "or name a timm model in the block's `architecture` setting."
            )
        return _from_files(replace(entry, file=local.name), local.parent.joinpath)
    if local.is_dir() and "/" in entry.source:
        raise WeightsError(f"{local} has no config.json. Give a folder with one, or a .safetensors file.")
    repository = entry.source.removeprefix("hf-hub:") if "/" in entry.source else _timm_repository(entry.source)
    return _from_files(entry, partial(hub_file, repository))


def _timm_repository(name: str) -> str:
    import timm

    if timm.is_model(name) and (repository := timm.models.get_pretrained_cfg(name).hf_hub_id):
        return str(repository)
    advice = suggestion(name, ENCODERS)
    raise UnknownEncoderError(f"'{name}' is no known encoder, timm model, hub id or local file. {advice}", name)


def _from_files(entry: Entry, fetch: Fetch) -> Loaded:
    config = json.loads(fetch("config.json").read_bytes())
    if "model_type" in config and "architecture" not in config:
        return _from_transformers(entry, config, fetch)
    return _from_timm(entry, config, fetch(entry.file))


def _from_timm(entry: Entry, config: dict[str, Any], weights: Path) -> Loaded:
    import timm

    tagged = entry.architecture or config["architecture"]
    name = tagged.partition(".")[0]
    if not timm.is_model(name):
        raise WeightsError(f"timm has no model '{name}'. Check the name, or upgrade timm.")
    registered = timm.models.get_pretrained_cfg(tagged)
    facts = registered.to_dict() | config.get("pretrained_cfg", {})
    size = entry.size or facts["input_size"][-1]
    classes = config.get("num_classes", 0)
    arguments = {"num_classes": classes, **config.get("model_args", {}), **entry.arguments}
    # A config may call a transformer's size free because it can resample its positions at each call.
    # That cannot be exported, so they are resampled once, as the weights load.
    if registered.fixed_input_size or facts["fixed_input_size"] or "img_size" in arguments:
        arguments["img_size"] = size
        arguments.pop("dynamic_img_size", None)
    overlay = {"file": str(weights), "custom_load": False, "num_classes": classes or facts["num_classes"]}
    backbone = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **timm_arguments(arguments))
    return Architecture("timm", name, size, arguments, tuple(facts["mean"]), tuple(facts["std"])), backbone


def _from_transformers(entry: Entry, config: dict[str, Any], fetch: Fetch) -> Loaded:
    import_transformers()  # refuse before any download
    import safetensors.torch

    processor = {} if entry.mean and entry.size else json.loads(fetch("preprocessor_config.json").read_bytes())
    stated = processor.get("crop_size") or processor.get("size") or config.get("image_size", 224)
    described = Architecture(
        "transformers",
        config["model_type"],
        entry.size or (min(stated.values()) if isinstance(stated, dict) else stated),
        config,
        tuple(processor.get("image_mean", IMAGENET_MEAN)),
        tuple(processor.get("image_std", IMAGENET_DEVIATION)),
    )
    with torch.device("meta"):
        empty = build_backbone(described)
    state = safetensors.torch.load_file(fetch(entry.file))
    with _quiet_transformers():
        backbone, outcome = type(empty).from_pretrained(  # type: ignore[attr-defined]
            None, config=empty.config, state_dict=state, dtype=torch.float32, output_loading_info=True
        )
    # A pooler is never run here, and checkpoints made for classification have none.
    if missing := sorted(key for key in outcome["missing_keys"] if not key.startswith("pooler.")):
        raise WeightsError(f"{entry.source} lacks weights such as {missing[0]}. Check that its config matches.")
    return described, backbone


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Silence its report and its bar while weights load. `disable_progress_bar` would also reset the hub's bars."""
    logging = import_transformers().logging
    with TORCH_LOCK:
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda bar, given, named: bar(*given, **named | {"disable": True}))
        try:
            yield
        finally:
            logging.set_tqdm_hook(hook)
            logging.set_verbosity(verbosity)


def _from_torchvision(entry: Entry) -> Loaded:
    import torchvision

    name = entry.source.removeprefix("torchvision:")
    described = Architecture("torchvision", name, entry.size or 224, entry.arguments)
    official = torchvision.models.get_model_weights(name)["IMAGENET1K_V1"]
    try:
        state = official.get_state_dict(progress=False, check_hash=True, weights_only=True)
    except OSError as error:
        raise download_failure(f"torchvision's weights for {name}", error) from error
    backbone = build_backbone(described)
    backbone.load_state_dict({key: state[key] for key in backbone.state_dict()})
    return described, backbone
