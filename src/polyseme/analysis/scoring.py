"""A biLM's perplexity on a file, and its words for a sentence's blanks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from polyseme.data.texts.sentences import read_words
from polyseme.data.texts.source import Source
from polyseme.embedder import Embedder
from polyseme.embedder.scoring import Perplexity
from polyseme.errors import DataError, UsageError
from polyseme.progress import OnProgress, Progress, estimated_total, ignore_progress
from polyseme.text import Tokenizer

_BLANK = re.compile(r"(_{2,})")


@dataclass(frozen=True, kw_only=True)
class Suggestions:
    position: int  # among the sentence's tokens, from 0
    token: str
    words: list[str]
    probabilities: list[float]


def measure_perplexity(
    source: Source,
    elmo: Embedder,
    *,
    split_language: str | None = None,
    progress: OnProgress = ignore_progress,
) -> Perplexity:
    def sentences() -> Iterator[list[str]]:
        n_tokens = 0
        passages = read_words(source, Tokenizer(elmo.tokenize), split_language)
        for words in chain.from_iterable(passages):
            yield words
            n_tokens += len(words)
            fraction = source.fraction_read()
            total = estimated_total(n_tokens, fraction)
            progress(Progress("Scoring", n_tokens, total, "tokens"))
        if not n_tokens:
            raise DataError(f"{source.name} is empty: it has no tokens to predict.")

    return elmo.perplexity(sentences())


def fill_blanks(sentence: str, elmo: Embedder, *, top: int = 10) -> list[Suggestions]:
    """A blank is two or more underscores. In a sentence with none, every token counts as one."""
    tokens: list[str] = []
    blanks = []
    for index, piece in enumerate(_BLANK.split(sentence)):
        if index % 2:
            blanks.append(len(tokens))
        tokens += [piece] if index % 2 else [token.text for token in elmo.tokenize(piece)]
    if not tokens:
        raise UsageError('The sentence is empty. Give one such as "She sat on the river ___ ."')
    (found,) = elmo.suggest([tokens], top=top, probabilities=True)
    return [
        Suggestions(
            position=position,
            token=tokens[position],
            words=[word for word, _ in found[position]],
            probabilities=[probability for _, probability in found[position]],
        )
        for position in blanks or range(len(tokens))
    ]
