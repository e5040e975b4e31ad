"""A spaCy component: `nlp.add_pipe("polyseme", config={"model": "ner.onnx"})`.

spaCy imports this module through an entry point whenever it starts, so it imports little.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from spacy.language import Language
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, Span, Token
from spacy.util import minibatch

from polyseme.errors import ModelError, UsageError

if TYPE_CHECKING:
    from polyseme.embedder import Embedder
    from polyseme.tasks import TaskModel

_TASK_FILE, _BILM_FILE = "task_model", "bilm.safetensors"  # in a saved pipeline
_TASKS = ("ner", "tag", "sentiment")


@dataclass(frozen=True)
class _Settings:
    model: str | None
    elmo: str | None
    layers: str | int
    precision: str
    threads: int | None


@Language.factory(
    "polyseme",
    default_config={
        "model": None,
        "elmo": None,
        "layers": "average",
        "precision": "float32",
        "threads": None,
    },
)
def make_component(
    nlp: Language,
    name: str,
    model: str | None,
    elmo: str | None,
    layers: str | int,
    precision: str,
    threads: int | None,
) -> "Component":
    """Make the component from its `config`.

    Args:
        nlp: the pipeline.
        name: the component's name in it.
        model: a task model for ner, tag or sentiment, or a biLM. By default, the default biLM.
        elmo: where a task model's biLM is, if that has moved.
        layers: which of a biLM's layers make a token's vector, as in `Embedder.embed`.
        precision: of the biLM.
        threads: by default, as many as the process has CPUs to use.

    Returns:
        The component.
    """
    for kind in Span, Token:
        if not kind.has_extension("probability"):
            kind.set_extension("probability", default=None)
    return Component(name, _Settings(_absolute(model), _absolute(elmo), layers, precision, threads))


class Component:
    """Sets entities, tags, categories or vectors on spaCy's own tokens.

    The model is loaded at first use, because `spacy.load` makes a component from its first config
    and only then tells it where its files are now.
    """

    def __init__(self, name: str, settings: _Settings) -> None:
        self.name, self._settings = name, settings
        self._loaded: TaskModel | Embedder | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Component, (self.name, self._settings)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        from polyseme.embedder import Embedder

        model = self._model()
        for batch in minibatch(docs, batch_size):
            if isinstance(model, Embedder):
                _set_vectors(batch, model, self._settings.layers)
            elif model.task == "sentiment":
                answers = model.predict([token.text for token in _words(doc)] for doc in batch)
                for doc, answer in zip(batch, answers, strict=True):
                    doc.cats.update(answer["probabilities"])
            else:
                _set_tags_or_entities(batch, model)
            yield from batch

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Copy the model. A task model's biLM is copied too, unless it is in the catalogue."""
        from polyseme.checkpoint import CATALOGUE, convert
        from polyseme.embedder import Embedder
        from polyseme.files import atomic_output
        from polyseme.tasks.common.stored import find_model

        model, folder = self._model(), Path(path)
        folder.mkdir(parents=True, exist_ok=True)
        if isinstance(model, Embedder):
            (folder / _TASK_FILE).unlink(missing_ok=True)
        else:
            with atomic_output(folder / _TASK_FILE) as draft:
                shutil.copyfile(find_model(str(self._settings.model)), draft)
        spec = model.spec if isinstance(model, Embedder) else model.bilm_spec
        if spec is None or (spec.model in CATALOGUE and not isinstance(model, Embedder)):
            (folder / _BILM_FILE).unlink(missing_ok=True)
        else:
            convert(str(spec.model), folder / _BILM_FILE, options=spec.options, overwrite=True)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        task, bilm = (
            str(file.absolute()) if (file := Path(path, name)).exists() else None
            for name in (_TASK_FILE, _BILM_FILE)
        )
        if not (task or bilm):
            raise ModelError(f"{path} has no model. Copy or save the pipeline again.")
        self._settings = replace(self._settings, model=task or bilm, elmo=task and bilm)
        self._loaded = None
        self._model()  # now, so that processes which are forked later share it
        return self

    def _model(self) -> "TaskModel | Embedder":
        if self._loaded is None:
            self._loaded = _load(self._settings)
        return self._loaded


def _absolute(name: str | None) -> str | None:
    """So that the working folder may change before the model is loaded."""
    from polyseme.checkpoint.names import absolute_path, catalogue_entry

    return name if name is None or catalogue_entry(name) else absolute_path(name)


def _load(settings: _Settings) -> "TaskModel | Embedder":
    from polyseme import embedder, tasks
    from polyseme.tasks.common.stored import is_task_model

    name, threads, precision = settings.model, settings.threads, cast(Any, settings.precision)
    if name is None or not is_task_model(name):
        return embedder.load(name or settings.elmo, precision=precision, threads=threads)
    model = tasks.load(name, elmo=settings.elmo, precision=precision, threads=threads)
    if model.task not in _TASKS:
        raise UsageError(
            f"{name} is a model for {model.task}, and the spaCy component takes one for "
            f"{', '.join(_TASKS)}, or a biLM. Use it with polyseme.tasks.load."
        )
    return model


def _words(tokens: Iterable[Token]) -> list[Token]:
    """spaCy makes tokens of line ends and runs of spaces, which no model has read."""
    return [token for token in tokens if not token.is_space]


def _sentences(docs: Sequence[Doc]) -> list[list[Token]]:
    """A document is read whole, unless an earlier component has found its sentences."""
    parts = (doc.sents if doc.has_annotation("SENT_START") else [doc] for doc in docs)
    return [words for own in parts for part in own if (words := _words(part))]


def _set_vectors(docs: Sequence[Doc], elmo: "Embedder", layers: Any) -> None:
    (sample,), sentences = elmo.embed([[]], layers=layers), _sentences(docs)
    if sample.ndim != 2:
        raise UsageError(f"A token has one vector, so `layers` can't be {layers!r}.")
    for doc in docs:
        doc.tensor = np.zeros((len(doc), sample.shape[1]), dtype=np.float32)
        if doc.vocab.vectors.size:  # spaCy would prefer its static vectors to the tensor
            doc.user_token_hooks.update(vector=_tensor_row, has_vector=_has_tensor_row)
    found = elmo.stream(([token.text for token in words] for words in sentences), layers=layers)
    for words, vectors in zip(sentences, found, strict=True):
        words[0].doc.tensor[[token.i for token in words]] = vectors


def _tensor_row(token: Token) -> Any:
    return token.doc.tensor[token.i]


def _has_tensor_row(token: Token) -> bool:
    return not token.is_space


def _set_tags_or_entities(docs: Sequence[Doc], model: "TaskModel") -> None:
    sentences, new = _sentences(docs), {id(doc): list[Span]() for doc in docs}
    answers = model.predict([token.text for token in words] for words in sentences)
    is_universal = all(label in IDS for label in model.labels)
    for words, answer in zip(sentences, answers, strict=True):
        if model.task == "tag":
            _set_tags(words, answer, is_universal)
        else:
            new[id(words[0].doc)] += _entities(words, answer)
    for doc in docs if model.task == "ner" else ():
        doc.ents = (*doc.ents, *new[id(doc)])


def _set_tags(words: Sequence[Token], answer: dict[str, Any], is_universal: bool) -> None:
    """Universal parts of speech go to `pos_`, and to `tag_` only if it has no finer tag."""
    for token, tag, probability in zip(words, answer["tags"], answer["probabilities"], strict=True):
        if is_universal:
            token.pos_ = tag
        if not (is_universal and token.tag):
            token.tag_ = tag
        token._.probability = probability


def _entities(words: Sequence[Token], answer: dict[str, Any]) -> Iterator[Span]:
    """Those that overlap none of an earlier component's."""
    from polyseme.metrics.spans import spans_of

    for (start, stop, label), found in zip(
        spans_of(answer["tags"]), answer["entities"], strict=True
    ):
        span = Span(words[0].doc, words[start].i, words[stop - 1].i + 1, label)
        if not any(token.ent_type for token in span):
            span._.probability = found.get("probability")
            yield span
