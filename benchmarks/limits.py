"""Commands on large inputs: whether their memory and rates stay level. Needs Linux."""

import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import harness

COMMAND = Path(sys.executable).with_name("polyseme")
RESIDUES = "ACDEFGHIKLMNPQRSTVWY"


def run(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak memory in megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen([COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"polyseme failed on {arguments}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def embed(label: str, size: str, lines: Iterable[str], n_tokens: int, *flags: str) -> list[str]:
    with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
        source, output = Path(folder, "input"), Path(folder, "out.h5")
        with source.open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
        model = harness.seeded_model(size)
        seconds, memory = run("embed", source, "--model", model, "-o", output, *flags)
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
        seconds, memory = run("classify", "fit", source, "--target", 0, "-o", Path(folder, "model"))
        size = source.stat().st_size / 1e6
    return [f"{value:,.0f}" for value in (n_rows, size, n_rows / seconds, memory)]


def main() -> None:
    args = harness.argument_parser("Measure commands on large inputs.").parse_args()
    harness.WORK.mkdir(parents=True, exist_ok=True)
    rows = []
    for n_tokens in (10_000, 100_000):
        lines = map(" ".join, harness.read_sentences(args.corpus, n_tokens))
        rows.append(embed(f"{n_tokens:,} tokens", "original", lines, n_tokens, "--pretokenized"))

    protein = [">Q8WZ42/1-35000", "".join(random.Random(0).choices(RESIDUES, k=35_000))]
    flags = ("--tokenizer", "chars")
    rows.append(embed("one protein of 35,000 residues", "original", protein, 35_000, *flags))

    words = [word for words in harness.read_sentences(args.corpus, 200_000) for word in words]
    for n_lines in (100_000, 1_000_000):
        endless = itertools.cycle(words)
        lines = (" ".join(itertools.islice(endless, 5)) for _ in range(n_lines))
        rows.append(embed(f"{n_lines:,} lines", "tiny", lines, 5 * n_lines, "--pretokenized"))

    print(f"{harness.describe_machine()}\n")
    header = ["From file to .h5, all layers", "Tokens a second", "Peak memory, MB", "Output, MB"]
    harness.print_table(header, rows)
    header = ["Rows for `classify fit`", "File, MB", "Rows a second", "Peak memory, MB"]
    harness.print_table(header, map(classify, (200_000, 2_000_000)))
    print(f"`polyseme --help`: {min(run('--help')[0] for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
