"""From tokenised texts to the arrays that a task's network reads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.tasks.common.bilm import Layers, Words
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.example import Example, Text
from polyseme.tasks.common.vocabulary import UNKNOWN, TaskVocabulary, word_key

Arrays = dict[str, NDArray[Any]]  # a network's inputs or outputs, by name
Signature = dict[str, tuple[Any, ...]]  # each input's type, then each axis's size or name

_MOST_CHARACTERS = 20  # of a word: half from each end
_STEM = 5  # letters that two forms of one word are taken to share


def text_signature(name: str, config: TaskModelConfig) -> Signature:
    """The arrays that `make_batch` makes of the text with this name."""
    rows, time = f"{name}_batch", f"{name}_time"
    signature: Signature = {
        "mask": (np.bool_, rows, time),  # True at real tokens
        "codes": (np.int64, rows, time),  # each token's number among the distinct words
        "word_ids": (np.int64, f"{name}_words"),
    }
    if config.inputs.n_filters:
        signature["character_ids"] = np.int64, f"{name}_spellings", _MOST_CHARACTERS + 2
    if elmo := config.elmo:
        signature["layers"] = np.float16, elmo.n_layers, rows, time, elmo.dim
    return {f"{name}.{key}": value for key, value in signature.items()}


def make_batch(
    pieces: Sequence[Example],
    names: Sequence[str],
    config: TaskModelConfig,
    layers: Mapping[Words, Layers],
) -> Arrays:
    """Arrays for each of an example's texts. A piece's further texts are rows of the last."""
    last = len(names) - 1
    sides = [[piece.texts[at].words for piece in pieces] for at in range(last)]
    sides.append([text.words for piece in pieces for text in piece.texts[last:]])
    return {
        f"{name}.{key}": values
        for name, side in zip(names, sides, strict=True)
        for key, values in _text_arrays(side, config, layers).items()
    }


def _text_arrays(
    sentences: Sequence[Words], config: TaskModelConfig, layers: Mapping[Words, Layers]
) -> Arrays:
    mask, distinct, vocabulary = _mask(sentences), dict[str, int](), config.vocabulary
    codes = np.zeros(mask.shape, dtype=np.int64)
    codes[mask] = [distinct.setdefault(word, len(distinct)) for own in sentences for word in own]
    ids = [vocabulary.word_ids.get(word_key(word), UNKNOWN) for word in distinct]
    arrays: Arrays = {"mask": mask, "codes": codes, "word_ids": np.array(ids, dtype=np.int64)}
    if config.inputs.n_filters:
        arrays["character_ids"] = _character_ids(list(distinct), vocabulary)
    if elmo := config.elmo:
        arrays["layers"] = np.zeros((elmo.n_layers, *mask.shape, elmo.dim), dtype=np.float16)
        for row, words in enumerate(sentences):
            arrays["layers"][:, row, : len(words)] = layers[words]
    return arrays


def _mask(sentences: Sequence[Words]) -> NDArray[np.bool_]:
    lengths = np.array(list(map(len, sentences)))
    return np.asarray(np.arange(rounded_up(int(lengths.max()))) < lengths[:, None])


def _character_ids(words: Sequence[str], vocabulary: TaskVocabulary) -> NDArray[np.int64]:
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


def expand_rows(counts: Sequence[int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For a batch of `counts[k]` items about row k: each one's row, and its own number.

    The last item is repeated to fill a round number.
    """
    items = np.minimum(np.arange(rounded_up(sum(counts)), dtype=np.int64), sum(counts) - 1)
    return np.repeat(np.arange(len(counts), dtype=np.int64), counts)[items], items


def rounded_up(length: int) -> int:
    """To 1, ..., 8, 10, 12, 14, 16, 20 and so on: PyTorch compiles a CPU product for each shape."""
    return length + -length % (1 << max(length.bit_length() - 3, 0))


def group_by_length(pieces: Sequence[Example], n_tokens: int) -> Iterator[list[int]]:
    """Batches of indices, each of up to `n_tokens` with its padding.

    Pieces with the same first text are neighbours, so that they share its vectors.
    """
    firsts = [piece.texts[0].words for piece in pieces]
    batch: list[int] = []
    longest = 0
    for number in sorted(range(len(pieces)), key=lambda n: (-len(firsts[n]), firsts[n])):
        longest = max(longest, pieces[number].n_tokens)
        if batch and longest * (len(batch) + 1) > n_tokens:
            yield batch
            batch, longest = [], pieces[number].n_tokens
        batch.append(number)
    if batch:
        yield batch
