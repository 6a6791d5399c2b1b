"""Fills in the templates of pages and styles. What goes into them is escaped."""

from __future__ import annotations


def render(package: str, template: str, **values: object) -> str:
    """`template` is a file in the `templates` folder of `package`."""
    # A job with no pictures does not need to load it.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(values)  # so that imported macros see them too
    return templates.get_template(template).render()
