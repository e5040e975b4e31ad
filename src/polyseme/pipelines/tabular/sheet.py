"""The columns that `label` adds to a table, and recognising them in the next round."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, count, repeat

from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, Table, open_table
from polyseme.data.tables.output import table_output
from polyseme.errors import DataError, OutputError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import collected_warnings
from polyseme.files import StrPath
from polyseme.pipelines.tabular.columns import ColumnProfile
from polyseme.pipelines.tabular.schema import PREDICTION, column_names, display_name

CONFIDENCE = "confidence"
ADDED = PREDICTION, CONFIDENCE, "review", "nearest_example"
EARLIER = "from the last round"

_ADDED_NAME = re.compile(rf"({'|'.join(ADDED)})(_[0-9]+)?")


def earlier_columns(names: Sequence[str]) -> dict[str, int]:
    """Where each added column is, if `label` wrote this table. A user may have deleted some."""
    found = {own[1]: at for at, name in enumerate(names) if (own := _ADDED_NAME.fullmatch(name))}
    return found if "nearest_example" in found or len(found) == 3 else {}


def added_names(columns: Sequence[ColumnProfile]) -> tuple[list[int], list[str]]:
    """The columns to keep, and names for the new ones. A user's own `review` keeps its name."""
    kept = {found.index: found.name for found in columns if found.note != EARLIER}
    choices = (chain([name], map(f"{name}_{{}}".format, count(2))) for name in ADDED)
    taken = {name.casefold() for name in kept.values()}
    return list(kept), [next(name for name in own if name not in taken) for own in choices]


LABELLED = table_output("a labelled table", lambda names: bool(earlier_columns(names)))


def refuse_losing_edits(output: StrPath, table: Table) -> None:
    """Refuse to replace an earlier output that has something in a cell that the input lacks."""
    hints = Hints([PREDICTION], keeps_empty_rows=True)
    with (
        suppress(DataError, UsageError),  # a file that isn't a table is `guard_outputs`' to refuse
        collected_warnings(),
        open_table(output, ReadOptions(), hints) as earlier,
    ):
        if not (added := earlier_columns(names := column_names(earlier)).values()):
            return
        places = {display_name(name): at for at, name in enumerate(column_names(table))}
        for old, new in zip(earlier, chain(table, repeat(None)), strict=False):
            now = dict(enumerate(new.cells if new else ()))
            for at, (name, cell) in enumerate(zip(names, old.cells, strict=False)):
                theirs = now.get(places.get(display_name(name), -1), "")
                if at not in added and cell != theirs and _plain(cell) not in ("", _plain(theirs)):
                    raise OutputError(
                        f"{output}:{old.line} has {cell!r:.40} in column {name!r}, and "
                        f"{table.name} doesn't. To go on from {output}, give it as the input and "
                        f"choose a new output. {argument('overwrite', True)} replaces it."
                    )


def _plain(cell: str) -> str:
    """Without what writing a cell may change: line ends, and the apostrophe before a formula."""
    return "".join(cell.split()).lstrip("'").casefold()
