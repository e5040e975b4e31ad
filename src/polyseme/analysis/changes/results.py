"""What `change` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyseme.analysis.senses.clustering import directions
from polyseme.analysis.senses.layout import lay_out
from polyseme.arrays import Doubles, Floats
from polyseme.data.tables.output import table_output, write_table
from polyseme.files import REPORT, StrPath, guard_outputs
from polyseme.report.change import ChangeResults, WordChange, as_page, as_text
from polyseme.report.page import for_notebook, save_page

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = ["word", "score", "low", "high", "p_value"]
RANKING = table_output("a ranking of words", lambda header: header[: len(_COLUMNS)] == _COLUMNS)


@dataclass(frozen=True, kw_only=True, repr=False)
class Changes(ChangeResults):
    """What `change` found. It prints as a summary, and shows its report in a notebook."""

    n_embedded: int  # tokens, in the sentences that the words' samples needed
    _features: Mapping[str, Floats]  # of the words that are described

    @cached_property
    def words(self) -> "DataFrame":
        """A row for each word, the most changed first.

        The columns are `word`, `score`, its interval `low` to `high`, `p_value`, `kind`, `detail`,
        `step_from` and `step_to` (the periods between which it changes most), and a `count_PERIOD`
        for each period. `kind` and `detail` are empty except for top words that have changed.
        """
        return _frame(list(map(self._row, self._ranking)))

    @cached_property
    def groups(self) -> "DataFrame":
        """A row for each group of each top word.

        The columns are `word`, `group` (from 1), `trend`, `keywords`, and a `share_PERIOD` for
        each period.
        """
        return _frame(
            [
                {"word": word, "group": number, "trend": group.trend, "keywords": group.keywords}
                | {f"share_{name}": share for name, share in self._by_period(group.shares).items()}
                for word, details in self._details.items()
                for number, group in enumerate(details.groups, start=1)
            ]
        )

    @cached_property
    def uses(self) -> "DataFrame":
        """A row for each sampled use of each top word, the most typical first.

        The columns are `word`, `group`, `period`, `text`, `line` and `file`.
        """
        return _frame(
            [
                {"word": word, "group": number, "period": period}
                | {name: getattr(details.uses[row], name) for name in ("text", "line", "file")}
                for word, details in self._details.items()
                for number, group in enumerate(details.groups, start=1)
                for period, rows in self._by_period(group.rows).items()
                for row in rows
            ]
        )

    def summary(self) -> dict[str, Any]:
        """The ranking, with the groups of the top words, for JSON.

        Returns:
            What `polyseme change --json` prints.
        """
        return {
            "periods": self.periods,
            "n_tokens": self._by_period(self.n_tokens),
            "n_embedded": self.n_embedded,
            "words": list(map(self._entry, self._ranking)),
            "skipped": self.skipped,
        }

    def save_report(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write one HTML file, with the ranking and the top words' sampled sentences.

        Args:
            path: a name that ends in .html.
            overwrite: replace the file even if it isn't an earlier report.
        """
        guard_outputs((path, REPORT), overwrite=overwrite)
        save_page(path, as_page(self, self._maps))

    def save_table(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the table `words`.

        Args:
            path: a name that ends in .csv, .tsv or .jsonl.
            overwrite: replace the file even if it isn't an earlier ranking.
        """
        guard_outputs((path, RANKING), overwrite=overwrite)
        rows = list(map(self._row, self._ranking))
        write_table(Path(path), list(rows[0]), (list(row.values()) for row in rows))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return for_notebook(as_page(self, self._maps))

    @cached_property
    def _maps(self) -> dict[str, Doubles]:
        return {word: lay_out(directions(features)) for word, features in self._features.items()}

    def _by_period(self, values: list[Any]) -> dict[str, Any]:
        return dict(zip(self.periods, values, strict=True))

    def _figures(self, change: WordChange) -> dict[str, Any]:
        details = self._details.get(change.word)
        return {
            **{name: getattr(change, name) for name in _COLUMNS},
            "kind": details.kind if details else "",
            "detail": details.detail if details else "",
            "step_from": self.periods[change.step[0]],
            "step_to": self.periods[change.step[1]],
        }

    def _row(self, change: WordChange) -> dict[str, Any]:
        counts = self._by_period(change.counts)
        return self._figures(change) | {f"count_{name}": count for name, count in counts.items()}

    def _entry(self, change: WordChange) -> dict[str, Any]:
        entry = self._figures(change) | {"counts": self._by_period(change.counts)}
        if details := self._details.get(change.word):
            entry["groups"] = [
                {
                    "trend": group.trend,
                    "keywords": group.keywords,
                    "shares": self._by_period(group.shares),
                    "sentences": self._by_period(
                        [[use.text for use in details.typical(rows)] for rows in group.rows]
                    ),
                }
                for group in details.groups
            ]
        return entry


def _frame(rows: list[dict[str, Any]]) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(rows)
