"""Time one implementation, in a process and an environment of its own.

    python worker.py SYSTEM JOB MODEL SENTENCES.json [--batch-size N] [--threads N] [--device D]

SYSTEM is `allennlp`, `simple-elmo`, or a precision of polyseme. The figure goes to stdout as
the last line. Every implementation returns all layers as NumPy arrays.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

Sentences = list[list[str]]
Embed = Callable[[Sentences], object]

LATENCY_TOKENS = 25
LATENCY_SENTENCES = 15


def in_sorted_batches(embed_batch: Embed, batch_size: int) -> Embed:
    """The peers pad each batch, so they do best on sentences sorted by length."""

    def embed(sentences: Sentences) -> object:
        ordered = sorted(sentences, key=len)
        starts = range(0, len(ordered), batch_size)
        return [embed_batch(ordered[start : start + batch_size]) for start in starts]

    return embed


def load_allennlp(model: Path, batch_size: int, threads: int, device: str) -> Embed:
    import allennlp_shim  # noqa: F401
    import torch
    from allennlp.modules.elmo import _ElmoBiLm, batch_to_ids

    torch.set_num_threads(threads)
    bilm = _ElmoBiLm(str(model / "options.json"), str(model / "weights.hdf5")).to(device).eval()

    def embed_batch(batch: Sentences) -> object:
        with torch.no_grad():
            layers = bilm(batch_to_ids(batch).to(device))["activations"]
            return [layer.cpu().numpy() for layer in layers]

    return in_sorted_batches(embed_batch, batch_size)


def load_simple_elmo(model: Path, batch_size: int, threads: int) -> Embed:
    import tensorflow as tf
    from simple_elmo import ElmoModel
    from simple_elmo.elmo import weight_layers

    elmo = ElmoModel()
    elmo.load(str(model), max_batch_size=batch_size)
    # By default it opens a session in every call, which takes seconds.
    session = tf.compat.v1.Session(
        config=tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads
        )
    )
    elmo.elmo_sentence_input = weight_layers("input", elmo.sentence_embeddings_op)
    session.run(tf.compat.v1.global_variables_initializer())
    layers = elmo.sentence_embeddings_op["lm_embeddings"]

    def embed_batch(batch: Sentences) -> object:
        # The graph itself: get_elmo_vectors would add a copy to float64.
        ids = elmo.batcher.batch_sentences(batch)
        return session.run(layers, feed_dict={elmo.sentence_character_ids: ids})

    return in_sorted_batches(embed_batch, batch_size)


def load(system: str, model: Path, batch_size: int, threads: int, device: str) -> Embed:
    if system == "allennlp":
        return load_allennlp(model, batch_size, threads, device)
    if system == "simple-elmo":
        return load_simple_elmo(model, batch_size, threads)
    import polyseme

    return polyseme.load(str(model), precision=system, threads=threads, device=device).embed


def seconds(embed: Embed, sentences: Sentences) -> float:
    start = time.perf_counter()
    embed(sentences)
    return time.perf_counter() - start


def throughput(embed: Embed, sentences: Sentences) -> float:
    """Tokens a second."""
    embed([["warming"] * 5])  # lets TensorFlow build its graph, and caches no word of the text
    return sum(map(len, sentences)) / seconds(embed, sentences)


def passes(embed: Embed, sentences: Sentences) -> list[float]:
    """For a GPU, where the first pass also loads kernels and reserves memory. No word is cached."""
    return [throughput(embed, sentences) for _ in range(3)]


def latency(embed: Embed, sentences: Sentences) -> float:
    """Median seconds for a lone sentence, none of whose words has been seen before."""
    chosen = [tokens for tokens in sentences if len(tokens) == LATENCY_TOKENS]
    times = [
        seconds(embed, [[f"{token}{number}" for token in tokens]])
        for number, tokens in enumerate(chosen[: LATENCY_SENTENCES + 1])
    ]
    return statistics.median(times[1:])


def first_vector(embed: Embed, sentences: Sentences) -> float:
    """The time of day at which the first sentence is done; the caller knows when we started."""
    embed([next(tokens for tokens in sentences if len(tokens) == LATENCY_TOKENS)])
    return time.time()


JOBS = {
    "throughput": throughput,
    "passes": passes,
    "latency": latency,
    "first-vector": first_vector,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time one implementation.")
    parser.add_argument("system")
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("model", type=Path)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    embed = load(args.system, args.model, args.batch_size, args.threads, args.device)
    print(JOBS[args.job](embed, json.loads(args.sentences.read_text(encoding="utf-8"))))


if __name__ == "__main__":
    main()
