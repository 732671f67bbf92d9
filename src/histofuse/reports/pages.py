"""Offline pages from templates. Everything that is put in them is escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from histofuse import __version__
from histofuse.metrics.scores import HEADLINE, titles_for
from histofuse.reports import numbers, pictures
from histofuse.reports.files import json_text


def render(template: str, **values: Any) -> str:
    """Fill a template. `m`, where it is given, is the content of the page's JSON file."""
    titles = {"TITLES": titles_for(values["m"]["data"]["ids"], values["m"]["data"]["unit"])} if "m" in values else {}
    return _environment().get_template(f"{template}.html").render(values | titles)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": numbers.score_text,
        "interval": numbers.interval_text,
        "unit": numbers.unit_of,
        "thumbnail": pictures.thumbnail,
        "json": json_text,
        "count": "{:,}".format,
        "percent": "{:.0%}".format,
    }
    environment.globals |= {"HEADLINE": HEADLINE, "VERSION": __version__}
    return environment
