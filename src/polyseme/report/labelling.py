"""The report on a labelled table, for a reader who wants its figures and not its model."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from polyseme.files import StrPath
from polyseme.metrics.classification import Confusion
from polyseme.report.classifier import list_confusions
from polyseme.report.page import Section, render_page, save_page
from polyseme.report.style import chart, colours, short

_MOST_LABELS = 200
_MOST_IN_TREND = 7
_OTHERS = "#c3c8d1"


def write_labelling_report(
    path: StrPath,
    *,
    title: str,
    summary: Mapping[str, Any],
    confusion: Confusion,
    typical: Mapping[str, Sequence[str]],
    trend: tuple[str, str, pd.DataFrame] | None,
) -> None:
    """`trend` is the column of dates, the kind of period, and each label's rows in each period."""
    n_predicted = summary["n_predicted"]
    n_rows = summary["n_labelled"] + n_predicted
    facts = {
        "Rows": f"{n_rows:,}",
        "Had a label": f"{summary['n_labelled']:,}",
        "Predicted": f"{n_predicted:,}",
        "Estimated accuracy": f"{summary['accuracy']:.0%}",
    }
    labels = dict(list(summary["labels"].items())[:_MOST_LABELS])
    sections = [_draw_trend(*trend, list(labels))] if trend else []
    if n_predicted:
        sections.append(_list_acceptable(summary["acceptable"], n_predicted))
    if confusion.accuracy < 1:
        sections.append(list_confusions(confusion, most=8))
    page = render_page(
        title=title,
        facts=facts,
        sections=sections,
        template="labelling.html",
        labels=labels,
        n_hidden=len(summary["labels"]) - len(labels),
        n_rows=n_rows,
        widest=max(count["high"] for count in labels.values()),
        review=summary["review"],
        typical={label: typical[label] for label in labels if typical.get(label)},
    )
    save_page(path, page)


def _list_acceptable(found: Sequence[Mapping[str, Any]], n_predicted: int) -> Section:
    rows = [
        [
            f"{level['accuracy']:.0%}",
            f"{level['n_rows']:,}",
            f"{level['n_rows'] / n_predicted:.0%}",
            f"{level['least_confidence']:.4f}" if level["n_rows"] else "-",
        ]
        for level in found
    ]
    return Section(
        "Predictions that can be accepted unread",
        "Accept the rows that have at least this confidence and no mark for review, and they will "
        "be right about this often. These are estimates from the labelled rows. More labels let "
        "you accept more rows.",
        table=[["Accuracy", "Rows", "Of those predicted", "Least confidence"], *rows],
    )


def _draw_trend(column: str, period: str, counts: pd.DataFrame, labels: list[str]) -> Section:
    palette = colours(label for label in labels[:_MOST_IN_TREND] if label in counts)
    series = {label: counts[label] for label in palette}
    if len(palette) < counts.shape[1]:
        palette["(other labels)"] = _OTHERS
        series["(other labels)"] = counts.drop(columns=list(series)).sum(axis=1)
    figure = chart(height=340, y="Rows", barmode="stack", showlegend=False, hovermode="x unified")
    starts = pd.DatetimeIndex(counts.index).strftime("%Y-%m-%d").tolist()
    for label, colour in palette.items():
        figure.add_bar(x=starts, y=series[label].tolist(), name=short(label), marker_color=colour)
    note = f"By the dates in {column}. The first and the last {period} may be incomplete."
    return Section(f"Rows in each {period}", note, [figure], key=palette)
