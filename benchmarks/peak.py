"""The machine's peak rate of multiply-adds, and the share of it that embedding reaches.

Only the operations that are really done count, so work that a cache saves raises no share. Set
POLYSEME_ISA to measure a narrower instruction set. Needs x86-64 and a C++ compiler.
"""

import ctypes
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import harness

import polyseme
from polyseme.checkpoint import open_checkpoint
from polyseme.engine import choose_isa, instruction_sets
from polyseme.engine.native import NativeBiLstm, NativeEncoder

SIZES = ("original", "small", "base")
N_TOKENS = 50_000  # as in speed.py
N_TURNS = 20_000_000  # about 50 ms
N_TRIES = 5
N_ROUNDS = 3  # the best counts, as in speed.py
AVX512 = {"float32": "avx512_float32", "int8": "avx512_vnni_int8", "bfloat16": "avx512_bfloat16"}
LOOPS = {
    "avx2": {"float32": "avx2_float32", "int8": "avx2_int8"},
    "avx-vnni": {"float32": "avx2_float32", "int8": "avx_vnni_int8"},
    "avx512": AVX512 | {"int8": "avx512_int8"},
    "avx512-vnni": AVX512,
    "avx512-bf16": AVX512,
    "amx": AVX512,  # the vectors' peak, which the matrix unit can pass
}


def compile_loops() -> ctypes.CDLL:
    harness.WORK.mkdir(parents=True, exist_ok=True)
    source, library = Path(__file__).with_suffix(".cpp"), harness.WORK / "peak.so"
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    return ctypes.CDLL(library)


def peak(loop: Callable[[int], float], n_threads: int) -> float:
    """Operations a second, with all the threads running at once."""

    def rate(threads: ThreadPoolExecutor) -> float:
        started = time.perf_counter()
        return sum(threads.map(loop, [N_TURNS] * n_threads)) / (time.perf_counter() - started)

    with ThreadPoolExecutor(n_threads) as threads:
        return max(rate(threads) for _ in range(N_TRIES))


def rates(size: str, sentences: list[list[str]], **settings: object) -> tuple[float, float]:
    """Operations a second in the LSTM kernels, and in the whole of `embed`."""
    with open_checkpoint(model := harness.find_model(size)) as checkpoint:
        # The convolution is look-ups, which don't count.
        layers = [*checkpoint.highways(), checkpoint.linear("projection")]
        per_word = sum(layer.weight.size for layer in layers)
    elmo, totals = polyseme.load(model, **settings), Counter()
    run, encode = NativeBiLstm.run_into, NativeEncoder.__call__

    def timed_run(*arguments: object) -> None:
        started = time.perf_counter()
        totals["lstm"] += 2 * run(*arguments)
        totals["seconds"] += time.perf_counter() - started

    def counted_encode(*arguments: object) -> object:
        totals["encoder"] += 2 * per_word * len(vectors := encode(*arguments))
        return vectors

    with (
        mock.patch.object(NativeBiLstm, "run_into", timed_run),
        mock.patch.object(NativeEncoder, "__call__", counted_encode),
    ):
        started = time.perf_counter()
        elmo.embed(sentences)
        seconds = time.perf_counter() - started
    n_tokens = sum(map(len, sentences))
    harness.log(f"{size}: {totals['lstm'] / n_tokens:,.0f} LSTM operations a token")
    return totals["lstm"] / totals["seconds"], (totals["lstm"] + totals["encoder"]) / seconds


def print_serial_share(sentences: list[list[str]]) -> None:
    """What `encode` spends outside the kernels, which alone run on several threads."""
    started = time.perf_counter()
    elmo = polyseme.load(precision="int8", threads=1)
    loading, totals = time.perf_counter() - started, Counter()

    def timed(kernel: Callable[..., object]) -> Callable[..., object]:
        def run(*arguments: object) -> object:
            started = time.perf_counter()
            result = kernel(*arguments)
            totals["kernels"] += time.perf_counter() - started
            return result

        return run

    texts = list(map(" ".join, sentences))
    with (
        mock.patch.object(NativeBiLstm, "run_into", timed(NativeBiLstm.run_into)),
        mock.patch.object(NativeEncoder, "__call__", timed(NativeEncoder.__call__)),
    ):
        started = time.perf_counter()
        elmo.encode(texts)
        serial = 1 - totals["kernels"] / (time.perf_counter() - started)
    harness.print_table(
        ["The default model, int8", "Loading", "Serial share", "16 cores, projected"],
        [["`encode`", f"{loading:.2f} s", f"{serial:.1%}", f"{16 / (1 + 15 * serial):.1f}x"]],
    )


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    if (isa := choose_isa()) not in LOOPS:
        sys.exit(f"There are loops for {', '.join(LOOPS)}, and this is {isa}.")
    library, rows = compile_loops(), []
    sentences = harness.read_sentences(args.corpus, N_TOKENS)
    for precision in instruction_sets()[isa]:
        loop = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_long)((LOOPS[isa][precision], library))
        peaks, rounds = [], {size: [] for size in SIZES}
        for size in SIZES * N_ROUNDS:
            peaks.append(peak(loop, args.threads))
            rounds[size].append(rates(size, sentences, precision=precision, threads=args.threads))
        best = max(peaks)
        found = [rate for own in rounds.values() for rate in max(own, key=lambda pair: pair[1])]
        rows.append([precision, f"{best / 1e9:,.0f}", *(f"{rate / best:.0%}" for rate in found)])
    print(f"{harness.describe_machine()}; {args.threads} threads\n")
    parts = [name for size in SIZES for name in (f"`{size}`: LSTMs", "`embed`")]
    harness.print_table(["", "Peak, GOP/s", *parts], rows)
    print_serial_share(sentences)


if __name__ == "__main__":
    main()
