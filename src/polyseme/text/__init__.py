"""From text to tokens, and from tokens to the arrays that a biLM reads."""

from polyseme.text.batch import BEGIN, END, UNKNOWN, Batch
from polyseme.text.sentences import split_sentences
from polyseme.text.spelling import Speller, Spellings
from polyseme.text.token import Token
from polyseme.text.tokenizers import TOKENIZERS, Tokenizer, TokenizerChoice

__all__ = [
    "BEGIN",
    "END",
    "TOKENIZERS",
    "UNKNOWN",
    "Batch",
    "Speller",
    "Spellings",
    "Token",
    "Tokenizer",
    "TokenizerChoice",
    "split_sentences",
]
