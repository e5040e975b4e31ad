"""Draw the manual's pictures: `python docs/figures/draw.py [FOLDER]`."""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure

import polyseme
from polyseme.classify import FisherDiscriminant
from polyseme.report.style import GRID, INK, MUTED, PALETTE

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


def bilm() -> Figure:
    """The network over one sentence, with one token's vectors picked out."""
    words, chosen = ["She", "wrote", "a", "play", "."], 3
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    axes = figure.add_subplot(xlim=(-1.3, 4.6), ylim=(-0.95, 3.1))
    axes.set_axis_off()

    def box(x: float, y: float, width: float, colour: str, is_chosen: bool) -> None:
        axes.bar(x, 0.26, width, y - 0.13, color=colour, alpha=1 if is_chosen else 0.3)

    def arrow(start: tuple[float, float], end: tuple[float, float], colour: str) -> None:
        style = {"arrowstyle": "->", "color": colour, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", end, start, arrowprops=style)

    marked = ["<S>", *words, "</S>"]
    for at, word in enumerate(words):
        axes.text(at, -0.8, word, ha="center", size=13, weight="bold" if at == chosen else None)
        arrow((at, -0.55), (at, -0.15), MUTED)
        box(at, 0, 0.66, MUTED, at == chosen)
        for way, colour in zip((1, -1), PALETTE, strict=False):
            x, heights = at - 0.2 * way, [0, 1 + 0.17 * way, 2 + 0.17 * way, 2.9]
            for low, high in pairwise(heights):
                arrow((x, low + 0.13), (x, high - 0.15), colour)
            for y in heights[1:3]:
                box(x, y, 0.26, colour, at == chosen)
                if 0 <= at + way < len(words):
                    arrow((x + 0.13 * way, y), (x + 0.87 * way, y), colour)
            axes.text(x, 2.83, marked[at + 1 + way], ha="center", size=10, color=colour)
    names = {
        0: "Layer 0:\ncharacters",
        1: "Layer 1:\nLSTMs",
        2: "Layer 2:\nLSTMs",
        2.88: "Predicts",
    }
    for y, name in names.items():
        axes.text(-1.25, y, name, va="center")
    return figure


PLAYS = {
    "a drama": (
        "The play opened on Broadway to good reviews.",
        "She wrote a play about her childhood.",
        "He acted in a play by Shakespeare.",
        "His last play was never staged.",
    ),
    "take part in a sport": (
        "The children play football after school.",
        "They will play against Brazil in the final.",
        "Both brothers play tennis every weekend.",
        "He signed to play for the club next season.",
    ),
    "have a role": (
        "Bees play a vital role in pollination.",
        "Luck can play a large part in success.",
        "These hormones play an important role in growth.",
        "Trade continued to play a role in the economy.",
    ),
}


def play() -> Figure:
    """One word's uses, on each layer's principal components."""
    elmo = polyseme.load("mini")
    sentences = [text for texts in PLAYS.values() for text in texts]
    places = [[token.text for token in elmo.tokenize(text)].index("play") for text in sentences]
    uses = np.stack([v[:, at] for v, at in zip(elmo.embed(sentences), places, strict=True)], axis=1)
    uses /= np.linalg.norm(uses, axis=2, keepdims=True)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for layer, axes in enumerate(figure.subplots(1, len(uses))):
        directions, lengths, _ = np.linalg.svd(uses[layer] - uses[layer].mean(axis=0))
        points = directions[:, :2] * np.sign(directions[0, :2]) * lengths[:2]
        groups = np.split(points, len(PLAYS))
        for at, (name, group) in enumerate(zip(PLAYS, groups, strict=True)):
            size = 45 if layer else 330 / 3**at  # as rings, where all coincide
            axes.scatter(*group.T, s=size, color=PALETTE[at], label=name if layer == 1 else None)
        axes.set(
            title=f"Layer {layer}", xlim=(-0.75, 0.75), ylim=(-0.75, 0.75), xticks=[], yticks=[]
        )
        axes.spines[:].set_color(GRID)
    figure.legend(loc="outside lower center", ncols=len(PLAYS), frameon=False)
    return figure


def main(folder: Path) -> None:
    for draw in (fisher, bilm, play):
        draw().savefig(folder / f"{draw.__name__}.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
