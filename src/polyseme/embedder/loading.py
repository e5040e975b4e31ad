"""From a model's name, or its spec, to an `Embedder`."""

import os
import threading
from collections.abc import Iterable
from dataclasses import replace

from polyseme.checkpoint.names import public_name
from polyseme.embedder.embedder import Embedder
from polyseme.embedder.runtime import Precision, RuntimeOptions
from polyseme.embedder.spec import ModelChangedError, ModelSpec
from polyseme.embedder.warm_up import decode_state, encode_state
from polyseme.errors.arguments import argument
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import Sentence, Tokenizer, TokenizerChoice

_MOST_CACHED = 4

_cache: dict[tuple[str, RuntimeOptions], Embedder] = {}  # the most recently used comes last
_locks: dict[int, threading.Lock] = {}  # by process, because a fork can copy a lock that is held


def load(
    model: StrPath | None = None,
    *,
    options: StrPath | None = None,
    tokenizer: TokenizerChoice | None = None,
    precision: Precision = "float32",
    device: str = "cpu",
    threads: int | None = None,
    warm_up: str | Iterable[Sentence] | None = None,
    progress: OnProgress = ignore_progress,
) -> Embedder:
    """Load a biLM.

    Args:
        model: a weights file, folder, archive, URL, `hf:owner/name` or catalogue name. By default,
            the bundled model that `polyseme models` marks as the default.
        options: the weights' options file, if it isn't beside them.
        tokenizer: "words", "whitespace", "chars", "zh", or a function from a text to its tokens.
            The default comes with the model.
        precision: "float32", "bfloat16" or "int8". Results are float32 in each case.
        device: "cpu" for the native kernels; "cuda", "cuda:N" or "torch-cpu" for PyTorch.
        threads: by default, as many as the process has CPUs to use.
        warm_up: sentences to read first, or "auto" for a fixed text or protein. Every sentence
            then starts from the state that they left, in place of zeros.
        progress: called as a download goes on.

    Returns:
        An embedder, which turns sentences into vectors.

    Examples:
        >>> elmo = polyseme.load(precision="int8")
        >>> vectors = elmo.encode(["A fine film.", "Dull."])  # a row for each text
    """
    return load_spec(
        ModelSpec(model=model, options=options, tokenizer=tokenizer, warm_up=warm_up),
        RuntimeOptions(precision=precision, device=str(device), threads=threads, progress=progress),
    )


def as_embedder(model: Embedder | StrPath | None) -> Embedder:
    return model if isinstance(model, Embedder) else load(model)


def load_spec(spec: ModelSpec, runtime: RuntimeOptions, *, has_softmax: bool = True) -> Embedder:
    """Load a spec's model. The embedder's `spec` is the pinned one."""
    with spec.open(runtime.progress) as (checkpoint, pinned):
        state = spec.warm_state and decode_state(spec.warm_state, checkpoint.config.lstm)
        return Embedder(
            checkpoint if has_softmax else replace(checkpoint, vocabulary=()),
            runtime,
            tokenizer=Tokenizer(pinned.tokenizer or checkpoint.tokenizer),
            warm_up=state or pinned.read_warm_up(),
            spec=pinned,
        )


def load_saved(
    saved: ModelSpec,
    given: ModelSpec,
    runtime: RuntimeOptions,
    *,
    argument_name: str = "model",
    has_softmax: bool = True,
) -> Embedder:
    """Load the biLM that a saved file records.

    Args:
        given: what the user has chosen now, such as the model's new place.
        argument_name: the argument with which the user names a biLM, for messages.
        has_softmax: False saves the softmax's memory. Such an embedder can't score words.
    """
    spec = saved.locate(given, argument_name=argument_name)
    try:
        return load_spec(spec, runtime, has_softmax=has_softmax)
    except ModelChangedError:
        fix = f"Name that biLM with {argument(argument_name)}."
        raise ModelChangedError(spec.model, fix) from None


def spec_to_store(spec: ModelSpec, runtime: RuntimeOptions) -> ModelSpec:
    """A pinned spec that others may read: no home folder, URL's secrets or warm-up text."""
    if isinstance(spec.warm_up, list):
        state = load_spec(spec, replace(runtime, device="cpu"))._batcher.warm_state
        spec = replace(
            spec,
            warm_up=None,
            warm_up_hash=spec.warm_up_id(),
            warm_state=state and encode_state(state),
        )
    options = spec.options and public_name(str(spec.options))
    return replace(spec, model=public_name(str(spec.model)), options=options)


def load_cached(spec: ModelSpec, runtime: RuntimeOptions) -> Embedder:
    """Load a pinned spec once in a worker process, although every task brings it."""
    key = repr(spec), runtime
    with _locks.setdefault(os.getpid(), threading.Lock()):
        _cache[key] = embedder = _cache.pop(key, None) or load_spec(spec, runtime)
        for oldest in list(_cache)[:-_MOST_CACHED]:
            _cache.pop(oldest, None)
    return embedder


def unload(spec: ModelSpec, runtime: RuntimeOptions) -> None:
    """Drop a cached model. This takes no lock, so that a busy worker can answer at once."""
    _cache.pop((repr(spec), runtime), None)
