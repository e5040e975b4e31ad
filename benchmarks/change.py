"""`polyseme change` on people's judgements, on planted changes, and where nothing changed."""

import csv
import os
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise
from pathlib import Path

import harness
import numpy as np
from scipy import stats

import polyseme
from polyseme.defaults import DEFAULT_MODEL

N_PLANTED = 5  # of each kind
SHARD_TOKENS = 2_000_000

Sentences = list[list[str]]


def read_corpora(data: Path, n_tokens: int, split: str) -> tuple[Sentences, Sentences]:
    """Two random samples of one corpus. The splits share no sentence."""
    shards = iter(range(12) if split == "dev" else range(12, 25))
    n_shards = -(-n_tokens // SHARD_TOKENS)

    def read() -> Sentences:
        paths = [data / f"corpus/train-{at:02}.txt.xz" for at in islice(shards, n_shards)]
        size = min(n_tokens // n_shards, SHARD_TOKENS - 10_000)  # they are a little short
        return [tokens for path in paths for tokens in harness.read_sentences(path, size)]

    return read(), read()


def plant(old: Sentences, new: Sentences, split: str) -> dict[str, list[str]]:
    """Replace random nouns by others in `new`, to make up all or a third of a word's uses."""
    counts = Counter(token for tokens in old for token in tokens)
    after_article = Counter(b for tokens in old for a, b in pairwise(tokens) if a in ("the", "a"))
    least = counts.total() // 20_000
    nouns = [
        word
        for word, count in sorted(counts.items())
        if word.islower() and least <= count <= 5 * least and after_article[word] > count / 3
    ]
    rng = random.Random(split)
    chosen = rng.sample(nouns, 4 * N_PLANTED)
    places: dict[str, list[tuple[list[str], int]]] = {word: [] for word in chosen}
    for tokens in new:
        for at, token in enumerate(tokens):
            if token.lower() in places:
                places[token.lower()].append((tokens, at))
    planted: dict[str, list[str]] = {"all": [], "a third": []}
    for number, pair in enumerate(zip(chosen[::2], chosen[1::2], strict=True)):
        word, donor = sorted(pair, key=lambda one: len(places[one]))
        if number < N_PLANTED:
            for tokens, _ in places[word]:
                tokens[:] = ["."] * len(tokens)  # its own sentences go
        n_replaced = len(places[donor]) if number < N_PLANTED else len(places[word]) // 2
        for tokens, at in rng.sample(places[donor], n_replaced):
            tokens[at] = word
        planted["all" if number < N_PLANTED else "a third"].append(word)
    return planted


def run_change(corpora: Iterable[Sentences], model: str) -> list[dict]:
    """The ranked words. Prints the whole command's costs, with a report, on one thread."""
    elmo = polyseme.load(model, precision="int8", threads=1)
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "old.txt"), Path(folder, "new.txt")
        for path, sentences in zip(paths, corpora, strict=True):
            path.write_text("".join(f"{' '.join(tokens)}\n" for tokens in sentences), "utf-8")
        flags = "--model", model, "--precision", "int8", "--threads", 1
        before, started = seconds_a_token(elmo, sentences[:4000]), sum(os.times()[2:4])
        found, _, megabytes = harness.measure_polyseme(
            "change", *paths, "-o", Path(folder, "report.html"), *flags
        )
        seconds, after = sum(os.times()[2:4]) - started, seconds_a_token(elmo, sentences[:4000])
    embedding = found["n_embedded"] * (before + after) / 2
    sizes = sum(found["n_tokens"].values()), found["n_embedded"], seconds, embedding, megabytes
    harness.print_table(
        ["Tokens", "Embedded", "CPU seconds", "To embed alone", "Peak MB", "Ratio"],
        [[*(f"{size:,.0f}" for size in sizes), f"{seconds / embedding:.2f}"]],
    )
    return found["words"]


def seconds_a_token(elmo: polyseme.Embedder, sentences: Sentences) -> float:
    started = time.process_time()
    n_tokens = sum(map(len, elmo.stream(sentences, layers="top")))
    return (time.process_time() - started) / n_tokens


def print_judged(data: Path, model: str) -> None:
    with harness.open_text(harness.find_data(data, "dwug_en/change.tsv")) as file:
        gold = {row["lemma"]: row["change_graded"] for row in csv.DictReader(file, delimiter="\t")}
    uses = harness.find_data(data, "dwug_en/uses.tsv.gz")
    found, _ = harness.run_polyseme(
        *("change", uses, "--by", "grouping", "-m", model),
        *("--column", "context", "--word-column", "lemma", "--span-column", "indexes_target_token"),
    )
    pairs = np.array([(entry["score"], float(gold[entry["word"]])) for entry in found["words"]])

    def spearman(ours: np.ndarray, theirs: np.ndarray) -> float:
        return stats.spearmanr(ours, theirs).statistic

    low, high = stats.bootstrap(
        pairs.T, spearman, paired=True, n_resamples=2000, rng=0
    ).confidence_interval
    row = [str(len(pairs)), f"{spearman(*pairs.T):.2f}", f"{low:.2f} to {high:.2f}"]
    harness.print_table(["DWUG EN, words", "Spearman", "95% interval"], [row])


def print_planted(old: Sentences, new: Sentences, model: str, split: str) -> None:
    planted = plant(old, new, split)
    ranking = [entry["word"] for entry in run_change([old, new], model)]
    rows = [
        [kind, ", ".join(f"{word} {ranking.index(word) + 1}" for word in words)]
        for kind, words in planted.items()
    ]
    rows.append(["The first 15", ", ".join(ranking[:15])])
    harness.print_table(["Planted uses", f"Ranks among {len(ranking):,} words"], rows)


def print_halves(old: Sentences, new: Sentences, model: str) -> None:
    words = run_change([old, new], model)
    counts = [sum(entry["counts"].values()) for entry in words]
    spearman = stats.spearmanr([entry["score"] for entry in words], counts).statistic
    n_significant = sum(entry["p_value"] <= 0.05 for entry in words)
    harness.print_table(
        ["Words in two random halves", "With p ≤ 0.05", "Spearman with frequency"],
        [[f"{len(words):,}", str(n_significant), f"{spearman:.2f}"]],
    )


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("part", choices=("dwug", "planted", "halves"))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--tokens", type=int, default=2_000_000, help="in each corpus")
    args = parser.parse_args()
    print(f"{harness.describe_machine()}\n")
    if args.part == "dwug":
        print_judged(args.data, args.model)
    elif args.part == "planted":
        print_planted(*read_corpora(args.data, args.tokens, args.split), args.model, args.split)
    else:
        print_halves(*read_corpora(args.data, args.tokens, args.split), args.model)


if __name__ == "__main__":
    main()
