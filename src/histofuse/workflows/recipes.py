"""The built-in recipes."""

from histofuse.recipe import builtin_names, builtin_text, load_recipe


def recipes(name: str | None = None) -> dict[str, str]:
    """Each built-in recipe's description or, given a name, that recipe's TOML."""
    if name:
        return {name: builtin_text(name)}
    return {name: load_recipe(name).description for name in builtin_names()}
