"""The paper's sense probe: a word gets the sense whose mean training vector is nearest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from polyseme.analysis.probes.projections import TokenSample, with_neighbours
from polyseme.analysis.probes.sense_results import ALL, PAPER, Scores, SenseProbe
from polyseme.arrays import Floats
from polyseme.data.annotations.senses import (
    Instance,
    Lemma,
    SenseSentence,
    read_first_senses,
    read_senses,
)
from polyseme.embedder import as_embedder
from polyseme.embedder.embedder import Embedder
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.progress import OnProgress, Progress, ignore_progress

_PAPER_SETS = {"senseval2", "senseval3", "semeval2013", "semeval2015"}
_N_SENSES_DRAWN, _N_DRAWN = 3, 1500


def probe_senses(
    train: StrPath,
    test: StrPath,
    *,
    model: Embedder | StrPath | None = None,
    sense_index: StrPath | None = None,
    encoding: str | None = None,
    progress: OnProgress = ignore_progress,
) -> SenseProbe:
    """Give each instance of `test` the sense of its lemma that is nearest, by cosine.

    Args:
        train: the file to learn from, named `X.data.xml`, with `X.gold.key.txt` beside it.
        test: the file to score on, in the same form.
        model: what `polyseme.load` takes or returns.
        sense_index: WordNet's `index.sense`, for the baseline and for lemmas that `train` lacks.
        encoding: the files' encoding. By default it is detected.
        progress: called as the work goes on.

    Returns:
        Each layer's F1, beside that of the baselines. It prints as a table.
    """
    tests = read_senses(test, encoding=encoding)
    first = {} if sense_index is None else read_first_senses(sense_index)
    training = read_senses(train, encoding=encoding)
    instances = [instance for sentence in tests for instance in sentence.instances]
    counts: defaultdict[Lemma, Counter[str]] = defaultdict(Counter)
    for sentence in training:
        for instance in sentence.instances:
            counts[instance.lemma].update(instance.senses)
    n_unseen = sum(instance.lemma not in counts for instance in instances)
    if n_unseen == len(instances):
        raise DataError(f"{test} has no lemma and part of speech that {train} has too.")
    if first and not any(instance.lemma in first for instance in instances):
        raise DataError(
            f"{sense_index} has none of the lemmas of {test}. Is it another language's?"
        )
    if n_unseen and not first:
        warn(
            f"{n_unseen:,} instances have a lemma that isn't in training, and get no answer. "
            f"With {argument('sense_index')} they get WordNet's first sense, as in the paper."
        )

    elmo = as_embedder(model)
    wanted = {instance.lemma for instance in instances if len(counts.get(instance.lemma, ())) > 1}
    drawn = max(sorted(wanted or counts), key=lambda lemma: _sense_counts(lemma, counts[lemma]))
    means, samples = _learn(elmo, training, wanted, drawn, counts[drawn], progress)
    nearest = {
        id(instance): _nearest(means[instance.lemma], layers)
        for _, instance, layers in _embed(elmo, tests, wanted, progress, "Testing")
    }

    def most_frequent(instance: Instance) -> str | None:
        seen = counts.get(instance.lemma)
        return seen.most_common(1)[0][0] if seen else first.get(instance.lemma)

    def in_layer(layer: int) -> Callable[[Instance], str | None]:
        return lambda it: nearest[id(it)][layer] if it.lemma in wanted else most_frequent(it)

    return SenseProbe(
        scores=[_score(tests, in_layer(layer)) for layer in range(elmo.n_layers + 1)],
        first_sense=_score(tests, lambda instance: first.get(instance.lemma)) if first else {},
        most_frequent_sense=_score(tests, most_frequent),
        test=str(test),
        n_test=len(instances),
        n_unseen=n_unseen,
        _lemma=drawn[0],
        _samples=samples,
    )


def _sense_counts(lemma: Lemma, senses: Counter[str]) -> list[int]:
    """A sort key, highest for a noun with several common senses. Those of verbs overlap more."""
    counts = [count for _, count in senses.most_common()] + [0] * _N_SENSES_DRAWN
    return [lemma[1] == "NOUN" and counts[1] > 1, *reversed(counts[:_N_SENSES_DRAWN])]


def _embed(
    elmo: Embedder,
    sentences: Sequence[SenseSentence],
    lemmas: Collection[Lemma],
    progress: OnProgress,
    task: str,
) -> Iterator[tuple[list[str], Instance, Floats]]:
    """Those lemmas' instances, each with (n_layers + 1, dim): the mean over its words."""
    chosen = [found for found in sentences if any(it.lemma in lemmas for it in found.instances)]
    done, total = 0, sum(len(sentence.words) for sentence in chosen)
    stream = elmo.stream(sentence.words for sentence in chosen)
    for (words, instances, _), layers in zip(chosen, stream, strict=True):
        progress(Progress(task, done := done + len(words), total, "tokens"))
        for instance in instances:
            if instance.lemma in lemmas:
                yield words, instance, layers[:, instance.start : instance.stop].mean(axis=1)


def _learn(
    elmo: Embedder,
    training: Sequence[SenseSentence],
    lemmas: Collection[Lemma],
    drawn: Lemma,
    drawn_senses: Counter[str],
    progress: OnProgress,
) -> tuple[dict[Lemma, dict[str, Floats]], tuple[TokenSample, TokenSample]]:
    """The sum of each sense's vectors, and the `drawn` lemma's uses in two halves."""
    sums: defaultdict[Lemma, dict[str, Floats]] = defaultdict(dict)
    halves = TokenSample(_N_DRAWN), TokenSample(_N_DRAWN)
    turns = dict.fromkeys(dict(drawn_senses.most_common(_N_SENSES_DRAWN)), 0)
    for words, instance, layers in _embed(elmo, training, lemmas, progress, "Embedding"):
        own = sums[instance.lemma]
        for sense in instance.senses:
            own[sense] = own[sense] + layers if sense in own else layers
        if instance.lemma == drawn and (sense := instance.senses[-1]) in turns:
            text = with_neighbours(words, instance.start, instance.stop)
            halves[turns[sense] % 2].add(layers[:, None], [sense], [text])
            turns[sense] += 1
    return sums, halves


def _nearest(senses: dict[str, Floats], layers: Floats) -> list[str]:
    """In each layer. Rounding doesn't decide between senses whose vectors are the same."""
    sums = np.stack(list(senses.values()), dtype=np.float64)  # (n_senses, n_layers + 1, dim)
    lengths = np.linalg.norm(sums, axis=2) * np.linalg.norm(layers, axis=1)
    cosines = (sums * layers).sum(axis=2) / np.maximum(lengths, 1e-30)
    names = list(senses)
    return [names[at] for at in (cosines > cosines.max(axis=0) - 1e-9).argmax(axis=0)]


def _score(tests: Sequence[SenseSentence], answer: Callable[[Instance], str | None]) -> Scores:
    """Precision is over the instances that get an answer, and recall over all."""
    tallies: dict[str, np.ndarray] = {}
    for _, instances, part in tests:
        for instance in instances:
            sense = answer(instance)
            tally = np.array([2 * (sense in instance.senses), 1 + (sense is not None)])
            tallies[part] = tallies.get(part, 0) + tally
    joined = {ALL: np.sum(list(tallies.values()), axis=0)}
    if tallies.keys() > _PAPER_SETS:
        joined[PAPER] = np.sum([tallies[name] for name in _PAPER_SETS], axis=0)
    found = (tallies if len(tallies) > 1 else {}) | joined
    return {name: float(twice_right / asked) for name, (twice_right, asked) in found.items()}
