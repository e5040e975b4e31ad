"""`polyseme classify` on public data sets, with its defaults unless a row gives flags."""

import csv
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness
from harness import run_polyseme

from polyseme.wording import percent


def trec_table(data: Path, split: str, path: Path, n_rows: int | None = None) -> Path:
    """The questions with their six coarse labels; a seeded sample, if `n_rows` is given."""
    rows = harness.read_trec(data, split)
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
    test = trec_table(data, "test", work / "test.csv")
    for n_rows in None, 800:
        train = trec_table(data, "train", work / f"{n_rows}.csv", n_rows)
        for flags in ["--features", "words"], []:
            yield "TREC", train, test, ["label", *flags]


def rows(data: Path, work: Path) -> Iterator[list[str]]:
    model = work / "model"
    for name, train, test, flags in runs(data, work):
        fit, seconds = run_polyseme("classify", "fit", train, "-o", model, "--target", *flags)
        tested = test and percent(run_polyseme("classify", "evaluate", model, test)[0]["accuracy"])
        yield [
            name + (f", `{' '.join(flags[1:])}`" if flags[1:] else ""),
            f"{fit['n_rows']:,}",
            ", ".join(filter(None, (fit["method"], fit["features"]))),
            percent(fit["baseline"]),
            percent(fit["accuracy"]),
            tested or "",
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
