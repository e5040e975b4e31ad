"""The weights that a run starts from, and the ones that it publishes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from polyseme.checkpoint import DIRECTIONS, Checkpoint, Config, Floats
from polyseme.checkpoint.initial import initial_tensors
from polyseme.engine import Engine
from polyseme.pretrain.corpus import Words
from polyseme.pretrain.recipes import Recipe
from polyseme.pretrain.vocabulary import Vocabulary
from polyseme.text import BEGIN, END, Batch


def new_model(
    config: Config, vocabulary: Vocabulary, tokenizer: str, recipe: Recipe, seed: int
) -> Checkpoint:
    """With bilm-tf's initial values, apart from the default recipe's softmax."""
    words = tuple(vocabulary.words)
    outline = Checkpoint(
        config=config,
        tensors={},
        tokenizer=tokenizer,
        words=words if config.word_dim else (),
        vocabulary=words,
    )
    tensors = initial_tensors(outline, seed)
    tensors["softmax.prior"] = vocabulary.log_frequencies()
    model = replace(outline, tensors=tensors)
    return model if recipe.is_paper else with_new_softmax(model, vocabulary)


def with_new_softmax(model: Checkpoint, vocabulary: Vocabulary) -> Checkpoint:
    """It starts by predicting each word's frequency, and so disturbs nothing beneath it."""
    prior = vocabulary.log_frequencies()
    weight = np.zeros((len(prior), model.config.lstm.projection_dim), dtype=np.float32)
    softmax = {"softmax.weight": weight, "softmax.bias": prior, "softmax.prior": prior}
    return replace(model, tensors={**model.tensors, **softmax}, vocabulary=tuple(vocabulary.words))


def balanced(model: Checkpoint, sentences: list[Words]) -> Checkpoint:
    """The same language model, with layer 0 on the scale of the layers above it.

    Nothing in training holds the token vectors' size down, and they would swamp an average of the
    layers. So they are divided by a power of two, which is exact, and the weights that read them
    are multiplied by it.
    """
    config = model.config
    if not config.projects_tokens and config.cnn:
        return model  # its token vectors come straight from a highway
    batch = Batch.of([[BEGIN, *words, END] for words in sentences])
    layers, _ = Engine(replace(model, vocabulary=()), threads=1).run(batch)
    log_scales = np.log2(np.square(layers, dtype=np.float64).mean(axis=(1, 2)) + 1e-30) / 2
    middle = (log_scales[1:].min() + log_scales[1:].max()) / 2
    factor = 2.0 ** int(np.clip(np.round(log_scales[0] - middle), -8, 8))

    tensors = dict(model.tensors)
    for name in ("projection.weight", "projection.bias") if config.projects_tokens else ("words",):
        tensors[name] = tensors[name] / factor
    for direction in DIRECTIONS:
        weight = tensors[f"{direction}.0.weight"] = tensors[f"{direction}.0.weight"].copy()
        weight[: config.lstm.projection_dim] *= factor
    return replace(model, tensors=tensors)


def rounded(tensors: Mapping[str, Floats]) -> dict[str, Floats]:
    """To float16's values, which halves the model's file."""
    limit = np.finfo(np.float16).max
    return {
        name: values.clip(-limit, limit).astype(np.float16).astype(np.float32)
        for name, values in tensors.items()
    }
