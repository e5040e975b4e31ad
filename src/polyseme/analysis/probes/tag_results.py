"""What the tag probe returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from polyseme.analysis.probes.classifiers import METHODS
from polyseme.analysis.probes.projections import TokenSample, project_layers
from polyseme.files import REPORT, StrPath, guard_outputs
from polyseme.report.probe import Series, write_probe_report
from polyseme.report.table import TableResult
from polyseme.wording import counted, percent


@dataclass(frozen=True)
class Accuracy:
    """Shares of the test tokens, or None where there are no such tokens."""

    all: float
    unseen: float | None  # words that the probe never saw in training
    ambiguous: float | None  # words that it saw with several tags


@dataclass(frozen=True, kw_only=True, repr=False)
class TagProbe(TableResult):
    """What `probe_tags` found. Lists run from layer 0 up."""

    scores: list[Accuracy]
    baseline: Accuracy  # each word's most frequent tag
    random_weights: list[Accuracy]  # empty unless they were asked for
    method: str
    column: str
    test: str
    n_train: int  # tokens that the probe learnt from
    n_available: int  # tokens in the training file
    n_test: int
    n_unseen: int
    n_ambiguous: int
    _samples: tuple[TokenSample, TokenSample]
    _confused: list[str]

    @property
    def layers(self) -> list[float]:
        """The accuracies on all test tokens."""
        return [score.all for score in self.scores]

    def summary(self) -> dict[str, Any]:
        """The figures, for JSON.

        Returns:
            What `polyseme probe tags --json` prints.
        """
        names = ("method", "column", "n_train", "n_available", "n_test", "n_unseen", "n_ambiguous")
        control = {"random_weights": [score.all for score in self.random_weights]}
        return {
            "layers": self.layers,
            "unseen": [score.unseen for score in self.scores],
            "ambiguous": [score.ambiguous for score in self.scores],
            "baseline": self.baseline.all,
            "baseline_by_words": asdict(self.baseline),
            **(control if self.random_weights else {}),
            **{name: getattr(self, name) for name in names},
        }

    def save_report(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write one HTML file, with the scores and each layer's tokens projected by LDA.

        Args:
            path: a name that ends in .html.
            overwrite: replace the file even if it isn't an earlier report.
        """
        guard_outputs((path, REPORT), overwrite=overwrite)
        series: Series = {
            "All words": self.layers,
            "Ambiguous words": [score.ambiguous for score in self.scores],
            "Unseen words": [score.unseen for score in self.scores],
            "Random weights": [score.all for score in self.random_weights],
        }
        pictures = {"Test tokens by tag": project_layers(*self._samples)}
        if self._confused:  # in the first view, the tags that are easily told apart crowd them
            pictures["The tags that are confused most"] = project_layers(
                *self._samples, self._confused
            )
        write_probe_report(
            path,
            title=f"Probing {self.column} in {Path(self.test).name}",
            caption=self._caption(),
            measure="Accuracy",
            series=series,
            baselines={"Most frequent tag": self.baseline.all},
            table=self._table(),
            pictures=pictures,
        )

    def _caption(self) -> str:
        some = f"a sample of {self.n_train:,} of " if self.n_train < self.n_available else ""
        return (
            f"Accuracy in % for {self.column} on {counted(self.n_test, 'token')} "
            f"({self.n_unseen:,} unseen, {self.n_ambiguous:,} ambiguous), by "
            f"{METHODS[self.method].name} from {some}{counted(self.n_available, 'token')}."
        )

    def _table(self) -> list[list[str]]:
        rows = {
            **{f"Layer {at}": score for at, score in enumerate(self.scores)},
            "Most frequent tag": self.baseline,
            **{
                f"Random weights, layer {at}": score for at, score in enumerate(self.random_weights)
            },
        }
        body = [[name, *map(percent, asdict(score).values())] for name, score in rows.items()]
        return [["", "All", "Unseen", "Ambiguous"], *body]
