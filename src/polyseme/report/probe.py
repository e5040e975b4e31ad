"""The report on a probe."""

from collections import Counter
from collections.abc import Mapping, Sequence

from plotly.graph_objects import Figure

from polyseme.files import StrPath
from polyseme.report.page import Section, render_page, save_page
from polyseme.report.projection import Projection, draw_projection
from polyseme.report.style import MUTED, chart, colours, short
from polyseme.wording import percent

Series = Mapping[str, Sequence[float | None]]  # scores from layer 0 up


_HOW_PROJECTED = (
    "Each layer is seen along the directions that best separate these labels, which LDA found from "
    "other tokens. Diamonds are means. Point at a token to read it, and drag to zoom."
)


def write_probe_report(
    path: StrPath,
    *,
    title: str,
    caption: str,
    measure: str,
    series: Series,
    baselines: Mapping[str, float],
    table: Sequence[Sequence[str]],
    pictures: Mapping[str, Mapping[int, Projection]],
) -> None:
    """The first of `series` is the headline. `pictures` has each layer's, under a title."""
    headline = [score or 0 for score in next(iter(series.values()))]
    facts = {f"Layer {layer}": score for layer, score in enumerate(headline)} | dict(baselines)
    scores = _draw_scores(series, baselines, measure)
    sections = [Section(f"{measure} by layer", caption, [scores], table)]
    views = {name: layers[max(layers)] for name, layers in pictures.items() if layers}
    counts = Counter(label for view in views.values() for label in view.labels)
    palette = colours(label for label, _ in counts.most_common())
    for name, view in views.items():
        key = {label: colour for label, colour in palette.items() if label in view.classes}
        figures = [
            draw_projection(found, key, height=400, names_means=False).update_layout(
                title={"text": f"Layer {layer}", "font_size": 15}, showlegend=False, margin_t=45
            )
            for layer, found in pictures[name].items()
        ]
        sections.append(Section(name, _HOW_PROJECTED, figures, key=key))
    shown = {name: f"{percent(score)}%" for name, score in facts.items()}
    save_page(path, render_page(title=title, facts=shown, sections=sections))


def _draw_scores(series: Series, baselines: Mapping[str, float], measure: str) -> Figure:
    figure = chart(height=400, y=measure, yaxis_tickformat=".0%", yaxis_hoverformat=".1%")
    layers = [f"Layer {layer}" for layer in range(max(map(len, series.values())))]
    for at, (name, scores) in enumerate(series.items()):
        if any(score is not None for score in scores):
            style = {"line_width": 1.5 if at else 3.5, "marker_size": 6 if at else 10}
            figure.add_scatter(x=layers, y=list(scores), name=short(name), **style)
    for (name, score), dash in zip(baselines.items(), ("dash", "dot"), strict=False):
        line = {"color": MUTED, "dash": dash, "width": 1.5}
        figure.add_scatter(x=layers, y=[score] * len(layers), name=name, mode="lines", line=line)
    return figure.update_layout(hovermode="x unified", xaxis_showgrid=False)
