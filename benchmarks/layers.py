"""What a model's layers know: the probes of tags and of senses."""

from functools import partial
from pathlib import Path

import harness
from harness import find_data, run_polyseme

from polyseme.wording import percent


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
    files = [find_data(data, name) for name in (harness.SEMCOR, f"wsd/{test}")]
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


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("model", nargs="?", default="base")
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    args = parser.parse_args()
    print(f"{harness.describe_machine()}\n")
    print_probes(args.data, args.model, args.split)


if __name__ == "__main__":
    main()
