"""`embed` on Dask: two workers against one, the memory, and a billion tokens. Needs Linux."""

import itertools
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import harness

BILLION = 10**9
# Each is several shards, and three to ten seconds of one core in float32.
N_TOKENS = {"base": 60_000, "original": 14_000}
OUTPUTS = {
    "All layers": {"layers": "all"},
    "`--layers top`": {"layers": "top"},
    "`--pool mean`": {"pool": "mean"},
}


def child(arguments: dict) -> None:
    """One run, in a process of its own. Prints its time without start-up, and its own memory."""
    from polyseme.pipelines import embed_corpus

    written = embed_corpus(**arguments, tokenizer="whitespace", threads=1)
    # Unlike ru_maxrss, this has nothing of the parent's or of the workers'.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps({**vars(written), "megabytes": int(peak) * 1024 / 1e6}))


def embed(source: Path, size: str, suffix: str = ".shards", **arguments: object) -> dict:
    folder = Path(tempfile.mkdtemp(dir=source.parent))
    arguments |= {"path": source, "output": folder / f"out{suffix}"}
    arguments["model"] = harness.find_model(size)
    command = [sys.executable, __file__, "--child", json.dumps(arguments, default=str)]
    started = time.perf_counter()
    found = json.loads(harness.run_quietly(command, is_peer=False))
    found["wall"] = time.perf_counter() - started
    found["rate"] = found["n_tokens"] / found["seconds"]
    found["n_bytes"] = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    shutil.rmtree(folder)
    harness.log(f"{size}: {found['n_tokens']:,} tokens in {found['wall']:.1f} s")
    return found


def write_text(folder: Path, sentences: list[list[str]], n_tokens: float) -> Path:
    """The sentences, again and again if need be."""
    path = folder / f"{n_tokens:.0f}.txt"
    with path.open("w", encoding="utf-8") as file:
        for tokens in itertools.cycle(sentences):
            print(*tokens, file=file)
            if (n_tokens := n_tokens - len(tokens)) <= 0:
                break
    return path


def scaling(cases: list[tuple[str, str, Path]], n_rounds: int) -> None:
    rows = []
    for size, suffix, source in cases:
        runs: dict[int, list[dict]] = {1: [], 2: []}
        for _, n_workers in itertools.product(range(n_rounds), runs):
            runs[n_workers].append(embed(source, size, suffix, pool="mean", workers=n_workers))
        one, two = (max(found, key=lambda run: run["rate"]) for found in runs.values())
        rows.append(
            [
                f"`{size}`, {one['n_tokens']:,} tokens, to `{suffix}`",
                *(f"{run['rate']:,.0f}" for run in (one, two)),
                f"{two['rate'] / one['rate']:.2f}x",
                f"{two['wall'] - two['seconds']:.1f}",
            ]
        )
    print("Tokens a second on one-thread workers, with `--pool mean`:\n")
    harness.print_table(["", "One worker", "Two", "Speed-up", "Starting and stopping, s"], rows)


def memory(sources: list[Path]) -> None:
    runs = [embed(source, "tiny", pool="mean", workers=2) for source in sources]
    print("The client of two workers, with the scheduler in its process, and a tiny model:\n")
    rows = [[f"{run['n_tokens']:,}", f"{run['megabytes']:,.0f}"] for run in runs]
    harness.print_table(["Tokens", "Peak memory, MB"], rows)


def projection(sources: dict[str, Path]) -> None:
    from polyseme.engine import choose_isa, instruction_sets

    hours, sizes = [], []
    for size, source in sources.items():
        runs = {name: embed(source, size, **flags) for name, flags in OUTPUTS.items()}
        per_token = (run["n_bytes"] / run["n_tokens"] for run in runs.values())
        sizes.append([f"`{size}`", *(f"{n:,.0f}" for n in per_token)])
        for precision in instruction_sets()[choose_isa()]:
            cells = [f"`{size}`, {precision}"]
            for name in "All layers", "`--pool mean`":
                run = runs[name]
                if precision != "float32":
                    run = embed(source, size, precision=precision, **OUTPUTS[name])
                cells += [f"{run['rate']:,.0f}", f"{BILLION / run['rate'] / 3600:,.0f}"]
            hours.append(cells)
    print("Rates measured on one core, and the **projected** core-hours for a billion tokens:\n")
    header = ["Tokens a second, all layers", "Core-hours", "Tokens a second, pooled", "Core-hours"]
    harness.print_table(["", *header], hours)
    length = run["n_tokens"] / run["n_sentences"]
    print(
        "Bytes of shards for each token, and so the **projected** GB for a billion, in any "
        f"precision, at {length:.0f} tokens a sentence:\n"
    )
    harness.print_table(["", *OUTPUTS], sizes)


def main() -> None:
    parser = harness.argument_parser("Measure `polyseme embed` on Dask workers.")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every text's length")
    parser.add_argument("--rounds", type=int, default=1, help="of one worker and then two")
    parser.add_argument("--child", type=json.loads, help="(internal) the arguments of one run")
    args = parser.parse_args()
    if args.child:
        child(args.child)
        return
    harness.WORK.mkdir(parents=True, exist_ok=True)
    sentences = harness.read_sentences(args.corpus, 200_000)
    print(f"{harness.describe_machine()}\n")
    with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:

        def text(n_tokens: int) -> Path:
            return write_text(Path(folder), sentences, n_tokens * args.scale)

        cases = [("original", ".h5", text(45_000))]
        cases += [("base", suffix, text(400_000)) for suffix in (".shards", ".h5")]
        scaling(cases, args.rounds)
        memory([text(1_500_000), text(4_500_000)])
        projection({size: text(n_tokens) for size, n_tokens in N_TOKENS.items()})


if __name__ == "__main__":
    main()
