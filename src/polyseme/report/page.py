"""The frame of every page."""

from collections.abc import Mapping, Sequence

import jinja2
from plotly.graph_objects import Figure

from polyseme.files import StrPath, atomic_output

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("polyseme.report", "."), autoescape=True
)


def write_page(
    path: StrPath, *, title: str, facts: Mapping[str, str], figures: Sequence[Figure]
) -> None:
    charts = [
        figure.to_html(full_html=False, include_plotlyjs=not index, config={"displaylogo": False})
        for index, figure in enumerate(figures)
    ]
    page = _TEMPLATES.get_template("page.html").render(title=title, facts=facts, charts=charts)
    with atomic_output(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
