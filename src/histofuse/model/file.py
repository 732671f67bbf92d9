"""The .hfm file: a zip of JSON, arrays and ONNX graphs. Reading one runs no code and opens no other file."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash

from histofuse.encoders.catalogue import local_weights
from histofuse.encoders.devices import Hardware
from histofuse.errors import ModelFileError
from histofuse.learning.bags import BagScorer
from histofuse.method.method import Method, runners_of
from histofuse.model.migrations import MIGRATIONS
from histofuse.model.model import Model
from histofuse.model.predictor import Predictor
from histofuse.model.schema import FORMAT, Index, to_records, to_tables
from histofuse.model.stage import Stage
from histofuse.recipe.schema import EncoderBlock, PixelBlock, Recipe
from histofuse.storage import user_path, written_whole

LARGEST_UNPACKED = 16 * 2**30  # bytes: three times the largest pathology encoder
_LARGEST_INDEX = 16 * 2**20
_MOST_COMPRESSION = 20  # weights hardly compress, so a file that does is not a model
_MOST_FEATURES = 5_000_000
_INDEX, _ARRAYS = "model.json", "arrays.safetensors"
_SUFFIXES = {"graph": ".onnx", "weights": ".safetensors"}


def save_model(model: Model, path: Path) -> Model:
    """Write the model, and return it with the digest of its file."""
    predictor, method = model.predictor, model.predictor.method
    arrays: dict[str, Any] = {}
    files: dict[str, bytes] = {}
    index = {
        "format": FORMAT,
        "card": model.card,
        "recipe": _without_paths(method.recipe).model_dump(mode="json"),
        "encoders": {name: runner.network for name, runner in method.runners.items()},
        "first": predictor.first,
        "second": predictor.second,
        "trust": predictor.trust,
        "familiarity": predictor.familiarity,
        "context": predictor.context,
    }
    packed = json.dumps(_packed(to_tables(index), arrays, files), indent=1, allow_nan=False).encode()
    members = {_INDEX: packed, _ARRAYS: safetensors.numpy.save(arrays), **files}
    with written_whole(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # with no date, so equal models are equal files
    return replace(model, digest=_digest(members))


def load_model(path: str | Path) -> Model:
    path = user_path(path)
    try:
        members = _members(path)
        index = json.loads(members[_INDEX])
        if index["format"] not in (FORMAT, *MIGRATIONS):
            raise ModelFileError(f"{path} has model format {index['format']!r:.20}. Upgrade histofuse to open it.")
        index = _unpacked(index, safetensors.numpy.load(members[_ARRAYS]), members)
        for older in range(index["format"], FORMAT):
            MIGRATIONS[older](index)
        saved = Index.model_validate(index)
        method = Method(saved.recipe, runners_of(to_records(saved.encoders), Hardware()))
        parts = to_records([saved.first, saved.second, saved.trust, saved.familiarity, saved.context])
        model = Model(Predictor(method, len(saved.card.classes), *parts), to_records(saved.card), _digest(members))
        _try_out(model)
    except ModelFileError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelFileError(f"cannot read the model {path}: {error.strerror}. `histofuse train` makes one.") from error
    except Exception as error:  # damage can surface as any kind
        cause = " ".join(str(error).split())[:160]
        raise ModelFileError(
            f"{path} is damaged, or is not a histofuse model ({cause}). Copy it again, or train it again."
        ) from error
    return model


def as_model(model: str | Path | Model) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def _members(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        limit = min(LARGEST_UNPACKED, _LARGEST_INDEX + _MOST_COMPRESSION * path.stat().st_size)
        if unpacked > limit or archive.getinfo(_INDEX).file_size > _LARGEST_INDEX:
            raise ModelFileError(
                f"{path} would unpack to {unpacked:,} bytes, past the limit for a model. Check its source."
            )
        # Reading by the stated size stops a member that would inflate to more.
        return {entry.filename: archive.open(entry).read(entry.file_size) for entry in archive.infolist()}


def _digest(members: dict[str, bytes]) -> str:
    return xxhash.xxh3_128_hexdigest(b"".join(xxhash.xxh3_128_digest(members[name]) for name in sorted(members)))


def _without_paths(recipe: Recipe) -> Recipe:
    def bare(source: str) -> str:
        return Path(source).name if local_weights(source) else source

    features = {
        name: block.model_copy(update={"encoder": bare(block.encoder)}) if isinstance(block, EncoderBlock) else block
        for name, block in recipe.features.items()
    }
    return recipe.model_copy(update={"features": features, "learner": recipe.learner.with_sources(bare)})


def _packed(value: Any, arrays: dict[str, Any], files: dict[str, bytes], key: str = "") -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return {"$array": name}
    if isinstance(value, bytes):
        files[name := f"networks/{xxhash.xxh3_128_hexdigest(value)}{_SUFFIXES[key]}"] = value
        return {"$file": name}
    if isinstance(value, dict):
        return {key: _packed(part, arrays, files, key) for key, part in value.items()}
    return [_packed(part, arrays, files) for part in value] if isinstance(value, list | tuple) else value


def _unpacked(value: Any, arrays: dict[str, Any], files: dict[str, bytes]) -> Any:
    if isinstance(value, list):
        return [_unpacked(part, arrays, files) for part in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$array"}:
        return arrays[value["$array"]]
    if value.keys() == {"$file"}:
        return files[value["$file"]]
    return {key: _unpacked(part, arrays, files) for key, part in value.items()}


def _try_out(model: Model) -> None:
    """Parts that do not fit together fail here, and not halfway through a run."""
    predictor = model.predictor
    if len(predictor.trust.limits) != predictor.classes or not all(
        0 < side <= 100_000 for side in model.card.image_shape or ()
    ):
        raise ValueError("its card does not fit it")
    pictured = {
        name for name, block in predictor.method.recipe.features.items() if isinstance(block, EncoderBlock | PixelBlock)
    }
    stages = [stage for stage in (predictor.first, *predictor.second) if isinstance(stage, Stage)]
    if any(pictured - {*predictor.method.runners, *stage.networks} for stage in stages):
        raise ValueError("a network is missing")
    if any(block.width > _MOST_FEATURES for block in predictor.blocks):
        raise ValueError("a block is too wide")
    ones = {block.key: np.ones((1, block.width), block.dtype) for block in predictor.blocks}
    if (model.card.bags is not None) != isinstance(predictor.first.scorer, BagScorer):
        raise ValueError("its card does not fit it")
    answers = predictor.answer(ones) if model.card.bags is None else predictor.answer_bag(ones)[0]
    if not np.isfinite(answers.probabilities).all() or not all(0 < scale < 1000 for scale in model.card.mpp):
        raise ValueError("it holds values that are not numbers")
    model.statements()
