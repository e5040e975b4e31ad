"""Labelled rows on their first one or two discriminants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from plotly.graph_objects import Figure

from polyseme.arrays import Doubles
from polyseme.report.style import INK, MUTED, chart, literal, short

_GRID = 160
_N_BINS = 60


@dataclass(frozen=True, kw_only=True)
class Projection:
    points: Doubles  # (n_rows, 1 or 2)
    labels: Sequence[str]
    classes: Sequence[str]
    means: Doubles  # (n_classes, 1 or 2)
    shares: Sequence[float]  # of the variance between classes, on each axis
    scores: Callable[[Doubles], Doubles] | None = (
        None  # (n, n_classes) at any points, for boundaries
    )
    texts: Sequence[str] = ()  # what each row is, for hovering


def draw_projection(
    found: Projection, palette: Mapping[str, str], *, height: int = 520, names_means: bool = True
) -> Figure:
    x, *y = (f"Discriminant {at + 1} ({share:.0%})" for at, share in enumerate(found.shares))
    figure = chart(height=height if y else 340, x=x, y=y[0] if y else "Rows")
    both = np.vstack([found.points, found.means])
    low, high = both.min(axis=0), both.max(axis=0)
    pad = np.where(high > low, (high - low) / 25, 1)
    axes = np.linspace(low - pad, high + pad, _GRID if y else 10 * _GRID).T
    labels = np.array(found.labels, dtype=object)
    groups = {name: np.flatnonzero(labels == name) for name in palette if name in found.labels}
    (_draw_plane if y else _draw_line)(figure, found, groups, palette, axes)
    if not names_means:
        figure.update_traces(mode="markers", selector={"mode": "markers+text"})
    return figure


def _draw_plane(
    figure: Figure,
    found: Projection,
    groups: Mapping[str, NDArray[np.intp]],
    palette: Mapping[str, str],
    axes: Doubles,
) -> None:
    if found.scores:
        scores = found.scores(np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2))
        second, best = np.sort(scores, axis=1)[:, -2:].T
        # A class's border is where its lead over the best of the others is zero.
        for code in np.unique(scores.argmax(axis=1))[:30]:
            lead = scores[:, code] - np.where(scores[:, code] == best, second, best)
            figure.add_contour(
                x=axes[0],
                y=axes[1],
                z=lead.clip(-1e30, 1e30).reshape(_GRID, _GRID).astype(np.float32),
                contours={"start": 0, "end": 0, "size": 1, "coloring": "none"},
                line={"color": MUTED, "width": 1, "smoothing": 0},
                hoverinfo="skip",
                showlegend=False,
            )
    for name, rows in groups.items():
        texts = [literal(found.texts[row]) for row in rows] if found.texts else None
        figure.add_scatter(
            x=found.points[rows, 0].astype(np.float32),
            y=found.points[rows, 1].astype(np.float32),
            name=short(name),
            text=texts,
            mode="markers",
            marker={"color": palette[name], "size": 6 if len(found.labels) < 1000 else 4},
            opacity=0.7,
            hoverinfo="text+name" if texts else "name",
        )
    figure.add_scatter(
        x=found.means[:, 0],
        y=found.means[:, 1],
        text=[short(name) for name in found.classes],
        name="class means",
        mode="markers+text",
        textposition="top center",
        textfont={"weight": "bold", "shadow": "auto"},
        marker={
            "symbol": "diamond",
            "size": 11,
            "color": [palette.get(name, MUTED) for name in found.classes],
            "line": {"color": INK, "width": 1.5},
        },
        hoverinfo="text",
        showlegend=False,
    )
    figure.update_layout(xaxis_range=axes[0, [0, -1]], yaxis_range=axes[1, [0, -1]])
    figure.update_xaxes(showgrid=False).update_yaxes(showgrid=False)


def _draw_line(
    figure: Figure,
    found: Projection,
    groups: Mapping[str, NDArray[np.intp]],
    palette: Mapping[str, str],
    axes: Doubles,
) -> None:
    (axis,) = axes
    edges = np.linspace(axis[0], axis[-1], _N_BINS + 1)
    for name, rows in groups.items():
        counts, _ = np.histogram(found.points[rows, 0], edges)
        middles = (edges[1:] + edges[:-1]) / 2
        figure.add_bar(
            x=middles, y=counts, name=short(name), marker_color=palette[name], opacity=0.6
        )
    figure.update_layout(barmode="overlay", bargap=0.05, margin_t=60, legend_y=1.1)
    for name, (mean,) in zip(found.classes, found.means, strict=True):
        figure.add_vline(
            mean, line={"color": palette.get(name, MUTED), "width": 2, "dash": "dot"}, opacity=1
        )
    if found.scores:
        for at in np.flatnonzero(np.diff(found.scores(axis[:, None]).argmax(axis=1))):
            figure.add_vline(
                axis[at : at + 2].mean(),
                line={"color": INK, "width": 1.5},
                opacity=1,
                annotation_text="boundary",
                annotation_position="top",
            )
