"""A name or a TOML file, with some settings changed, becomes a `Recipe`."""

import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from histofuse.arrays import python_value
from histofuse.encoders.catalogue import local_weights
from histofuse.errors import RecipeError, listing, suggestion
from histofuse.recipe.schema import BLOCK_KINDS, SETTING_NAMES, Recipe, learner_kind
from histofuse.storage import user_path

LARGEST_FILE = 1_000_000  # bytes
_BUILTIN = Path(__file__).with_name("builtin")
_DEEPEST_EXTENSION = 16
_INLINE_SETTING = re.compile(r"\+(?=[\w.-]+=)")
_REMOVED = "none"

Tree = dict[str, Any]


def builtin_names() -> list[str]:
    return sorted(file.stem for file in _BUILTIN.glob("*.toml"))


def builtin_text(name: str) -> str:
    if name not in builtin_names():
        raise RecipeError(f"there is no recipe '{name}'. {suggestion(name, builtin_names())}")
    return (_BUILTIN / f"{name}.toml").read_text(encoding="utf-8")


def load_recipe(recipe: str | Path | Recipe, settings: Mapping[str, Any] | None = None) -> Recipe:
    """Read a recipe, and check it.

    Parameters
    ----------
    recipe : str, path or Recipe
        A built-in name or a TOML file. It may carry settings of its own, as in `three-channel+learner.C=4`.
    settings : dict, optional
        Changes to it, by dotted key. A value of "none" removes a key.

    Returns
    -------
    Recipe
        What `evaluate`, `compare` and `train` take as a recipe.

    Examples
    --------
    >>> histofuse.load_recipe("three-channel", {"learner.C": 4}).learner.C
    4.0
    """
    changes = [(key, python_value(value)) for key, value in (settings or {}).items()]
    if isinstance(recipe, Recipe):
        name, tree = recipe.name, recipe.model_dump(exclude_none=True)
    else:
        source, inline = split_settings(str(recipe))
        changes = inline + changes
        tree = _tree_of(source, Path(), depth=0)
        name = tree["name"]
    if changes:
        tree["name"] = "+".join([str(name), *(f"{key}={_shown(value)}" for key, value in changes)])
    for key, value in changes:
        for part in reversed(key.split(".")):
            value = {part: value}
        tree = _merged(tree, value)
    return validated(tree)


def validated(tree: Tree) -> Recipe:
    try:
        return Recipe.model_validate(tree)
    except ValidationError as error:
        faults = listing(list(dict.fromkeys(_fault(fault) for fault in error.errors())))
        raise RecipeError(f"the recipe {tree.get('name', '')} cannot be used:\n{faults}") from error


def split_settings(given: str) -> tuple[str, list[tuple[str, Any]]]:
    """NAME+KEY=VALUE+KEY=VALUE."""
    name, *settings = _INLINE_SETTING.split(given)
    return name, [parse_setting(setting) for setting in settings]


def parse_setting(setting: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else plain text."""
    key, equals, value = (part.strip() for part in setting.partition("="))
    if not (key and equals):
        raise RecipeError(f"'{setting}' is not KEY=VALUE. Write it as in --set learner.C=4.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key, value


def _shown(value: Any) -> str:
    """A recipe's name goes into model files, which hold no paths."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return Path(value).name if isinstance(value, str | Path) and local_weights(str(value)) else str(value)


def _tree_of(source: str, folder: Path, depth: int) -> Tree:
    path = folder / user_path(source)
    if source in builtin_names() or not (path.suffix.lower() == ".toml" or os.path.isfile(path)):
        tree, name = tomllib.loads(builtin_text(source)), source
    else:
        tree, name = _read(path), path.stem
        _anchor_encoders(tree, path.parent)
    if (base := tree.pop("extends", None)) is not None:
        if depth > _DEEPEST_EXTENSION:
            raise RecipeError(f"{source} extends itself, perhaps through others. Remove an `extends`.")
        inherited = _tree_of(str(base), path.parent, depth + 1)
        return _merged(inherited | {"name": name, "description": ""}, tree)
    return _merged({"name": name}, tree)


def _read(path: Path) -> Tree:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise RecipeError(f"{path} is over {LARGEST_FILE:,} bytes, too large for a recipe. Check the name.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise RecipeError(f"cannot read the recipe {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise RecipeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RecipeError(
            f"{path} is not valid TOML: {error}. `histofuse recipes default` prints an example."
        ) from error


def _anchor_encoders(tree: Tree, folder: Path) -> None:
    """Local weights are found beside the recipe that names them."""
    blocks = tree.get("features")
    for block in blocks.values() if isinstance(blocks, dict) else ():
        if (
            isinstance(block, dict)
            and block.get("encoder")
            and (weights := local_weights(str(block["encoder"]), folder))
        ):
            block["encoder"] = str(weights.absolute())


def _merged(base: Tree, changes: Tree) -> Tree:
    """A table of another kind replaces the old one; any other table adds to it."""
    other_learner = "kind" in changes and learner_kind(changes) != learner_kind(base)
    other_block = any(kind in changes and kind not in base for kind in BLOCK_KINDS) and set(base) & set(BLOCK_KINDS)
    merged = {} if other_learner or other_block else dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            if key not in merged and not set(value) & set(BLOCK_KINDS) and (near := _near_block(key, merged)):
                raise RecipeError(f"there is no block '{key}' to change. Did you mean '{near}'?")
            merged[key] = _merged(merged[key] if isinstance(merged.get(key), dict) else {}, value)
        elif value in (_REMOVED, None) and key != "scale":
            if merged.pop(key, None) is None and key not in SETTING_NAMES:
                raise RecipeError(f"there is no '{key}' to remove. {suggestion(key, merged)}")
        else:
            merged[key] = learner_kind(changes) if key == "kind" else value
    return merged


def _near_block(name: str, tree: Tree) -> str | None:
    blocks = [key for key, value in tree.items() if isinstance(value, dict) and set(value) & set(BLOCK_KINDS)]
    return next(iter(get_close_matches(name, blocks, 1)), None)


def _fault(fault: Any) -> str:
    where = ".".join(part for part in fault["loc"] if isinstance(part, str) and re.fullmatch(r"[\w -]+", part))
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] not in ("value_error", "missing", "block", "kind"):
        message += f", not {fault['input']!r}"[:80]
    return f"{where.removesuffix('.constrained-float')}: {message}" if where else message
