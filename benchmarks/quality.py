"""What a model has learnt: its perplexity beside a trigram model's, and a probe of its layers."""

import argparse
import lzma
from collections.abc import Iterable, Sequence
from pathlib import Path

import harness
import numpy as np
import tag_probe
import trigram

import polyseme
from polyseme.checkpoint import open_checkpoint
from polyseme.engine import choose_isa, instruction_sets
from polyseme.text import END, UNKNOWN

CORPUS = harness.SHARED / "data" / "corpus"
EWT = harness.SHARED / "data" / "ud_english_ewt"


def read_stream(paths: Iterable[Path], ids: dict[str, int]) -> np.ndarray:
    unknown, parts = ids[UNKNOWN], [np.array([ids[END]], dtype=np.int32)]
    for path in paths:
        words = lzma.decompress(path.read_bytes()).decode().replace("\n", f" {END} ").split()
        parts.append(np.array([ids.get(word, unknown) for word in words], dtype=np.int32))
    return np.concatenate(parts)


def print_perplexities(model: str) -> None:
    with lzma.open(harness.HELDOUT, "rt", encoding="utf-8") as file:
        found = polyseme.load(model).perplexity(map(str.split, file))
    with open_checkpoint(model) as checkpoint:
        ids = {word: row for row, word in enumerate(checkpoint.vocabulary)}
    train = read_stream(sorted(CORPUS.glob("train-*.txt.xz")), ids)
    test = read_stream([harness.HELDOUT], ids)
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


def print_probe(model: str, split: str, precisions: Sequence[str]) -> None:
    train, test = (
        tag_probe.read_tagged(EWT / f"en_ewt-ud-{s}.conllu.gz") for s in ("train", split)
    )
    rows = []
    for precision in precisions:
        found = tag_probe.accuracies(polyseme.load(model, precision=precision), train, test)
        rows.append([precision, *(f"{100 * accuracy:.2f}" for accuracy in found)])
    layers = [f"Layer {index}" for index in range(len(found))]
    harness.print_table([f"UPOS accuracy on EWT {split}", *layers], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a biLM that was trained on the corpus.")
    parser.add_argument("model", nargs="?", default="mini")
    parser.add_argument("--split", choices=("dev", "test"), default="dev", help="of EWT")
    args = parser.parse_args()
    print_perplexities(args.model)
    precisions = [name for name in instruction_sets()[choose_isa()] if name != "bfloat16"]
    print_probe(args.model, args.split, precisions)


if __name__ == "__main__":
    main()
