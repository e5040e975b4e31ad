"""The charts of `ablations.py`. A dot is one run, and a line or bar marks the runs' mean."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from polyseme.report.style import GRID, INK, PALETTE

STYLE = {
    **{"font.size": 11, "font.family": "sans-serif", "text.color": INK},
    **{"svg.fonttype": "none", "svg.hashsalt": ""},
    **{"axes.spines.top": False, "axes.spines.right": False},
}
TITLES = {"srl": "Semantic roles, dev F1", "entailment": "Entailment, dev accuracy"}


def variants_chart(variants: dict) -> Figure:
    figure = Figure(figsize=(9, 3), layout="constrained")
    panels = figure.subplots(1, len(variants), sharey=True)
    for axes, (task, own) in zip(panels, variants.items(), strict=True):
        for row, scores in enumerate(own.values()):
            colour = PALETTE[0 if row else 1]
            axes.scatter(scores, [row] * len(scores), color=colour, alpha=0.6, linewidths=0)
            axes.vlines(np.mean(scores), row - 0.3, row + 0.3, color=colour)
        axes.set(title=TITLES[task], ylim=(len(own) - 0.5, -0.5))
        axes.set_yticks(range(len(own)), own)
        axes.grid(axis="y", color=GRID)
        axes.set_axisbelow(True)
    return figure


def shares_chart(shares: dict) -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, (task, own) in zip(figure.subplots(1, len(shares)), shares.items(), strict=True):
        for colour, (label, scores) in zip(PALETTE[1::-1], own.items(), strict=True):
            names, runs = [f"{share}%" for share in scores], np.array(list(scores.values()))
            axes.plot(names, runs.mean(axis=1), color=colour, label=label)
            axes.plot(names, runs, "o", color=colour, alpha=0.6, markeredgewidth=0)
        axes.set(title=TITLES[task], xlabel="of the training data")
        axes.legend(frameon=False, loc="lower right")
    return figure


def weights_chart(weights: dict) -> Figure:
    figure = Figure(figsize=(9, 2.6), layout="constrained")
    for axes, place in zip(figure.subplots(1, 2, sharey=True), ("input", "output"), strict=True):
        table = np.array([own[place] for own in weights.values()]).T
        axes.imshow(table, cmap="Blues", vmin=0, vmax=1, origin="lower", aspect="auto")
        for (layer, task), weight in np.ndenumerate(table):
            axes.text(task, layer, f"{weight:.2f}", ha="center", va="center")
        axes.set_title(f"At the {place}")
        axes.set_xticks(range(len(weights)), weights, rotation=25, ha="right")
        axes.set_yticks(range(len(table)), [f"Layer {layer}" for layer in range(len(table))])
    return figure


def draw(variants: dict, shares: dict, weights: dict, folder: Path) -> None:
    with rc_context(STYLE):
        for name, figure in {
            "variants": variants_chart(variants),
            "shares": shares_chart(shares),
            "weights": weights_chart(weights),
        }.items():
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})
