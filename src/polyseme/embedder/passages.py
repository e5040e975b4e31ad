"""Preparing an input file's passages for a biLM: its tokeniser, and the passages' sentences."""

from collections.abc import Iterator
from dataclasses import replace

from polyseme.data.outputs import TokenizedSentence
from polyseme.data.texts.passage import Passage
from polyseme.data.texts.source import Source
from polyseme.defaults import DEFAULT_MODEL
from polyseme.embedder.embedder import Embedder
from polyseme.embedder.loading import load_spec
from polyseme.embedder.runtime import RuntimeOptions
from polyseme.embedder.spec import ModelSpec
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.text import split_sentences


def spec_for(source: Source, spec: ModelSpec, runtime: RuntimeOptions) -> ModelSpec:
    """The spec with the tokeniser that this input needs, unless the user chose one."""
    if source.format != "fasta" or spec.tokenizer is not None:
        return spec
    pinned = spec.pinned(runtime.progress)
    if pinned.tokenizer != "chars":
        warn(
            f"{source.name} is FASTA, but {spec.model or DEFAULT_MODEL} isn't known to be a "
            f"protein model. Use one that is ({argument('model', 'seqvec')}), or confirm it with "
            f"{argument('tokenizer', 'chars')}."
        )
    return replace(pinned, tokenizer="chars")


def load_for(source: Source, spec: ModelSpec, runtime: RuntimeOptions) -> Embedder:
    """Load a model with the tokeniser that this input needs, unless the user chose one."""
    return load_spec(spec_for(source, spec, runtime), runtime)


def tokenize_passage(
    passage: Passage, elmo: Embedder, split_language: str | None, is_protein: bool
) -> Iterator[TokenizedSentence]:
    """A passage as one sentence, or split into sentences by the rules of `split_language`."""
    content, line, passage_id = passage.content, passage.line, passage.id
    if not isinstance(content, str):
        yield TokenizedSentence(content, None, line, passage_id)
        return
    sentences = [elmo.tokenize(content)]
    if split_language and not is_protein:
        sentences = split_sentences(content, sentences[0], language=split_language)
        if passage_id is not None:
            sentences = sentences or [[]]  # an empty text still keeps its id
    for tokens in sentences:
        words, offsets = [token.text for token in tokens], [token[1:] for token in tokens]
        yield TokenizedSentence(words, offsets, line, passage_id, named_by_id=is_protein)
