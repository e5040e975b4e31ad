"""The look that the charts share."""

import html
from collections.abc import Iterable
from typing import Any

from plotly.graph_objects import Figure

INK, MUTED, GRID = "#1f2430", "#5d6675", "#eceef2"
PALETTE = (
    *("#2f6fd0", "#e8772e", "#2a9d6f", "#d6455d", "#8a5fc7", "#14a3b8", "#b89412", "#d95fb0"),
    *("#7a5644", "#7fae2d", "#1c3f7c", "#f2a9a0", "#0d5c46", "#8c1d3a", "#9db8ee", "#69717d"),
    *("#f0c64a", "#79d3c0"),
)


def colours(names: Iterable[str]) -> dict[str, str]:
    return {name: PALETTE[at % len(PALETTE)] for at, name in enumerate(names)}


def literal(text: str) -> str:
    """Plotly reads tags and `%{...}` in any label, so users' text goes through this."""
    return html.escape(text, quote=False).replace("%{", "%&#123;")


def short(text: str, length: int = 24) -> str:
    return literal(text if len(text) <= length else f"{text[: length - 1]}…")


def chart(*, height: int, x: str = "", y: str = "", **layout: Any) -> Figure:
    axis = {"gridcolor": GRID, "zeroline": False, "automargin": True, "title": {"standoff": 8}}
    figure = Figure(
        layout={
            "template": "none",
            "height": height,
            "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
            "colorway": PALETTE,
            "margin": {"t": 30, "r": 10, "b": 40, "l": 50},
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "itemsizing": "constant"},
            "hoverlabel": {"namelength": -1},
            "xaxis": axis,
            "yaxis": axis,
        }
    )
    return figure.update_layout(xaxis_title_text=x, yaxis_title_text=y, **layout)
