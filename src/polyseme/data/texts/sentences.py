"""A source as a language model reads it: lists of words, with no offsets and no empty ones."""

from collections.abc import Iterator

from polyseme.data.texts.source import Source
from polyseme.text import Tokenizer, split_sentences


def read_words(
    source: Source, tokenizer: Tokenizer, split_language: str | None
) -> Iterator[list[list[str]]]:
    """Each passage's sentences: one, unless it is split by the rules of `split_language`."""
    for content, *_ in source:
        if not isinstance(content, str):
            sentences = [content]
        elif split_language and source.format != "fasta":
            divided = split_sentences(content, tokenizer(content), language=split_language)
            sentences = [[token.text for token in tokens] for tokens in divided]
        else:
            sentences = [tokenizer.words(content)]
        yield list(filter(None, sentences))
