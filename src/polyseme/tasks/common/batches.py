"""From tokenised texts to the arrays that a task's network reads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.tasks.common.bilm import Layers, Words
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.example import Example, Text
from polyseme.tasks.common.vocabulary import UNKNOWN, Vocabulary, word_key

_BATCH_TOKENS = 4096  # when predicting, with the padding
_MOST_CHARACTERS = 20  # of a word: half from each end
_STEM = 5  # letters that two forms of one word are taken to share


class TextBatch(NamedTuple):
    mask: NDArray[np.bool_]  # (batch, time), True at real tokens
    codes: NDArray[np.int64]  # (batch, time), each token's number among the distinct words
    word_ids: NDArray[np.int64]  # (n_distinct,)
    character_ids: NDArray[np.int64] | None  # (n_distinct, rounded up; n_characters)
    layers: NDArray[np.float16] | None  # (n_layers, batch, time, dim), from the biLM


def make_batches(
    pieces: Sequence[Example], n_texts: int, config: TaskModelConfig, layers: Mapping[Words, Layers]
) -> list[TextBatch]:
    """A batch for each of an example's texts. A piece's further texts are rows of the last."""
    sides = [[piece.texts[at].words for piece in pieces] for at in range(n_texts - 1)]
    sides.append([text.words for piece in pieces for text in piece.texts[n_texts - 1 :]])
    return [_text_batch(side, config, layers) for side in sides]


def _text_batch(
    sentences: Sequence[Words], config: TaskModelConfig, layers: Mapping[Words, Layers]
) -> TextBatch:
    mask, distinct, vocabulary = _mask(sentences), dict[str, int](), config.vocabulary
    codes = np.zeros(mask.shape, dtype=np.int64)
    codes[mask] = [distinct.setdefault(word, len(distinct)) for own in sentences for word in own]
    ids = [vocabulary.word_ids.get(word_key(word), UNKNOWN) for word in distinct]
    characters = _character_ids(list(distinct), vocabulary) if config.inputs.n_filters else None
    padded = None
    if elmo := config.elmo:
        padded = np.zeros((elmo.n_layers, *mask.shape, elmo.dim), dtype=np.float16)
        for row, words in enumerate(sentences):
            padded[:, row, : len(words)] = layers[words]
    return TextBatch(mask, codes, np.array(ids, dtype=np.int64), characters, padded)


def _mask(sentences: Sequence[Words]) -> NDArray[np.bool_]:
    lengths = np.array(list(map(len, sentences)))
    return np.asarray(np.arange(rounded_up(int(lengths.max()))) < lengths[:, None])


def _character_ids(words: Sequence[str], vocabulary: Vocabulary) -> NDArray[np.int64]:
    """The id after the last character's stands before a word, and fills the row after it."""
    known, half = vocabulary.character_ids, _MOST_CHARACTERS // 2
    ids = np.full((rounded_up(len(words)), _MOST_CHARACTERS + 2), len(known) + 1, dtype=np.int64)
    for row, word in enumerate(words):
        kept = word if len(word) <= _MOST_CHARACTERS else word[:half] + word[-half:]
        ids[row, 1 : len(kept) + 1] = [known.get(letter, UNKNOWN) for letter in kept]
    return ids


def shared_words(pairs: Sequence[Sequence[Text]]) -> NDArray[np.bool_]:
    """(n_pairs, word or stem, first's time, second's time): which tokens are the same."""
    codes, sides = dict[str, int](), []
    for side in 0, 1:
        sentences = [pair[side].words for pair in pairs]
        words, mask = (word.lower() for own in sentences for word in own), _mask(sentences)
        padded = np.full((*mask.shape, 2), -1 - side)
        padded[mask] = [[codes.setdefault(f, len(codes)) for f in (w, w[:_STEM])] for w in words]
        sides.append(padded.swapaxes(1, 2))
    return np.asarray(sides[0][..., None] == sides[1][:, :, None])


def rounded_up(length: int) -> int:
    """To 1, ..., 8, 10, 12, 14, 16, 20 and so on: PyTorch compiles a CPU product for each shape."""
    return length + -length % (1 << max(length.bit_length() - 3, 0))


def group_by_length(pieces: Sequence[Example]) -> Iterator[list[int]]:
    """Batches of indices. Pieces with the same first text are neighbours, to share its vectors."""
    firsts = [piece.texts[0].words for piece in pieces]
    batch: list[int] = []
    longest = 0
    for number in sorted(range(len(pieces)), key=lambda n: (-len(firsts[n]), firsts[n])):
        longest = max(longest, pieces[number].n_tokens)
        if batch and longest * (len(batch) + 1) > _BATCH_TOKENS:
            yield batch
            batch, longest = [], pieces[number].n_tokens
        batch.append(number)
    if batch:
        yield batch
