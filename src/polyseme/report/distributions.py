"""How a feature is spread within each class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from plotly.graph_objects import Figure

from polyseme.report.style import chart, short

Array = NDArray[Any]

_N_BINS = 24
_LONG_NUMBER = 10_000
_MOST_CATEGORIES = 12


@dataclass(frozen=True)
class Distribution:
    name: str
    places: Sequence[str] | Array  # the values' names, or the edges of bins
    shares: Mapping[str, Array]  # for each class, of its rows

    @classmethod
    def of_flags(
        cls, name: str, places: Sequence[str] | Array, flags: Array, labels: Array
    ) -> Self:
        """`flags` is (n_rows, n_places)."""
        return cls(name, places, {c: flags[labels == c].mean(axis=0) for c in set(labels.tolist())})

    @classmethod
    def of_numbers(cls, name: str, numbers: Array, labels: Array) -> Self:
        known = numbers[~np.isnan(numbers)]
        low, high = (known.min(), known.max()) if len(known) else (0, 0)
        if (size := max(-low, high)) >= _LONG_NUMBER:  # such as a phone's, which an edge would show
            unit = 10 ** (np.floor(np.log10(max(high - low, size / 100))) - 1)
            low, high = np.floor(low / unit) * unit, np.ceil(high / unit) * unit
        if (known % 1 == 0).all():  # every bin gets equally many whole numbers
            step = np.ceil((high - low + 1) / _N_BINS)
            edges = low - 0.5 + step * np.arange((high - low) // step + 2)
        else:
            edges = np.linspace(low - (high == low), high + (high == low), _N_BINS + 1)
        bins = np.where(np.isnan(numbers), -1, np.searchsorted(edges[1:-1], numbers, side="right"))
        return cls.of_flags(name, edges, bins[:, None] == np.arange(len(edges) - 1), labels)

    @classmethod
    def of_categories(cls, name: str, cells: Sequence[str], labels: Array) -> Self:
        common = sorted(value for value, _ in Counter(cells).most_common(_MOST_CATEGORIES))
        at = {value: place for place, value in enumerate(common)}
        codes = np.array([at.get(cell, len(common)) for cell in cells])
        places = [value or "(missing)" for value in common]
        if codes.max() == len(common):
            places.append("(others)")
        return cls.of_flags(name, places, codes[:, None] == np.arange(len(places)), labels)


def draw_distribution(found: Distribution, palette: Mapping[str, str]) -> Figure:
    title = {"text": short(found.name, 40), "font_size": 14, "x": 0, "xref": "paper"}
    figure = chart(height=230, title=title, yaxis_tickformat=".0%", showlegend=False, font_size=11)
    for name, colour in palette.items():
        if (shares := found.shares.get(name)) is None:
            continue
        look = {"name": short(name), "hovertemplate": "%{y:.1%}"}
        if isinstance(found.places, np.ndarray):
            line = {"shape": "hv", "color": colour, "width": 1.5}
            x, y = [found.places[0], *found.places], [0, *shares, 0]
            figure.add_scatter(x=x, y=y, mode="lines", line=line, **look)
        else:
            figure.add_bar(y=shares, marker_color=colour, **look)
    if not isinstance(found.places, np.ndarray):
        ticks = [short(place, 14) for place in found.places]
        figure.update_xaxes(tickvals=list(range(len(ticks))), ticktext=ticks, showgrid=False)
    return figure
