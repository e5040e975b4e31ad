"""`polyseme classify` on public data sets, with its defaults unless a row gives flags."""

import csv
import gzip
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import harness

ELMO = ["--features", "elmo"]


def trec_table(source: Path, path: Path, n_rows: int | None = None) -> Path:
    """The questions with their six coarse labels; a seeded sample, if `n_rows` is given."""
    data = gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes()
    lines = [line.split(" ", 1) for line in data.decode("latin-1").strip().split("\n")]
    rows = [(label.split(":")[0], text) for label, text in lines]
    with path.open("w", encoding="utf-8", newline="") as file:
        chosen = random.Random(0).sample(rows, n_rows) if n_rows else rows
        csv.writer(file).writerows([("label", "question"), *chosen])
    return path


def runs(data: Path, work: Path) -> Iterator[tuple[str, Path, Path | None, list[str]]]:
    """A name, the training file, the test file if there is one, and the target with other flags."""
    yield "Mushroom", data / "mushroom/agaricus-lepiota.data.gz", None, ["0"]
    yield "Votes", data / "votes/house-votes-84.data", None, ["0"]
    yield "Car", data / "car/car.data", None, ["-1"]
    yield "Heart", data / "heart/processed.cleveland.data", None, ["-1"]
    yield "Pima", data / "pima/pima-indians-diabetes.csv", None, ["-1"]
    yield "Adult", data / "adult/adult.data.gz", data / "adult/adult.test.gz", ["-1"]
    for method in "lda", "lda-gaussian":
        yield (
            "Vowel",
            data / "vowel/vowel.train",
            data / "vowel/vowel.test",
            ["y", "--method", method],
        )
    yield "SMS spam", data / "sms_spam/SMSSpamCollection.gz", None, ["0"]
    yield "ChnSentiCorp", data / "chnsenticorp/ChnSentiCorp_htl_all.csv.gz", None, ["label"]
    test = trec_table(data / "trec/TREC_10.label", work / "test.csv")
    for n_rows in None, 800:
        train = trec_table(data / "trec/train_5500.label.gz", work / f"{n_rows}.csv", n_rows)
        for flags in [], ELMO:
            yield "TREC", train, test, ["label", *flags]


def classify(*arguments: object) -> dict:
    command = [sys.executable, "-m", "polyseme", "classify", *arguments, "--json"]
    return json.loads(harness.run_quietly(command, is_peer=False))


def rows(data: Path, work: Path) -> Iterator[list[str]]:
    for name, train, test, flags in runs(data, work):
        started = time.perf_counter()
        fit = classify("fit", train, "-o", work / "model", "--target", *flags)
        seconds = time.perf_counter() - started
        tested = classify("evaluate", work / "model", test)["accuracy"] if test else None
        yield [
            name + (f", `{' '.join(flags[1:])}`" if flags[1:] else ""),
            f"{fit['n_rows']:,}",
            fit["method"],
            *(
                f"{100 * share:.1f}" if share else ""
                for share in (fit["baseline"], fit["accuracy"], tested)
            ),
            f"{seconds:.1f}",
        ]


def main() -> None:
    parser = harness.argument_parser("Fit classifiers to public data sets.", corpus=None)
    with tempfile.TemporaryDirectory() as work:
        harness.print_table(
            ["Data", "Rows", "Method", "Majority, %", "Cross-validated, %", "Test, %", "Seconds"],
            rows(parser.parse_args().data, Path(work)),
        )


if __name__ == "__main__":
    main()
