"""The built-in recipes."""

from histofuse.recipe import builtin_names, builtin_text, load_recipe


def recipes(name: str | None = None) -> dict[str, str]:
    """List the built-in recipes, or give one's TOML to start your own from.

    Parameters
    ----------
    name : str, optional
        A built-in recipe.

    Returns
    -------
    dict
        Each recipe's description by its name or, given a name, that recipe's TOML.

    Examples
    --------
    >>> "[learner]" in histofuse.recipes("default")["default"]
    True
    """
    if name:
        return {name: builtin_text(name)}
    return {name: load_recipe(name).description for name in builtin_names()}
