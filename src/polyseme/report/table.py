"""Tables of results, for a terminal or a notebook."""

import io
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

from polyseme.wording import printable


def format_table(rows: Sequence[Sequence[str]], *, n_left: int = 1) -> str:
    """Plain text, with the first `n_left` columns aligned left and the rest aligned right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    n_columns = max(map(len, rows), default=0)
    columns = (Column(justify="left" if at < n_left else "right") for at in range(n_columns))
    table = Table.grid(*columns, padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=sys.maxsize, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


class TableResult(ABC):
    """A result that shows itself as a caption and a table."""

    @abstractmethod
    def _caption(self) -> str: ...

    @abstractmethod
    def _table(self) -> list[list[str]]:
        """The first row is the header."""

    def __repr__(self) -> str:
        return f"{printable(self._caption())}\n\n{format_table(self._table())}"

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for at, row in enumerate(self._table())
            for tag in ["td" if at else "th"]
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<p>{escape(self._caption())}</p><table>{body}</table>"
