"""`polyseme embed` from file to file, beside the library on the same sentences."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import harness

from polyseme.text import Tokenizer

CASES = [("base", "float32"), ("base", "int8")]
OUTPUTS = {
    "All layers, to `.h5`": ("out.h5",),
    "All layers, to `.shards`": ("out.shards",),
    "`--pool mean`, to `.npy`": ("out.npy", "--pool", "mean"),
}


def library_rate(size: str, precision: str, threads: int, sentences: Path) -> float:
    worker = [sys.executable, Path(__file__).with_name("worker.py"), precision, "throughput"]
    command = [*worker, harness.find_model(size), sentences, "--threads", threads]
    return float(harness.run_quietly(command, is_peer=False))


def command_seconds(size: str, precision: str, threads: int, source: Path, output: tuple) -> float:
    command = [sys.executable, "-m", "polyseme", "embed", source, "--precision", precision]
    command += ["--model", harness.find_model(size), "--threads", threads]
    started = time.perf_counter()
    harness.run_quietly([*command, "-o", source.with_name(output[0]), *output[1:]], is_peer=False)
    seconds = time.perf_counter() - started
    for path in source.parent.glob("out.*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return seconds


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=harness.SHARD)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    lines = list(map(" ".join, harness.read_sentences(args.corpus, args.tokens)))
    started = time.perf_counter()
    sentences = list(map(Tokenizer("words").words, lines))
    tokenising, n_tokens = time.perf_counter() - started, sum(map(len, sentences))

    rows = []
    harness.WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
        tokens, text, one_line = (Path(folder, name) for name in ("a.json", "a.txt", "b.txt"))
        tokens.write_text(json.dumps(sentences), encoding="utf-8")
        text.write_text("\n".join(lines), encoding="utf-8")
        one_line.write_text("Hello", encoding="utf-8")
        for size, precision in CASES:
            case = size, precision, args.threads
            rounds = [
                (
                    n_tokens / library_rate(*case, tokens),
                    command_seconds(*case, one_line, ("out.h5",)),
                    *(command_seconds(*case, text, output) for output in OUTPUTS.values()),
                )
                for _ in range(args.rounds)
            ]
            harness.log(f"{size}, {precision}: {rounds}")
            library, start_up, *wholes = map(min, zip(*rounds, strict=True))
            shares = (
                f"{n_tokens / seconds:,.0f} (**{library / seconds:.0%}**)" for seconds in wholes
            )
            label = f"`{size}`, {precision}"
            rows.append([label, f"{n_tokens / library:,.0f}", *shares, f"{start_up:.2f} s"])

    print(f"{harness.describe_machine()}; {args.threads} threads; {n_tokens:,} tokens\n")
    header = ["Tokens a second", "The library", *OUTPUTS, "Start-up"]
    harness.print_table(header, rows)
    print(f"Tokenising alone: {n_tokens / tokenising:,.0f} tokens a second")


if __name__ == "__main__":
    main()
