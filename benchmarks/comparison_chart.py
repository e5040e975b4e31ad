"""The chart of `comparison.py`: quality against speed."""

from pathlib import Path

from ablation_charts import STYLE
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from polyseme.report.style import GRID, PALETTE


def draw(speeds: dict[str, float], scores: dict[str, dict[str, float]], path: Path) -> None:
    """A panel for each title in `scores`, with a point for each model in `speeds`."""
    with rc_context(STYLE):
        figure = Figure(figsize=(9, 3.4), layout="constrained")
        for axes, (title, own) in zip(figure.subplots(1, len(scores)), scores.items(), strict=True):
            for name, speed in speeds.items():
                point = speed, 100 * own[name]
                axes.scatter(*point, color=PALETTE[name not in ("base", "mini")], zorder=3)
                beside = {
                    "xytext": (0, 6 if name == "base" else -15),
                    "textcoords": "offset points",
                }
                axes.annotate(name, point, ha="center", **beside)
            axes.set(title=title, xscale="log", xlabel="Words a second")
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.margins(0.15)
            axes.grid(color=GRID)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
