"""How much of a tagging a linear classifier can read from each layer."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from polyseme.analysis.linear import METHODS, Probe
from polyseme.analysis.pictures import Labelled, in_context, project_layers
from polyseme.arrays import Floats
from polyseme.data.annotations.tagged import Tagged, TaggedFile, TagOptions
from polyseme.embedder import as_embedder
from polyseme.embedder.embedder import Embedder
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import check_choice, check_number
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.progress import OnProgress, Progress, ignore_progress
from polyseme.report.probe import Series, write_probe_report
from polyseme.report.table import TableResult
from polyseme.wording import counted, percent

MAX_TOKENS = 250_000  # for logistic regression, which needs all its vectors at once
_MOST_TAGS = 1000
_BATCH_BYTES = 64 << 20
_N_CONFUSED = 4
_N_FITTED, _N_DRAWN = 20_000, 3000  # tokens for the report's pictures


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
    _samples: tuple[Labelled, Labelled]
    _confused: list[str]

    @property
    def layers(self) -> list[float]:
        """The accuracies on all test tokens."""
        return [score.all for score in self.scores]

    def summary(self) -> dict[str, Any]:
        """The figures, for JSON."""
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

    def save_report(self, path: StrPath) -> None:
        """Write one HTML file, with the scores and each layer's tokens projected by LDA."""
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


def probe_tags(
    train: StrPath,
    test: StrPath,
    *,
    model: Embedder | StrPath | None = None,
    method: str = "logistic",
    target: str | int | None = None,
    text: str | int | None = None,
    random_weights: bool = False,
    max_tokens: int | None = None,
    format: str | None = None,
    encoding: str | None = None,
    progress: OnProgress = ignore_progress,
) -> TagProbe:
    """Fit a linear classifier to each layer's vectors of `train`, and score it on `test`.

    Args:
        train, test: files of CoNLL-U or of CoNLL columns.
        model: what `polyseme.load` takes or returns.
        method: "logistic", or "lda", which needs one pass and keeps no vectors.
        target: the tags' column. By default UPOS, or in CoNLL columns the one after the words.
        text: the words' column. By default FORM, or the first that doesn't number the words.
        random_weights: also probe the same model untrained.
        max_tokens: learn from a random sample of this many. By default 250,000, or all for "lda".
        format: "conllu" or "conll". Like `encoding`, it is guessed.
    """
    check_choice("method", method, METHODS)
    if max_tokens is not None:
        check_number("max_tokens", max_tokens, whole=True)
    if train == test == "-":
        raise UsageError("Only one of TRAIN and TEST can be stdin.")
    options = TagOptions(column=target, word_column=text, format=format, encoding=encoding)
    tests = list(test_file := TaggedFile(test, options))
    train_file = TaggedFile(train, options)
    elmo = as_embedder(model)
    models = [elmo, elmo.untrained()] if random_weights else [elmo]

    sentences: Iterable[Tagged] = train_file
    n_available = n_chosen = None
    if most := max_tokens or (MAX_TOKENS if method == "logistic" else None):
        sentences, n_available = _sample(train_file, most)
        n_chosen = sum(len(sentence.words) for sentence in sentences)
    lexicon = _Lexicon(train_file)
    probes = [[METHODS[method]() for _ in range(elmo.n_layers + 1)] for _ in models]
    fitted = Labelled(_N_FITTED)
    for batch in _batches(sentences, elmo):
        tags = lexicon.learn(batch)
        for embedder, own in zip(models, probes, strict=True):
            layers = _embed(embedder, batch)
            for probe, vectors in zip(own, layers, strict=True):
                probe.learn(vectors, tags)
            if embedder is elmo:
                fitted.add(layers, tags)
        total = n_chosen or round(lexicon.tags.total() / (train_file.fraction_read() or np.inf))
        progress(Progress("Embedding", lexicon.tags.total(), total or None, "tokens"))
    lexicon.check(tests, test_file.name)
    every_probe = [probe for own in probes for probe in own]
    for at, probe in enumerate(every_probe):
        progress(Progress("Fitting", at, len(every_probe), "probes"))
        probe.solve()

    drawn = Labelled(_N_DRAWN)
    found = [
        _predict(embedder, own, tests, drawn if embedder is elmo else None)
        for embedder, own in zip(models, probes, strict=True)
    ]
    words = [word for sentence in tests for word in sentence.words]
    gold = _tags(tests)
    n_tags = np.array([len(lexicon.words.get(word, ())) for word in words])

    def score(predicted: Sequence[str]) -> Accuracy:
        is_right = np.array(predicted, dtype=object) == np.array(gold, dtype=object)
        parts = is_right[n_tags == 0], is_right[n_tags > 1]
        return Accuracy(
            float(is_right.mean()), *(float(part.mean()) if len(part) else None for part in parts)
        )

    mistakes = (pair for pair in zip(gold, found[0][-1], strict=True) if pair[0] != pair[1])
    confused = Counter(chain.from_iterable(mistakes)).most_common(_N_CONFUSED)
    return TagProbe(
        scores=list(map(score, found[0])),
        baseline=score(lexicon.most_frequent(words)),
        random_weights=list(map(score, found[1])) if random_weights else [],
        method=method,
        column=train_file.column,
        test=test_file.name,
        n_train=lexicon.tags.total(),
        n_available=n_available or lexicon.tags.total(),
        n_test=len(words),
        n_unseen=int(np.sum(n_tags == 0)),
        n_ambiguous=int(np.sum(n_tags > 1)),
        _samples=(fitted, drawn),
        _confused=[tag for tag, _ in confused if len(lexicon.tags) > _N_CONFUSED],
    )


class _Lexicon:
    """The tags that training has given each word."""

    def __init__(self, file: TaggedFile) -> None:
        self._where = f"{file.name}: {file.column}"
        self.tags: Counter[str] = Counter()
        self.words: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def learn(self, sentences: Sequence[Tagged]) -> list[str]:
        for words, tags, _ in sentences:
            for word, tag in zip(words, tags, strict=True):
                self.words[word][tag] += 1
        self.tags.update(tags := _tags(sentences))
        if len(self.tags) > _MOST_TAGS:
            raise DataError(
                f"{self._where} has over {_MOST_TAGS:,} distinct values, which is too many for "
                "tags. Check --target."
            )
        return tags

    def check(self, tests: Sequence[Tagged], name: str) -> None:
        if len(self.tags) == 1:
            raise DataError(
                f"{self._where} has only the tag {min(self.tags)!r}, and a probe needs two or "
                "more. Check --target."
            )
        gold = _tags(tests)
        if new := Counter(tag for tag in gold if tag not in self.tags):
            listed = ", ".join(repr(tag) for tag, _ in new.most_common(5))
            if new.total() == len(gold):
                raise DataError(
                    f"{name} has only tags that training never saw ({listed}). Both files need "
                    "the same columns."
                )
            warn(
                f"{new.total():,} of the tokens in {name} have tags that training never saw "
                f"({listed}), and count as wrong."
            )

    def most_frequent(self, words: Iterable[str]) -> list[str]:
        """An unseen word gets the most frequent tag of all."""
        return [self.words.get(word, self.tags).most_common(1)[0][0] for word in words]


def _sample(sentences: Iterable[Tagged], n_tokens: int) -> tuple[list[Tagged], int]:
    """Random sentences with at most that many tokens (or one), and how many tokens there were."""
    rng = random.Random(0)
    kept: list[tuple[float, int, Tagged]] = []
    n_kept = n_seen = 0
    floor = 0.0  # a sentence must beat all that were dropped, or short ones would fill the gaps
    for sentence in sentences:
        n_seen += len(sentence.words)
        if (draw := rng.random()) > floor:
            heapq.heappush(kept, (draw, n_seen, sentence))
            n_kept += len(sentence.words)
        while n_kept > n_tokens and len(kept) > 1:
            floor, _, dropped = heapq.heappop(kept)
            n_kept -= len(dropped.words)
    return [entry[2] for entry in sorted(kept, key=lambda entry: entry[1])], n_seen


def _batches(sentences: Iterable[Tagged], elmo: Embedder) -> Iterator[list[Tagged]]:
    most = _BATCH_BYTES // (4 * (elmo.n_layers + 1) * max(elmo.dim, 256))
    batch, n_tokens = [], 0
    for sentence in sentences:
        batch.append(sentence)
        if (n_tokens := n_tokens + len(sentence.words)) >= most:
            yield batch
            batch, n_tokens = [], 0
    if batch:
        yield batch


def _embed(elmo: Embedder, sentences: Sequence[Tagged]) -> Floats:
    """(n_layers + 1, n_tokens, dim)."""
    return np.concatenate(elmo.embed([sentence.words for sentence in sentences]), axis=1)


def _tags(sentences: Iterable[Tagged]) -> list[str]:
    return [tag for sentence in sentences for tag in sentence.tags]


def _predict(
    elmo: Embedder, probes: Sequence[Probe], tests: Sequence[Tagged], drawn: Labelled | None
) -> list[list[str]]:
    """Each layer's tags for all the tokens."""
    found: list[list[str]] = [[] for _ in probes]
    for batch in _batches(tests, elmo):
        layers = _embed(elmo, batch)
        for tags, probe, vectors in zip(found, probes, layers, strict=True):
            tags += probe.predict(vectors)
        if drawn is not None:
            texts = [in_context(s.words, at, at + 1) for s in batch for at in range(len(s.words))]
            drawn.add(layers, _tags(batch), texts)
    return found
