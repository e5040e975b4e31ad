"""From text to tokens, and from tokens to the arrays that a biLM reads."""

from polyseme.text.batch import BEGIN, END, MARKERS, UNKNOWN, Batch
from polyseme.text.reading import Sentence, as_words
from polyseme.text.sentences import split_sentences
from polyseme.text.spelling import Speller, Spellings, quote_markers
from polyseme.text.token import Token
from polyseme.text.tokenizers import TOKENIZERS, Tokenizer, TokenizerChoice, TokenizerName

__all__ = [
    "BEGIN",
    "END",
    "MARKERS",
    "TOKENIZERS",
    "UNKNOWN",
    "Batch",
    "Sentence",
    "Speller",
    "Spellings",
    "Token",
    "Tokenizer",
    "TokenizerChoice",
    "TokenizerName",
    "as_words",
    "quote_markers",
    "split_sentences",
]
