"""The time and memory of `polyseme classify` on tables that are wide, long or of many classes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from labelled_texts import read_set


def cases(data: Path) -> Iterator[tuple[str, pd.DataFrame, str]]:
    random = np.random.default_rng(0)
    labels = np.arange(200) % 2
    numbers = (random.normal(size=(200, 5000)) + labels[:, None] / 10).round(4)
    wide = pd.DataFrame(numbers).add_prefix("x").assign(label=labels)
    yield "200 rows of 5,000 numbers", wide, "fit"
    texts = read_set(data, "Banking77").train[:10_000]
    yield "10,000 texts in 3,000 classes", texts.assign(label=np.arange(10_000) % 3000), "fit"
    reviews = pd.read_csv(harness.find_data(data, "chnsenticorp/ChnSentiCorp_htl_all.csv.gz"))
    reviews = reviews.sample(frac=1, random_state=0).astype({"label": str})
    reviews.iloc[500:, reviews.columns.get_loc("label")] = None
    yield "7,766 Chinese reviews, 500 labelled", reviews, "label"


def rows(data: Path, work: Path) -> Iterator[list[str]]:
    for name, table, command in cases(data):
        table.to_csv(path := work / "table.csv", index=False)
        output = work / ("model" if command == "fit" else "labelled.csv")
        flags = "--target", "label", "-o", output
        _, seconds, megabytes = harness.measure_polyseme("classify", command, path, *flags)
        yield [name, f"`{command}`", f"{seconds:.1f}", f"{megabytes:,.0f}"]


def main() -> None:
    data = harness.argument_parser(__doc__, corpus=None).parse_args().data
    harness.log(harness.describe_machine())
    with tempfile.TemporaryDirectory() as work:
        harness.print_table(["Table", "Command", "Seconds", "Peak MB"], rows(data, Path(work)))


if __name__ == "__main__":
    main()
