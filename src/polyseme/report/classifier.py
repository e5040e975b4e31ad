"""The report on a classifier."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np
from plotly.graph_objects import Figure

from polyseme.files import StrPath
from polyseme.metrics.classification import Confusion
from polyseme.report.distributions import Distribution, draw_distribution
from polyseme.report.page import Section, render_page, save_page
from polyseme.report.projection import Projection, draw_projection
from polyseme.report.style import PALETTE, chart, colours, short

_MOST_CLASSES = 60
_MOST_IN_MATRIX = 16  # beyond which its labels overlap, and so do the projection's
_MOST_FEATURES = 200


def write_classifier_report(
    path: StrPath,
    *,
    title: str,
    facts: Mapping[str, str],
    confusion: Confusion,
    projection: Projection | None,
    projection_note: str,
    distributions: Iterable[Distribution],
) -> None:
    scores = confusion.by_class()
    largest = sorted(scores, key=lambda label: -scores[label].n_rows)
    shown = [label for label in scores if label in largest[:_MOST_CLASSES]]
    palette = colours(shown)
    is_few = len(scores) <= _MOST_IN_MATRIX
    sections = [Section("Scores by class", table=confusion.table())]
    if is_few:
        note = "Each row is a true class, shaded by the share of it that got each prediction."
        sections.insert(0, Section("Confusion matrix", note, [_draw_confusion(confusion, shown)]))
    elif confusion.accuracy < 1:
        sections.insert(0, list_confusions(confusion, most=20))
    if len(shown) < len(scores):
        projection_note += f" Only the rows of the {len(shown)} largest classes are drawn."
    if projection:
        projection = projection if is_few else replace(projection, scores=None)
        figure = draw_projection(projection, palette, names_means=is_few)
        figure.update_layout(showlegend=is_few)
        sections.append(Section("LDA projection", projection_note, [figure]))
    few = {label: colour for label, colour in palette.items() if label in largest[: len(PALETTE)]}
    figures = [draw_distribution(found, few) for found in islice(distributions, _MOST_FEATURES)]
    if figures:
        note = "The share of each class's rows that have each value."
        if len(figures) == _MOST_FEATURES:
            note += f" These are the first {_MOST_FEATURES} features."
        sections.append(Section("Features by class", note, figures, key=few))
    page = render_page(title=title, facts=facts, sections=sections)
    save_page(path, page)


def list_confusions(confusion: Confusion, *, most: int) -> Section:
    scores = confusion.by_class()
    pairs = ((pair, count) for pair, count in confusion.counts.most_common() if pair[0] != pair[1])
    rows = [
        [f"{truth} → {taken}", f"{count:,}", f"{count / scores[truth].n_rows:.0%}"]
        for (truth, taken), count in islice(pairs, most)
    ]
    return Section(
        "Commonest confusions",
        "Among the rows that have a label: the label, and what such rows were taken for.",
        table=[["Label → prediction", "Rows", "Of its rows"], *rows],
    )


def _draw_confusion(confusion: Confusion, labels: list[str]) -> Figure:
    counts = np.array([[confusion.counts[true, given] for given in labels] for true in labels])
    figure = chart(height=min(220 + 36 * len(labels), 900), x="Predicted", y="True", margin_t=10)
    figure.add_heatmap(
        z=counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        text=[[f"{count:,}" if count else "" for count in row] for row in counts],
        texttemplate="%{text}",
        hovertemplate="%{y} taken for %{x}: %{z:.1%}<extra></extra>",
        colorscale=[[0, "#f4f6fa"], [1, PALETTE[0]]],
        zmin=0,
        zmax=1,
        showscale=False,
        xgap=2,
        ygap=2,
    )
    ticks = {
        "tickvals": list(range(len(labels))),
        "ticktext": list(map(short, labels)),
        "showgrid": False,
        "constrain": "domain",
    }
    figure.update_xaxes(**ticks, constraintoward="left")
    return figure.update_yaxes(**ticks, autorange="reversed", scaleanchor="x", scaleratio=0.6)
