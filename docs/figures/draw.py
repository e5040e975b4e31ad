"""Draw the manual's pictures: `python docs/figures/draw.py [FOLDER]`."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure

from polyseme.classify import FisherDiscriminant
from polyseme.report.style import INK, MUTED, PALETTE

rcParams.update({"font.size": 11, "svg.fonttype": "none", "svg.hashsalt": "", "text.color": INK})
rcParams["font.family"] = "sans-serif"


def fisher() -> Figure:
    """Two long clouds, and their shadows on the line of the means and on Fisher's."""
    y = np.repeat([0, 1], 70)
    X = np.random.default_rng(1).multivariate_normal([0, 0], [[1.4, 1.2], [1.2, 1.2]], len(y))
    X[:, 0] += 2.2 * y
    X -= X.mean(axis=0)
    model = FisherDiscriminant().fit(X, y)
    directions = {
        "Along the gap between the means": np.subtract(*model.means_),
        "Along Fisher's direction": model.direction_,
    }
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    for axes, (title, direction) in zip(figure.subplots(1, 2), directions.items(), strict=True):
        along = direction / np.linalg.norm(direction)
        down = np.array([-along[1], along[0]]) * -np.sign(along[0])
        places = X @ along
        means = model.means_ @ along
        n_wrong = (np.abs(places[:, None] - means).argmin(axis=1) != y).sum()
        base = down * ((X @ down).max() + 0.4)
        axes.plot(
            *(base + np.outer([places.min() - 0.4, places.max() + 0.4], along)).T, color=MUTED
        )
        edges = np.linspace(places.min(), places.max(), 19)
        for code, colour in enumerate(PALETTE[:2]):
            axes.scatter(*X[y == code].T, s=12, color=colour, alpha=0.6, linewidths=0)
            mean = model.means_[code]
            axes.plot(*np.c_[mean, base + means[code] * along], ":", color=colour)
            axes.scatter(*mean, s=60, marker="D", color=colour, edgecolors=INK, zorder=3)
            heights = np.r_[0, np.histogram(places[y == code], edges)[0].repeat(2), 0] / 14
            outline = base + np.outer(edges.repeat(2), along) + np.outer(heights, down)
            axes.fill(*outline.T, color=colour, alpha=0.55, linewidth=0)
        axes.set_title(f"{title}\ngap {abs(np.ptp(means)):.1f}, {n_wrong} of {len(y)} wrong")
        axes.set(xlim=(-6, 5), ylim=(-5.4, 3.6), aspect="equal")
        axes.set_axis_off()
    return figure


def main(folder: Path) -> None:
    for draw in (fisher,):
        draw().savefig(folder / f"{draw.__name__}.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
