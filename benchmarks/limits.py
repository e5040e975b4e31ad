"""Commands on large inputs: whether their memory and rates stay level. Needs Linux."""

import csv
import gzip
import itertools
import lzma
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import harness

COMMAND = Path(sys.executable).with_name("polyseme")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
RESIDUES = "ACDEFGHIKLMNPQRSTVWY"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # at the peak, which Linux puts no lower than this process's own


def run(*arguments: object, **environment: str) -> Cost:
    command, started = [COMMAND, *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"polyseme failed on {arguments}")
    seconds = time.perf_counter() - started
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def embed(label: str, size: str, lines: Iterable[str], n_tokens: int, *flags: str) -> list[str]:
    with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
        source, output = Path(folder, "input"), Path(folder, "out.h5")
        with source.open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
        model = harness.seeded_model(size)
        seconds, _, memory = run("embed", source, "--model", model, "-o", output, *flags)
        written = output.stat().st_size / 1e6
    rate = n_tokens / seconds
    return [f"`{size}`, {label}", *(f"{value:,.0f}" for value in (rate, memory, written))]


def classify(n_rows: int) -> list[str]:
    """A table of twenty measurements and a column of categories."""
    rng = random.Random(0)
    with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
        source = Path(folder, "table.csv")
        with source.open("w", encoding="utf-8") as file:
            print("label,place", *(f"x{n}" for n in range(20)), sep=",", file=file)
            for row in range(n_rows):
                numbers = (f"{rng.random() + row % 3 / 10:.4f}" for _ in range(20))
                print(row % 3, f"p{rng.randrange(50)}", *numbers, sep=",", file=file)
        seconds, _, memory = run(
            "classify", "fit", source, "--target", 0, "-o", Path(folder, "model")
        )
        size = source.stat().st_size / 1e6
    return [f"{value:,.0f}" for value in (n_rows, size, n_rows / seconds, memory)]


def write_inputs(data: Path, folder: Path, scale: int) -> None:
    """A line at a time, so that this process stays small."""
    shard = harness.find_data(data, harness.SHARD)
    tagged = harness.find_data(data, harness.EWT.format("train"))
    for name, source, opened in ("corpus.txt", shard, lzma.open), ("ewt.conllu", tagged, gzip.open):
        with (folder / name).open("wb") as file:
            for _ in range(scale):
                with opened(source) as lines:
                    file.writelines(lines)
    for name, n_rows in ("words.csv", 8000 * scale), ("elmo.csv", 2000 * scale):
        with (
            lzma.open(shard, "rt", encoding="utf-8") as lines,
            (folder / name).open("w", encoding="utf-8", newline="") as file,
        ):
            texts = itertools.islice(filter(None, map(str.strip, lines)), n_rows)
            table = csv.writer(file)
            table.writerow(["label", "text"])
            table.writerows((len(text) % 5, text) for text in texts)


def jobs(data: Path, folder: Path, scale: int) -> Iterator[tuple[str, list[object]]]:
    """At `scale` times the usual size."""
    fit = ["classify", "fit", "--target", "label", "--text", "text", "-o", folder / "model"]
    yield "`classify fit` on words, 8,000 sentences", [*fit, folder / "words.csv"]
    elmo = [folder / "elmo.csv", "--features", "elmo", "--threads", 1]
    yield "`classify fit --features elmo`, 2,000 sentences", [*fit, *elmo]
    test = harness.find_data(data, harness.EWT.format("dev"))
    probe = ["probe", "tags", folder / "ewt.conllu", test, "--threads", 1]
    yield "`probe tags`, EWT's 205,000 training tokens", probe
    explore = ["explore", "the", folder / "corpus.txt", "--threads", 1]
    yield "`explore the` with a map, two million tokens", [*explore, "-o", folder / "map.html"]
    sample = ["explore", "the", harness.find_data(data, harness.SHARD), "--threads", 1]
    yield "`explore the` without one, `--max-uses 500`", [*sample, "--max-uses", 500 * scale]


def print_growth(data: Path) -> None:
    rows: dict[str, list[str]] = {}
    for scale in 1, 10:
        with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
            write_inputs(data, Path(folder), scale)
            for name, arguments in jobs(data, Path(folder), scale):
                _, seconds, memory = run(*arguments, **ONE_THREAD)
                rows.setdefault(name, [name]).extend([f"{seconds:,.1f}", f"{memory:,.0f}"])
    header = ["Usual size", "CPU seconds", "Peak MB", "Ten times: CPU seconds", "Peak MB"]
    harness.print_table(header, rows.values())


def print_embedding(corpus: Path) -> None:
    rows = []
    for n_tokens in (10_000, 100_000):
        lines = map(" ".join, harness.read_sentences(corpus, n_tokens))
        rows.append(embed(f"{n_tokens:,} tokens", "original", lines, n_tokens, "--pretokenized"))

    protein = [">Q8WZ42/1-35000", "".join(random.Random(0).choices(RESIDUES, k=35_000))]
    flags = ("--tokenizer", "chars")
    rows.append(embed("one protein of 35,000 residues", "original", protein, 35_000, *flags))

    words = [word for words in harness.read_sentences(corpus, 200_000) for word in words]
    for n_lines in (100_000, 1_000_000):
        endless = itertools.cycle(words)
        lines = (" ".join(itertools.islice(endless, 5)) for _ in range(n_lines))
        rows.append(embed(f"{n_lines:,} lines", "tiny", lines, 5 * n_lines, "--pretokenized"))

    header = ["From file to .h5, all layers", "Tokens a second", "Peak memory, MB", "Output, MB"]
    harness.print_table(header, rows)


def main() -> None:
    parser = harness.argument_parser("Measure commands on large inputs.")
    parser.add_argument("--only", choices=("embed", "tables", "growth"))
    args = parser.parse_args()
    harness.WORK.mkdir(parents=True, exist_ok=True)
    print(f"{harness.describe_machine()}\n")
    if args.only in (None, "growth"):
        print_growth(args.data)
    if args.only in (None, "embed"):
        print_embedding(args.corpus)
    if args.only in (None, "tables"):
        header = ["Rows for `classify fit`", "File, MB", "Rows a second", "Peak memory, MB"]
        harness.print_table(header, map(classify, (200_000, 2_000_000)))
    print(f"`polyseme --help`: {min(run('--help').seconds for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
