"""What a model's layers know: both probes, and the explorer's groups against SemCor's senses."""

import tempfile
import zlib
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import harness
import numpy as np
from harness import find_data, run_polyseme
from sklearn.metrics import adjusted_rand_score

import polyseme
from polyseme.analysis.senses.clustering import TokenSpan, embed_uses, find_groups, use_features
from polyseme.data.annotations.senses import read_senses
from polyseme.wording import percent

SEMCOR = "wsd/semcor/semcor.data.xml.gz"
MOST_USES = 300


def print_probes(data: Path, model: str, split: str) -> None:
    files = [find_data(data, harness.EWT.format(name)) for name in ("train", split)]
    probe_tags = partial(run_polyseme, "probe", "tags", *files, "--model", model)
    rows = []
    for method, precision in ("logistic", "float32"), ("logistic", "int8"), ("lda", "float32"):
        found, seconds = probe_tags("--method", method, "--precision", precision)
        scores = [*found["layers"], found["baseline"]]
        rows.append([f"{method}, {precision}", *map(percent, scores), f"{seconds:.0f}"])
        for kind in ("unseen", "ambiguous") if len(rows) == 1 else ():
            scores = [*found[kind], found["baseline_by_words"][kind]]
            rows.append([f"{method}, {kind} words", *map(percent, scores), ""])
    found, _ = probe_tags("--random-weights")
    rows.append(["logistic, random weights", *map(percent, found["random_weights"]), "", ""])
    layers = [f"Layer {index}" for index in range(len(found["layers"]))]
    harness.print_table([f"UPOS on EWT {split}", *layers, "Most frequent tag", "Seconds"], rows)

    test = "ALL/ALL.data.xml.gz" if split == "test" else "semeval2007/semeval2007.data.xml"
    files = [find_data(data, name) for name in (SEMCOR, f"wsd/{test}")]
    index = find_data(data, "wsd/wordnet/index.sense.gz")
    found, seconds = run_polyseme(
        "probe", "senses", *files, "--sense-index", index, "--model", model
    )
    harness.print_table(
        [f"Sense F1, in {seconds:.0f} s", *layers, "First sense"],
        (
            [name, *map(percent, [*scores["layers"], scores["first_sense"]])]
            for name, scores in {**found["sets"], "all": found}.items()
        ),
    )


def ambiguous_lemmas(data: Path, split: str) -> list[list[tuple[TokenSpan, str]]]:
    """The uninflected uses of lemmas that have 40 of them, with ten in each of two senses."""
    uses = defaultdict(list)
    for words, instances, _ in read_senses(find_data(data, SEMCOR)):
        for (lemma, _), senses, start, stop in instances:
            if len(senses) == 1 and [word.lower() for word in words[start:stop]] == [lemma]:
                uses[lemma].append((TokenSpan(words, start, stop), senses[0]))
    chosen = []
    for lemma, found in sorted(uses.items()):
        counts = sorted(Counter(sense for _, sense in found).values())
        is_in_split = zlib.crc32(lemma.encode()) % 2 == (split == "test")
        if is_in_split and len(found) >= 40 and len(counts) > 1 and counts[-2] >= 10:
            order = np.random.default_rng(0).permutation(len(found))[:MOST_USES]
            chosen.append([found[at] for at in order])
    return chosen


def print_grouping(data: Path, model: str, split: str) -> None:
    elmo, rng, scores = polyseme.load(model), np.random.default_rng(0), []
    for uses in ambiguous_lemmas(data, split):
        spans, senses = zip(*uses, strict=True)
        embedded = embed_uses(elmo, spans)
        groupings = [find_groups(use_features(embedded, at)) for at in range(elmo.n_layers + 1)]
        groupings.append(rng.permutation(groupings[-1]))
        scores.append([adjusted_rand_score(senses, groups) for groups in groupings])
    names = [*(f"Layer {at}" for at in range(elmo.n_layers + 1)), "Chance"]
    errors = np.std(scores, axis=0, ddof=1) / np.sqrt(len(scores))
    cells = [f"{a:.3f} ± {b:.3f}" for a, b in zip(np.mean(scores, axis=0), errors, strict=True)]
    harness.print_table(
        [f"{len(scores)} {split} lemmas", *names], [["Adjusted Rand index", *cells]]
    )


def print_exploring(data: Path, model: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for word in "bank", "play", "the":
            corpus, report = find_data(data, harness.SHARD), Path(folder, "report.html")
            found, seconds = run_polyseme("explore", word, corpus, "-o", report, "--model", model)
            rows.append([word, f"{found['n_uses']:,}", f"{seconds:.0f}"])
    harness.print_table(["Exploring two million tokens", "Uses", "Seconds"], rows)


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("model", nargs="?", default="mini")
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    args = parser.parse_args()
    print(f"{harness.describe_machine()}\n")
    print_probes(args.data, args.model, args.split)
    print_grouping(args.data, args.model, args.split)
    print_exploring(args.data, args.model)


if __name__ == "__main__":
    main()
