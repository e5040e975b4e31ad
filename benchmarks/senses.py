"""The groups of `explore` against SemCor's senses, and its time on two million tokens."""

import tempfile
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import harness
import numpy as np
from sklearn.metrics import adjusted_rand_score

import polyseme
from polyseme.analysis.senses.clustering import find_groups, find_senses
from polyseme.analysis.senses.features import TokenSpan, embed_uses
from polyseme.data.annotations.senses import read_senses
from polyseme.defaults import DEFAULT_MODEL

FEWEST_USES, MOST_USES = 40, 300

Uses = list[tuple[TokenSpan, str]]


def read_lemmas(data: Path, split: str) -> tuple[list[Uses], list[Uses]]:
    """The uninflected uses of lemmas with ten in each of two senses, and with 95% in one."""
    uses = defaultdict(list)
    for words, instances, _ in read_senses(harness.find_data(data, harness.SEMCOR)):
        for (lemma, _), senses, start, stop in instances:
            if len(senses) == 1 and [word.lower() for word in words[start:stop]] == [lemma]:
                uses[lemma].append((TokenSpan(words, start, stop), senses[0]))
    ambiguous, plain = [], []
    for lemma, found in sorted(uses.items()):
        if zlib.crc32(lemma.encode()) % 2 == (split == "test") and len(found) >= FEWEST_USES:
            counts = sorted(Counter(sense for _, sense in found).values())
            order = np.random.default_rng(0).permutation(len(found))[:MOST_USES]
            if len(counts) > 1 and counts[-2] >= 10:
                ambiguous.append([found[at] for at in order])
            elif counts[-1] >= 0.95 * len(found):
                plain.append([found[at] for at in order])
    return ambiguous, plain


def score_groups(elmo: polyseme.Embedder, ambiguous: list[Uses], plain: list[Uses]) -> list[str]:
    def embed(uses: Uses) -> np.ndarray:
        return embed_uses(elmo, [span for span, _ in uses])[-1]

    scores, n_whole = [], 0
    for uses in ambiguous:
        features, senses = embed(uses), [sense for _, sense in uses]
        groupings = find_senses(features), find_groups(features)
        scores.append([adjusted_rand_score(senses, groups) for groups in groupings])
        n_whole += not groupings[0].any()
    errors = np.std(scores, axis=0, ddof=1) / np.sqrt(len(scores))
    return [
        *(f"{a:.3f} ± {b:.3f}" for a, b in zip(np.mean(scores, axis=0), errors, strict=True)),
        f"{n_whole} of {len(ambiguous)}",
        f"{sum(not find_senses(embed(uses)).any() for uses in plain)} of {len(plain)}",
    ]


def print_groups(data: Path, models: list[str], split: str) -> None:
    lemmas = read_lemmas(data, split)
    harness.print_table(
        [split, "Adjusted Rand index", "If always divided", "Left whole", "Of one sense"],
        ([model, *score_groups(polyseme.load(model), *lemmas)] for model in models),
    )


def print_times(data: Path, model: str) -> None:
    rows, corpus = [], harness.find_data(data, harness.SHARD)
    with tempfile.TemporaryDirectory() as folder:
        for word in "bank", "the":
            flags = "-o", Path(folder, "report.html"), "--model", model
            found, seconds = harness.run_polyseme("explore", word, corpus, *flags)
            rows.append([word, f"{found['n_uses']:,}", f"{seconds:.0f}"])
    harness.print_table(["Exploring two million tokens", "Uses", "Seconds"], rows)


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("models", nargs="*", default=[DEFAULT_MODEL, "mini"])
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--times", action="store_true", help="also time the whole command")
    args = parser.parse_args()
    print(f"{harness.describe_machine()}\n")
    print_groups(args.data, args.models, args.split)
    if args.times:
        print_times(args.data, args.models[0])


if __name__ == "__main__":
    main()
