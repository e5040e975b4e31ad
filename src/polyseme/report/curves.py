"""A biLM's learning curve."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from plotly.graph_objects import Scatter

from polyseme.files import StrPath
from polyseme.report.page import Section, render_page, save_page
from polyseme.report.style import chart

Records = Sequence[Mapping[str, Any]]


def write_learning_curve(path: StrPath, records: Records, *, title: str) -> None:
    """`records` are the lines of a run's log."""
    losses = _series(records, "loss")
    training = {tokens: math.exp(loss) for tokens, loss in losses.items()}
    heldout = _series(records, "perplexity")
    perplexity = chart(height=480, x="Tokens", y="Perplexity", yaxis_type="log")
    perplexity.add_traces(
        [
            _line(training, "training, by the sampled softmax, which flatters it"),
            _line(heldout, "held out, by the full softmax", mode="lines+markers"),
        ]
    )
    rate = chart(height=240, x="Tokens", y="Learning rate")
    rate.add_trace(_line(_series(records, "learning_rate"), "learning rate"))

    last = records[-1]
    facts = {
        "Steps": f"{last['step']:,}",
        "Tokens": f"{last['tokens']:,}",
        "Minutes": f"{last['seconds'] / 60:,.1f}",
    }
    if heldout:
        facts["Held-out perplexity"] = f"{heldout[max(heldout)]:,.1f}"
    sections = [Section(figures=[figure]) for figure in (perplexity, rate)]
    page = render_page(title=f"Learning curve of {title}", facts=facts, sections=sections)
    save_page(path, page)


def _series(records: Records, key: str) -> dict[int, float]:
    return {record["tokens"]: record[key] for record in records if record.get(key) is not None}


def _line(series: Mapping[int, float], name: str, mode: str = "lines") -> Scatter:
    return Scatter(x=list(series), y=list(series.values()), name=name, mode=mode)
