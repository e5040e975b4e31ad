"""The frame of every page: one file that needs no network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import jinja2
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from polyseme.files import StrPath, atomic_output

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("polyseme.report", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Section:
    title: str = ""
    note: str = ""
    figures: Sequence[Figure] = ()  # several are laid out side by side
    table: Sequence[Sequence[str]] = ()  # the first row is the header
    key: Mapping[str, str] = field(default_factory=dict)  # names and colours, for all the figures


def render_page(
    *,
    title: str,
    facts: Mapping[str, str],
    sections: Sequence[Section] = (),
    template: str = "page.html",
    **content: Any,
) -> str:
    """`template` may extend page.html, and gets `content`."""
    plotly = get_plotlyjs() if any(section.figures for section in sections) else ""
    return _TEMPLATES.get_template(template).render(
        title=title, facts=facts, sections=sections, plotly=plotly, **content
    )


def for_notebook(page: str) -> str:
    style = "width: 100%; height: 50rem; border: 0"
    return f'<div><iframe srcdoc="{escape(page)}" style="{style}"></iframe></div>'


def save_page(path: StrPath, page: str) -> None:
    with atomic_output(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
