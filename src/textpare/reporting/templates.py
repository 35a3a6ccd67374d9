"""Filling in this package's HTML templates."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def render_template(name: str, **values: Any) -> str:
    """Return the page. Jinja escapes every value but the charts, whose text matplotlib escapes."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(name).render(values)
    return page.encode(errors="replace").decode()  # a lone surrogate in a text has no UTF-8 form
