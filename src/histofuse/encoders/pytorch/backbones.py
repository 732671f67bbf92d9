"""Build a network, with no weights, from its description. The description may come from a stranger's model file."""

from types import ModuleType
from typing import Any

from torch import nn

from histofuse.encoders.network import Architecture
from histofuse.encoders.pytorch.small_cnns import SMALL_CNNS
from histofuse.errors import WeightsError
from histofuse.extras import require_extra

# Arguments through which a library would read a file, or fetch weights or code.
_REACHING_OUT = ("pretrained", "checkpoint", "cache", "backbone", "implementation", "auto_map", "quantization", "path")


def build_backbone(architecture: Architecture) -> nn.Module:
    name, arguments = architecture.name, architecture.arguments
    match architecture.library:
        case "timm":
            import timm

            return timm.models.model_entrypoint(name)(pretrained=False, **timm_arguments(arguments))
        case "torchvision":
            import torchvision

            if name not in torchvision.models.list_models(torchvision.models):
                raise WeightsError(f"torchvision has no image classifier '{name}'.")
            return torchvision.models.get_model(name, weights=None, **_local(arguments))
        case "transformers":
            transformers = import_transformers()
            if name not in transformers.models.auto.modeling_auto.MODEL_FOR_IMAGE_MAPPING_NAMES or "timm" in name:
                raise WeightsError(f"transformers has no vision model '{name}', and remote code is never run.")
            config = transformers.AutoConfig.for_model(**_local(arguments) | {"model_type": name})
            return transformers.AutoModel.from_config(config, trust_remote_code=False).float()
        case "histofuse":
            return SMALL_CNNS[name](architecture.size, **arguments)


def timm_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """JSON arguments as timm takes them: its `mlp_layer` must be a class."""
    import timm.layers

    named = {"mlp_layer": getattr(timm.layers.mlp, arguments["mlp_layer"])} if "mlp_layer" in arguments else {}
    return _local(arguments) | named


def import_transformers() -> ModuleType:
    require_extra("transformers", "an encoder in the transformers format")
    import transformers

    return transformers


def _local(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _local(value) if isinstance(value, dict) else value
        for key, value in arguments.items()
        if not any(word in key for word in _REACHING_OUT)
    }
