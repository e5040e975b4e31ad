"""A biLM's learning curve."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from plotly.graph_objects import Figure, Scatter

from polyseme.files import StrPath
from polyseme.report.page import write_page

Records = Sequence[Mapping[str, Any]]


def write_learning_curve(path: StrPath, records: Records, *, title: str) -> None:
    """`records` are the lines of a run's log."""
    losses = _series(records, "loss")
    training = {tokens: math.exp(loss) for tokens, loss in losses.items()}
    heldout = _series(records, "perplexity")
    perplexity = _chart("Perplexity", is_log=True)
    perplexity.add_traces(
        [
            _line(training, "training, by the sampled softmax, which flatters it"),
            _line(heldout, "held out, by the full softmax", mode="lines+markers"),
        ]
    )
    rate = _chart("Learning rate", height=240)
    rate.add_trace(_line(_series(records, "learning_rate"), "learning rate"))

    last = records[-1]
    facts = {
        "Steps": f"{last['step']:,}",
        "Tokens": f"{last['tokens']:,}",
        "Minutes": f"{last['seconds'] / 60:,.1f}",
    }
    if heldout:
        facts["Held-out perplexity"] = f"{heldout[max(heldout)]:,.1f}"
    write_page(path, title=f"Learning curve of {title}", facts=facts, figures=[perplexity, rate])


def _series(records: Records, key: str) -> dict[int, float]:
    return {record["tokens"]: record[key] for record in records if record.get(key) is not None}


def _line(series: Mapping[int, float], name: str, mode: str = "lines") -> Scatter:
    return Scatter(x=list(series), y=list(series.values()), name=name, mode=mode)


def _chart(name: str, *, is_log: bool = False, height: int = 480) -> Figure:
    return Figure(
        layout={
            "template": "plotly_white",
            "height": height,
            "margin": {"t": 20},
            "legend": {"x": 1, "xanchor": "right"},
            "xaxis": {"title": "Tokens"},
            "yaxis": {"title": name, "type": "log" if is_log else "linear"},
        }
    )
