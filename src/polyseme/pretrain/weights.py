"""The weights that a run starts from, and the ones that it publishes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from polyseme.arrays import Floats
from polyseme.checkpoint import DIRECTIONS, Checkpoint, Config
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


def can_enlarge(config: Config, larger: Config) -> bool:
    """Whether the two differ only in that the LSTMs of `larger` are at least as wide."""
    old, new = config.lstm, larger.lstm
    widened = replace(old, cell_dim=new.cell_dim, projection_dim=new.projection_dim)
    return (
        larger in (replace(config, lstm=widened), replace(config, lstm=widened, word_dim=0))
        and (new == old or (old.has_projection and config.projects_tokens))
        and new.cell_dim >= old.cell_dim
        and new.projection_dim >= old.projection_dim
    )


def enlarged(model: Checkpoint, config: Config, *, seed: int) -> Checkpoint:
    """The same language model in wider LSTMs: the old units don't yet read the new ones."""
    if (old := model.config.lstm) == config.lstm:
        return model
    config = replace(model.config, lstm=config.lstm)
    outline = replace(model, config=config, tensors={}, has_sentence_map=False)
    tensors = initial_tensors(outline, seed)
    for name, values in tensors.items():
        earlier = model.tensors[name]
        if name.startswith(DIRECTIONS) and not name.endswith(".projection"):
            # Rows are the input and the last output, and columns the four gates.
            axes = (2, -1, 4) if values.ndim == 2 else (4,)
            values = values.reshape(*axes, config.lstm.cell_dim)
            earlier = earlier.reshape(*axes, old.cell_dim)
        values[..., : earlier.shape[-1]] = 0
        if name == "softmax.weight":
            values[:] = 0
        values[tuple(map(slice, earlier.shape))] = earlier
    return replace(outline, tensors=tensors)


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
    if model.has_sentence_map:
        weight = tensors["sentence.weight"] = tensors["sentence.weight"].copy()
        weight[: config.dim] *= factor
    return replace(model, tensors=tensors)


def rounded(tensors: Mapping[str, Floats]) -> dict[str, Floats]:
    """To float16's values, which halves the model's file."""
    limit = np.finfo(np.float16).max
    return {
        name: values.clip(-limit, limit).astype(np.float16).astype(np.float32)
        for name, values in tensors.items()
    }
