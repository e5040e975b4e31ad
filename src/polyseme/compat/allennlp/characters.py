"""AllenNLP's character ids: a `Speller`'s plus one, which leaves 0 for "no token"."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from polyseme.compat.stateful import Tokens, as_token_lists
from polyseme.errors.arguments import check_number
from polyseme.errors.extras import import_extra
from polyseme.text import BEGIN, END, Speller

if TYPE_CHECKING:
    from torch import Tensor


class ELMoCharacterMapper:
    """Spells words as character ids.

    Args:
        tokens_to_add: special words, each with the one character id that spells it.
    """

    max_word_length = 50
    beginning_of_sentence_character = 256
    end_of_sentence_character = 257
    beginning_of_word_character = 258
    end_of_word_character = 259
    padding_character = 260
    bos_token = BEGIN
    eos_token = END

    def __init__(self, tokens_to_add: Mapping[str, int] | None = None) -> None:
        self.tokens_to_add = dict(tokens_to_add or {})
        for word, character in self.tokens_to_add.items():
            name, limit = f"The character of {word!r}", self.padding_character + 1
            check_number(name, character, least=0, below=limit, whole=True)

    def convert_word_to_char_ids(self, word: str) -> list[int]:
        """Spell one word.

        Args:
            word: the token, which is cut to 48 bytes.

        Returns:
            50 character ids.
        """
        is_added = word in self.tokens_to_add
        ids: list[int] = spell([BEGIN if is_added else word])[0].tolist()
        if is_added:
            ids[1] = self.tokens_to_add[word] + 1
        return ids


class CharactersIndexer:
    """`ElmoEmbedder.indexer`. Its tokens are strings, or objects that have a `text`."""

    def __init__(self) -> None:
        self._mapper = ELMoCharacterMapper()

    def tokens_to_indices(
        self, tokens: Iterable[object], vocabulary: object = None, index_name: str = "elmo_tokens"
    ) -> dict[str, list[list[int]]]:
        words = (str(getattr(token, "text", token)) for token in tokens)
        return {index_name: list(map(self._mapper.convert_word_to_char_ids, words))}


def spell(words: Sequence[str]) -> NDArray[np.int64]:
    """(n_words, 50)."""
    return Speller(ELMoCharacterMapper.max_word_length)(words).characters.astype(np.int64) + 1


def batch_to_ids(batch: Iterable[Tokens]) -> "Tensor":
    """Spell a batch of sentences, for `Elmo` to read.

    Args:
        batch: sentences, each a list of tokens.

    Returns:
        (batch, time, 50) character ids, without the sentence markers and zero at padding.
    """
    torch = import_extra("torch", extra="torch", purpose="batch_to_ids")
    sentences = as_token_lists(batch)
    mask = length_mask(sentences)
    ids = np.zeros((*mask.shape, ELMoCharacterMapper.max_word_length), dtype=np.int64)
    ids[mask] = spell(list(chain.from_iterable(sentences)))
    tensor: Tensor = torch.from_numpy(ids)
    return tensor


def length_mask(sentences: Sequence[Sequence[str]]) -> NDArray[np.bool_]:
    lengths = np.array([len(words) for words in sentences], dtype=np.int64)
    return np.arange(lengths.max(initial=0)) < lengths[:, None]
