"""The weights that a student starts from."""

from dataclasses import replace

import numpy as np
import torch

from polyseme.checkpoint import Checkpoint, Config
from polyseme.pretrain.corpus import Corpus
from polyseme.pretrain.distil.targets import principal_axes
from polyseme.pretrain.distil.teacher import Teachers
from polyseme.pretrain.vocabulary import commonest_lowercase_words
from polyseme.pretrain.weights import enlarged
from polyseme.progress import OnProgress, Progress

_TABLE_WORDS = 50_000
_CHUNK_WORDS = 2000
_TABLE_SCALE = 0.5  # the root mean square of its values


def new_student(
    model: Checkpoint,
    config: Config,
    corpus: Corpus,
    teachers: Teachers,
    *,
    seed: int,
    progress: OnProgress,
) -> Checkpoint:
    """The model in the shape of `config`, with a table of common words unless it has one.

    A word's row starts as the teacher's vector for that word alone. So the student has the
    teacher's knowledge of words that training will show it seldom or never.
    """
    for teacher in teachers.words, *teachers.sentences:
        teacher.check_language(next(corpus.blocks([0])))
    if model.config.word_dim or not config.projects_tokens:
        return enlarged(model, config, seed=seed)
    teacher = teachers.sentences[0]
    dim = config.word_dim or config.lstm.projection_dim
    words = commonest_lowercase_words(corpus, _TABLE_WORDS)
    table = np.zeros((len(config.markers) + len(words), dim), dtype=np.float32)
    chunks = []
    for start in range(0, len(words), _CHUNK_WORDS):
        progress(Progress("Reading words", start, len(words), "words"))
        chunks.append(
            teacher.read([[word] for word in words[start : start + _CHUNK_WORDS]]).sentences
        )
    if chunks:
        centred = (vectors := torch.cat(chunks).double()) - vectors.mean(dim=0)
        rows = centred @ principal_axes(centred.T @ centred, dim)[0]
        rows *= _TABLE_SCALE / rows.square().mean().sqrt().clamp(min=1e-6)
        table[len(config.markers) :] = rows.cpu().numpy()

    # The projection's rows for the table come first. They start small, to disturb little.
    rng, projection = np.random.default_rng([seed, 7]), model.tensors["projection.weight"]
    more = rng.normal(0, 0.01, (dim, projection.shape[1])).astype(np.float32)
    model = replace(
        model,
        config=replace(model.config, word_dim=dim),
        words=(*config.markers, *words),
        lowercases_words=True,
        tensors={
            **model.tensors,
            "words": table,
            "projection.weight": np.vstack([more, projection]),
        },
    )
    n_old = model.config.lstm.projection_dim
    model = enlarged(model, replace(config, word_dim=dim), seed=seed)
    if n_new := config.lstm.projection_dim - n_old:  # these start as the table's first components
        projection = model.tensors["projection.weight"]
        projection[:, n_old:] = 0.5 * np.eye(len(projection), n_new)
    return model
