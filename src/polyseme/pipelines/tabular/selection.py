"""Choosing between words, vectors and both, by cross-validation on a sample of the rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import regex

from polyseme.classify.arrays import Array
from polyseme.data.tables.chunks import Chunk
from polyseme.errors.warnings import collected_warnings
from polyseme.pipelines.tabular.encoding import TextEncoder
from polyseme.pipelines.tabular.folds import FoldAssigner, Folds, ShardTask
from polyseme.pipelines.tabular.options import FitOptions
from polyseme.pipelines.tabular.plan import make_plan
from polyseme.pipelines.tabular.profile import TableProfile

_LEAST_ROWS, _MOST_ROWS, _MOST_CHARACTERS = 100, 1000, 200_000  # of the sample
_FEW_ROWS, _N_FOLDS = 250, 5  # a trial on few rows takes the fit's own folds, so the scores agree
_WORD_WEIGHTS, _USUAL_WEIGHT = (0.0, 1.0, 4.0, 16.0, 64.0), 4.0
_TINY_TABLE = 10  # rows
_MOST_CLASSES, _MOST_COLUMNS = 500, 1000  # beyond which the folds' discriminants need gigabytes
# Embedding this many characters takes about a minute, so vectors must then promise a real gain.
_COSTLY_CHARACTERS, _LEAST_GAIN = 2_000_000, 0.02


def choose_features(
    table: TableProfile,
    options: FitOptions,
    load_encoder: Callable[[], TextEncoder],
    *,
    names_bilm: bool,
) -> tuple[FitOptions, str]:
    """The options with their features settled, and what to tell the user about that.

    A few rows can't tell features apart, so both are used unless the folds speak clearly against
    that. `names_bilm` says whether the user chose a biLM, which is then always used.
    """
    is_auto, columns = options.features == "auto", table.with_roles("text")
    if not (is_auto or (options.features == "both" and columns)):
        return options, ""
    by_words, by_vectors = replace(options, features="words"), replace(options, features="elmo")
    if not columns or (is_auto and options.names_estimator):
        wants_lda = options.method == "auto" and options.shrinkage is not None
        return by_vectors if names_bilm or (columns and wants_lda) else by_words, ""
    if not any(column.terms and column.terms.counts for column in columns):
        return by_words, ""  # for its error

    chunk, labels = _sample(table)
    texts = [text for column in columns for text in chunk.texts(column.index)]
    words = None
    if is_auto and not names_bilm:
        if reason := _reason_against_vectors(table, texts):
            return by_words, f"words, since {reason}"
        words = _cross_validate(table, by_words, chunk, labels, None, [1.0])[1.0]
        if words.all() and len(words) >= _LEAST_ROWS:
            return by_words, f"words, which make no mistake on {len(words):,} rows"

    both = replace(options, features="both")
    is_right = _cross_validate(table, both, chunk, labels, load_encoder(), _WORD_WEIGHTS)
    weight = max(_WORD_WEIGHTS[not is_auto :], key=lambda weight: is_right[weight].sum())
    if not _is_better(is_right[weight], is_right[_USUAL_WEIGHT]):
        weight = _USUAL_WEIGHT
    chosen = replace(both, word_weight=weight) if weight else by_vectors
    n_characters = sum(map(len, texts)) / len(chunk) * table.n_rows
    handicap = _LEAST_GAIN * (n_characters > _COSTLY_CHARACTERS)
    if words is not None and _is_better(words, is_right[weight], by=-handicap):
        chosen = by_words
    tried = {"words": words, "elmo": is_right[0.0], "both": is_right[weight or _USUAL_WEIGHT]}
    scores = (f"{name} {found.mean():.0%}" for name, found in tried.items() if found is not None)
    return chosen, f"{chosen.features} (in a trial on {len(chunk):,} rows: {', '.join(scores)})"


def _reason_against_vectors(table: TableProfile, texts: Sequence[str]) -> str:
    width = len(table.with_roles("number"))
    width += sum(min(len(found.categories), 100) for found in table.with_roles("category"))
    if table.n_rows < _TINY_TABLE:
        return "the table is tiny"
    if len(table.classes) > _MOST_CLASSES or width > _MOST_COLUMNS:
        return "there are too many classes or columns for vectors"
    letters = regex.sub(r"\P{L}+", "", "".join(texts))
    if 2 * len(regex.findall(r"\p{Latin}", letters)) < len(letters):
        return "the default biLM is for English"
    return ""


def _sample(table: TableProfile) -> tuple[Chunk, Array]:
    chunks = [chunk for chunk, _ in table.sample]
    columns = zip(*(chunk.columns for chunk in chunks), strict=True)
    lines = [line for chunk in chunks for line in chunk.lines]
    whole = Chunk(table.name, lines, [list(chain(*parts)) for parts in columns], chunks[-1].marks)
    length = sum(len(text) for c in table.with_roles("text") for text in whole.columns[c.index])
    n_rows = int(np.clip(_MOST_CHARACTERS * len(whole) / length, _LEAST_ROWS, _MOST_ROWS))
    rows = np.sort(np.random.default_rng(0).permutation(len(whole))[:n_rows])
    return whole.select(rows.tolist()), table.sampled_labels()[rows]


def _cross_validate(
    table: TableProfile,
    options: FitOptions,
    chunk: Chunk,
    labels: Array,
    encoder: TextEncoder | None,
    word_weights: Sequence[float],
) -> dict[float, Array]:
    """For each weight, whether each row gets its label. The rows are in one order for any call."""
    is_right = defaultdict[float, list[Array]](list)
    with collected_warnings():  # the fit itself will give them
        plan = make_plan(table, options, has_file=False)
        task = replace(ShardTask.of(plan, len(chunk)), encoder=encoder)
        n_folds = task.n_folds if len(chunk) <= _FEW_ROWS else _N_FOLDS
        texts = [column.index for column in table.with_roles("text")]
        assigner = FoldAssigner(Counter(labels.tolist()), n_folds, texts, ())
        folds = Folds.empty(plan.model, n_folds)
        folds.add(task.run(chunk, [], labels, assigner.assign(chunk, [], labels)))
        for model, rows in folds.held_out():
            for weight in word_weights:
                scores, _ = replace(model, word_weight=weight).scores(rows.features)
                is_right[weight].append(np.array(model.classes)[scores.argmax(1)] == rows.labels)
    return {weight: np.concatenate(parts) for weight, parts in is_right.items()}


def _is_better(is_right: Array, other: Array, *, by: float = 0.0) -> bool:
    """Whether the accuracy is higher by that much, at a one-sided 5% (McNemar's test)."""
    gains = is_right.astype(int) - other
    return bool(gains.sum() - 1.64 * np.sqrt(np.count_nonzero(gains) + 1) > by * len(gains))
