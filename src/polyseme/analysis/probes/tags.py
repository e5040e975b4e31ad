"""How much of a tagging a linear classifier can read from each layer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal

import numpy as np

from polyseme.analysis.probes.classifiers import METHODS, Probe, ProbeMethod
from polyseme.analysis.probes.projections import TokenSample, with_neighbours
from polyseme.analysis.probes.tag_counts import TagCounts, all_tags
from polyseme.analysis.probes.tag_results import Accuracy, TagProbe
from polyseme.arrays import Floats
from polyseme.data.annotations.tagged import Tagged, TaggedFile
from polyseme.data.options import ReadOptions
from polyseme.data.reservoir import sample_items
from polyseme.embedder import as_embedder
from polyseme.embedder.embedder import Embedder
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice, check_number
from polyseme.files import StrPath
from polyseme.progress import OnProgress, Progress, ignore_progress

MAX_TOKENS = 250_000  # for logistic regression, which needs all its vectors at once
_BATCH_BYTES = 64 << 20
_N_CONFUSED = 4
_N_FITTED, _N_DRAWN = 20_000, 3000  # tokens for the report's pictures


def probe_tags(
    train: StrPath,
    test: StrPath,
    *,
    model: Embedder | StrPath | None = None,
    method: ProbeMethod = "logistic",
    target: str | int | None = None,
    text: str | int | None = None,
    random_weights: bool = False,
    max_tokens: int | None = None,
    format: Literal["conllu", "conll"] | None = None,
    encoding: str | None = None,
    progress: OnProgress = ignore_progress,
) -> TagProbe:
    """Fit a linear classifier to each layer's vectors of `train`, and score it on `test`.

    Args:
        train: the file to learn from, in CoNLL-U or CoNLL columns.
        test: the file to score on, with the same columns.
        model: what `polyseme.load` takes or returns.
        method: "logistic", or "lda", which needs one pass and keeps no vectors.
        target: the tags' column. By default UPOS, or in CoNLL columns the one after the words.
        text: the words' column. By default FORM, or the first that doesn't number the words.
        random_weights: also probe the same model untrained.
        max_tokens: learn from a random sample of this many. By default 250,000, or all for "lda".
        format: the files' format. By default it is detected.
        encoding: the files' encoding. By default it is detected.
        progress: called as the work goes on.

    Returns:
        Each layer's accuracy, beside that of each word's most frequent tag. It prints as a table.
    """
    check_choice(argument("method"), method, METHODS)
    if max_tokens is not None:
        check_number(argument("max_tokens"), max_tokens, whole=True)
    if train == test == "-":
        raise UsageError("Only one of the two files can be stdin.")
    options = ReadOptions.of(locals())
    tests = list(test_file := TaggedFile(test, options))
    train_file = TaggedFile(train, options)
    elmo = as_embedder(model)
    models = [elmo, elmo.untrained()] if random_weights else [elmo]

    sentences: Iterable[Tagged] = train_file
    n_available = n_chosen = None
    if most := max_tokens or (MAX_TOKENS if method == "logistic" else None):
        sentences, n_available = sample_items(train_file, most, lambda one: len(one.words))
        n_chosen = sum(len(sentence.words) for sentence in sentences)
    counts = TagCounts(train_file)
    probes = [[METHODS[method]() for _ in range(elmo.n_layers + 1)] for _ in models]
    fitted = TokenSample(_N_FITTED)
    for batch in _batches(sentences, elmo):
        tags = counts.add(batch)
        for embedder, own in zip(models, probes, strict=True):
            layers = _embed(embedder, batch)
            for probe, vectors in zip(own, layers, strict=True):
                probe.learn(vectors, tags)
            if embedder is elmo:
                fitted.add(layers, tags)
        total = n_chosen or round(counts.tags.total() / (train_file.fraction_read() or np.inf))
        progress(Progress("Embedding", counts.tags.total(), total or None, "tokens"))
    counts.check_test(tests, test_file.name)
    every_probe = [probe for own in probes for probe in own]
    for at, probe in enumerate(every_probe):
        progress(Progress("Fitting", at, len(every_probe), "probes"))
        probe.solve()

    drawn = TokenSample(_N_DRAWN)
    found = [
        _predict(embedder, own, tests, drawn if embedder is elmo else None)
        for embedder, own in zip(models, probes, strict=True)
    ]
    words = [word for sentence in tests for word in sentence.words]
    gold = all_tags(tests)
    n_tags = np.array([len(counts.words.get(word, ())) for word in words])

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
        baseline=score(counts.most_frequent(words)),
        random_weights=list(map(score, found[1])) if random_weights else [],
        method=method,
        column=train_file.column,
        test=test_file.name,
        n_train=counts.tags.total(),
        n_available=n_available or counts.tags.total(),
        n_test=len(words),
        n_unseen=int(np.sum(n_tags == 0)),
        n_ambiguous=int(np.sum(n_tags > 1)),
        _samples=(fitted, drawn),
        _confused=[tag for tag, _ in confused if len(counts.tags) > _N_CONFUSED],
    )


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


def _predict(
    elmo: Embedder, probes: Sequence[Probe], tests: Sequence[Tagged], drawn: TokenSample | None
) -> list[list[str]]:
    """Each layer's tags for all the tokens."""
    found: list[list[str]] = [[] for _ in probes]
    for batch in _batches(tests, elmo):
        layers = _embed(elmo, batch)
        for tags, probe, vectors in zip(found, probes, layers, strict=True):
            tags += probe.predict(vectors)
        if drawn is not None:
            texts = [
                with_neighbours(s.words, at, at + 1) for s in batch for at in range(len(s.words))
            ]
            drawn.add(layers, all_tags(batch), texts)
    return found
