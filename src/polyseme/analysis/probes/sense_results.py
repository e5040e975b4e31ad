"""What the sense probe returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polyseme.analysis.probes.projections import TokenSample, project_layers
from polyseme.files import REPORT, StrPath, guard_outputs
from polyseme.report.probe import write_probe_report
from polyseme.report.table import TableResult
from polyseme.wording import counted, percent

Scores = dict[str, float]  # F1 by test set

ALL, PAPER = "all", "paper's four"


@dataclass(frozen=True, kw_only=True, repr=False)
class SenseProbe(TableResult):
    """What `probe_senses` found. Each score is a dictionary of F1 by test set, with "all"."""

    scores: list[Scores]  # from layer 0 up
    first_sense: Scores  # WordNet's; empty without its index
    most_frequent_sense: Scores  # in training
    test: str
    n_test: int
    n_unseen: int  # instances whose lemma isn't in training
    _lemma: str  # the one that the report draws
    _samples: tuple[TokenSample, TokenSample]

    @property
    def layers(self) -> list[float]:
        """F1 on all the test instances."""
        return [scores[ALL] for scores in self.scores]

    def summary(self) -> dict[str, Any]:
        """The figures, for JSON.

        Returns:
            What `polyseme probe senses --json` prints.
        """

        def figures(name: str) -> dict[str, Any]:
            return {
                "layers": [scores[name] for scores in self.scores],
                "first_sense": self.first_sense.get(name),
                "most_frequent_sense": self.most_frequent_sense[name],
            }

        sets = {name: figures(name) for name in self.scores[0] if name != ALL}
        return {**figures(ALL), "sets": sets, "n_test": self.n_test, "n_unseen": self.n_unseen}

    def save_report(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write one HTML file, with the scores and one lemma's uses projected by LDA.

        Args:
            path: a name that ends in .html.
            overwrite: replace the file even if it isn't an earlier report.
        """
        guard_outputs((path, REPORT), overwrite=overwrite)
        names = [ALL, *(name for name in self.scores[0] if name not in (ALL, PAPER))]
        write_probe_report(
            path,
            title=f"Probing word senses in {Path(self.test).name}",
            caption=self._caption(),
            measure="F1",
            series={name: [scores[name] for scores in self.scores] for name in names},
            baselines={name: scores[ALL] for name, scores in self._baselines().items()},
            table=self._table(),
            pictures={f"Training uses of “{self._lemma}” by sense": project_layers(*self._samples)},
        )

    def _baselines(self) -> dict[str, Scores]:
        first = {"First sense": self.first_sense} if self.first_sense else {}
        return {**first, "Most frequent sense": self.most_frequent_sense}

    def _caption(self) -> str:
        fate = "get WordNet's first sense, if any" if self.first_sense else "get no answer"
        unseen = f" The {self.n_unseen:,} with an unseen lemma {fate}." if self.n_unseen else ""
        return f"F1 in % on {counted(self.n_test, 'instance')}, by the nearest sense.{unseen}"

    def _table(self) -> list[list[str]]:
        rows = {f"Layer {at}": scores for at, scores in enumerate(self.scores)} | self._baselines()
        body = [[name, *map(percent, scores.values())] for name, scores in rows.items()]
        return [["", *self.scores[0]], *body]
