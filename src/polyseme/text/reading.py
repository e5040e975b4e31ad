"""From the sentences that a caller passes to lists of words."""

from collections.abc import Iterable, Iterator, Mapping, Set

from polyseme.errors import UsageError
from polyseme.text.token import Token
from polyseme.text.tokenizers import Tokenizer

Sentence = str | Iterable[str] | Iterable[Token]


def as_words(sentences: Iterable[Sentence], tokenizer: Tokenizer) -> Iterator[list[str]]:
    """A string is tokenised, and a list of tokens is taken as it is."""
    return (
        tokenizer.words(sentence) if isinstance(sentence, str) else sentence
        for sentence in checked(sentences)
    )


def checked(sentences: Iterable[Sentence]) -> Iterator[str | list[str]]:
    if isinstance(sentences, str):
        shown = repr(sentences if len(sentences) < 40 else f"{sentences[:37]}...")
        raise UsageError(f"Expected a list of sentences, got one string. Write [{shown}].")
    is_keyed = isinstance(sentences, Mapping) or hasattr(sentences, "columns")
    if is_keyed or not isinstance(sentences, Iterable):
        raise UsageError(f"Expected a list or column of sentences, got {type(sentences).__name__}.")
    return (_check(sentence, index) for index, sentence in enumerate(sentences))


def _check(sentence: Sentence, index: int) -> str | list[str]:
    if isinstance(sentence, str):
        return sentence
    if isinstance(sentence, list) and set(map(type, sentence)) <= {str}:
        return sentence.copy()
    if isinstance(sentence, Iterable) and not isinstance(sentence, bytes | Mapping | Set):
        words = [token.text if isinstance(token, Token) else token for token in sentence]
        if all(isinstance(word, str) for word in words):
            return words
    raise UsageError(
        f"Sentence {index} must be a string or a list of strings, got {sentence!r:.60}."
    )
