"""What a model has learnt: its perplexity, a probe of its layers, and how soon it adapts."""

import gzip
import json
import lzma
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import harness
import numpy as np
import trigram

import polyseme
from polyseme.analysis import probe_tags
from polyseme.checkpoint import open_checkpoint
from polyseme.engine import choose_isa, instruction_sets
from polyseme.pretrain import pretrain
from polyseme.text import END, UNKNOWN


def read_stream(paths: Iterable[Path], ids: dict[str, int]) -> np.ndarray:
    unknown, parts = ids[UNKNOWN], [np.array([ids[END]], dtype=np.int32)]
    for path in paths:
        words = lzma.decompress(path.read_bytes()).decode().replace("\n", f" {END} ").split()
        parts.append(np.array([ids.get(word, unknown) for word in words], dtype=np.int32))
    return np.concatenate(parts)


def print_perplexities(data: Path, model: str) -> None:
    heldout, shard = (harness.find_data(data, name) for name in (harness.HELDOUT, harness.SHARD))
    with lzma.open(heldout, "rt", encoding="utf-8") as file:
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


def print_probe(data: Path, model: str, split: str, precisions: Sequence[str]) -> None:
    train, test = (harness.find_data(data, harness.EWT.format(name)) for name in ("train", split))
    rows = []
    for precision in precisions:
        found = probe_tags(train, test, model=polyseme.load(model, precision=precision)).layers
        rows.append([precision, *(f"{100 * accuracy:.1f}" for accuracy in found)])
    layers = [f"Layer {index}" for index in range(len(found))]
    harness.print_table([f"UPOS accuracy on EWT {split}", *layers], rows)


def snli_sentences(data: Path, split: str) -> list[str]:
    """The distinct premises and hypotheses."""
    pairs = [
        json.loads(line)
        for path in sorted(data.glob(f"snli/snli_1.0_{split}*.jsonl.gz"))
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    return list(dict.fromkeys(pair[key] for pair in pairs for key in ("sentence1", "sentence2")))


def print_adaptation(data: Path, model: str, minutes: float = 4) -> None:
    dev = snli_sentences(data, "dev")
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "snli.txt")
        corpus.write_text("\n".join(snli_sentences(data, "train")), encoding="utf-8")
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
    parser.add_argument("model", nargs="?", default="mini")
    parser.add_argument("--split", choices=("dev", "test"), default="dev", help="of EWT")
    args = parser.parse_args()
    print_perplexities(args.data, args.model)
    precisions = [name for name in instruction_sets()[choose_isa()] if name != "bfloat16"]
    print_probe(args.data, args.model, args.split, precisions)
    print_adaptation(args.data, args.model)


if __name__ == "__main__":
    main()
