"""What a model has learnt: its perplexity, and how soon it adapts."""

import json
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import harness
import numpy as np
import trigram

import polyseme
from polyseme.checkpoint import open_checkpoint
from polyseme.pretrain import pretrain
from polyseme.text import END, UNKNOWN


def read_stream(paths: Iterable[Path], ids: dict[str, int]) -> np.ndarray:
    unknown, parts = ids[UNKNOWN], [np.array([ids[END]], dtype=np.int32)]
    for path in paths:
        with harness.open_text(path) as file:
            words = file.read().replace("\n", f" {END} ").split()
        parts.append(np.array([ids.get(word, unknown) for word in words], dtype=np.int32))
    return np.concatenate(parts)


def print_perplexities(data: Path, model: str) -> None:
    heldout, shard = (harness.find_data(data, name) for name in (harness.HELDOUT, harness.SHARD))
    with harness.open_text(heldout) as file:
        found = polyseme.load(model).perplexity(map(str.split, file))
    with open_checkpoint(model) as checkpoint:
        ids = {word: row for row, word in enumerate(checkpoint.vocabulary)}
    train = read_stream(sorted(shard.parent.glob("train-*.txt.xz")), ids)
    test = read_stream([heldout], ids)
    baseline = [
        trigram.perplexity(train[::way], test[::way], n_words=len(ids), boundary=ids[END])
        for way in (1, -1)
    ]
    print(f"{len(ids):,} words; {found.unknown_share:.1%} of {found.n_tokens:,} tokens unknown\n")
    rows = {f"`{model}`": (found.forward, found.backward), "Kneser-Ney trigrams": baseline}
    harness.print_table(
        ["Held-out perplexity", "Forward", "Backward"],
        ([name, *(f"{value:.1f}" for value in values)] for name, values in rows.items()),
    )


def snli_sentences(data: Path, *parts: str) -> list[str]:
    """The distinct premises and hypotheses."""
    pairs = []
    for part in parts:
        with harness.open_text(harness.find_data(data, f"snli/snli_1.0_{part}.jsonl.gz")) as file:
            pairs += map(json.loads, file)
    return list(dict.fromkeys(pair[key] for pair in pairs for key in ("sentence1", "sentence2")))


def print_adaptation(data: Path, model: str, minutes: float = 4) -> None:
    dev = snli_sentences(data, "dev")
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "snli.txt")
        corpus.write_text(
            "\n".join(snli_sentences(data, "train_extra", "train_subset")), encoding="utf-8"
        )
        started = time.perf_counter()
        run = pretrain(corpus, Path(folder, "run"), from_model=model, max_minutes=minutes)
        took = (time.perf_counter() - started) / 60
        models = {f"`{model}`": model, f"{took:.1f} minutes, {run.n_tokens:,} tokens": run.model}
        harness.print_table(
            ["Adapting to SNLI", "Dev perplexity"],
            (
                [name, f"{polyseme.load(place).perplexity(dev).perplexity:.1f}"]
                for name, place in models.items()
            ),
        )


def main() -> None:
    parser = harness.argument_parser("Measure a biLM that was trained on the corpus.", corpus=None)
    parser.add_argument("model", nargs="?", default="base")
    args = parser.parse_args()
    print_perplexities(args.data, args.model)
    print_adaptation(args.data, args.model)


if __name__ == "__main__":
    main()
