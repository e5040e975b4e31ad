"""`mini` beside MiniLM and DistilBERT: speed, install size, and a linear probe's accuracy."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from comparison_probe import Task, probe, read_ewt, read_trec
from huggingface_hub import snapshot_download

from polyseme.wording import percent

WORK = harness.WORK / "comparison"
HERE = Path(__file__).parent
N_WORDS = 10_000
BATCH_SIZES = (16, 8, 32, 4)  # one for each round
TASKS = {"EWT UPOS": read_ewt, "TREC": read_trec}
# The least that runs each model: sentence-transformers would add to MiniLM's size.
INSTALLS = {
    "polyseme": [harness.ROOT],
    "transformers": ["torch==2.13.0", "transformers==5.27.1", "tokenizers==0.23.3"],
    "onnxruntime": ["onnxruntime==1.32.0", "tokenizers==0.23.3"],
    "onnx": ["onnx==1.24.0"],  # only opens the graphs up for the probe
}


class System(NamedTuple):
    runtime: str
    model: str
    variant: str = "model.safetensors"  # our precision, or a peer's file of weights


MINILM_ONNX = partial(System, "onnxruntime", "Xenova/all-MiniLM-L6-v2")
SYSTEMS = {
    "`mini`, float32": System("polyseme", "mini", "float32"),
    "`mini`, int8": System("polyseme", "mini", "int8"),
    "MiniLM, PyTorch": System("transformers", "sentence-transformers/all-MiniLM-L6-v2"),
    "MiniLM, ONNX, float32": MINILM_ONNX("onnx/model.onnx"),
    "MiniLM, ONNX, int8": MINILM_ONNX("onnx/model_quantized.onnx"),
    "DistilBERT, PyTorch": System("transformers", "distilbert/distilbert-base-uncased"),
}
UNPROBED = "MiniLM, ONNX, float32"  # its vectors are PyTorch's


def interpreter(runtime: str) -> Path:
    return harness.environment(runtime, [INSTALLS[runtime]])


def peer_files(system: System) -> list[Path]:
    """The config, the tokeniser and the weights, fetched on first use."""
    folder = WORK / system.model
    names = ["config.json", "tokenizer.json", system.variant]
    if not all((folder / name).exists() for name in names):
        snapshot_download(system.model, allow_patterns=names, local_dir=folder)
    return [folder / name for name in names]


def run_worker(system: System, sentences: list[list[str]], *flags: object) -> dict:
    (text := WORK / "sentences.json").write_text(json.dumps(sentences))
    is_peer = system.runtime != "polyseme"
    command = [
        interpreter(system.runtime) if is_peer else sys.executable,
        HERE / "comparison_worker.py",
        system.runtime,
        peer_files(system)[0].parent if is_peer else system.model,
        *(system.variant, text, *flags),
    ]
    return json.loads(harness.run_quietly(command, is_peer=is_peer).splitlines()[-1])


def measure_accuracy(system: System, task: Task, threads: int) -> dict:
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        path, graph = Path(folder, "vectors"), Path(folder, "layers.onnx")
        if system.runtime == "onnxruntime":
            command = [interpreter("onnx"), HERE / "comparison_onnx.py", peer_files(system)[-1]]
            harness.run_quietly([*command, graph], is_peer=True)
            system = system._replace(variant=str(graph))
        found = run_worker(system, task.sentences, "--threads", threads, "--vectors", path)
        vectors = np.fromfile(path, np.float16).reshape(found["shape"])
    return probe(task, vectors, found[task.unit])


def measure_size(system: System) -> int:
    """Bytes, without bytecode. `mini` is in the package."""
    environment = interpreter(system.runtime).parent.parent
    files = [path for path in environment.rglob("*") if path.is_file() and not path.is_symlink()]
    files += peer_files(system) if system.runtime != "polyseme" else []
    size = sum(path.stat().st_size for path in files if path.suffix != ".pyc")
    if system.runtime == "polyseme":
        shutil.rmtree(environment)  # the next run may be of other code
    return size


def accuracy_rows(figures: harness.Figures, data: Path, name: str, threads: int) -> Iterator[list]:
    task = TASKS[name](data)
    for label, system in SYSTEMS.items():
        if label == UNPROBED:
            continue
        found = figures.recall(f"{label} {name}", partial(measure_accuracy, system, task, threads))
        test, n_examples = found["test"], len(task.labels[-1])
        yield [
            label,
            f"{percent(test)} ± {percent(1.96 * np.sqrt(test * (1 - test) / n_examples))}",
            percent(found["dev"]),
            ", ".join(map(str, found["layers"])),
            found["pool"] or "",
            f"{10 ** found['log_c']:.1g}",
        ]


def speed_rows(figures: harness.Figures, corpus: Path, threads: int) -> Iterator[list]:
    """Each round runs everyone in turn, and each one's best round counts."""
    sentences = harness.read_sentences(corpus, N_WORDS)
    runs: dict[str, dict[int, dict]] = {label: {} for label in SYSTEMS}
    for size in BATCH_SIZES:
        for label, system in SYSTEMS.items():
            run = partial(run_worker, system, sentences, "--threads", threads, "--batch-size", size)
            runs[label][size] = figures.recall(f"{label} {threads} threads, batch {size}", run)
    for label, own in runs.items():
        rate, size = max((found["throughput"], size) for size, found in own.items())
        latency = min(found["latency"] for found in own.values())
        is_peer = SYSTEMS[label].runtime != "polyseme"
        yield [label, f"{rate:,.0f}", str(size) if is_peer else "", f"{1000 * latency:.1f} ms"]


def size_rows(figures: harness.Figures) -> Iterator[list]:
    for label, system in SYSTEMS.items():
        key = system.runtime if system.runtime == "polyseme" else label
        yield [label, f"{figures.recall(f'{key} size', partial(measure_size, system)) / 1e6:,.0f}"]


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--only", choices=("accuracy", "size", "speed"), help="by default, all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--resume", action="store_true", help="keep the figures already measured")
    args = parser.parse_args()
    figures = harness.Figures(WORK / "figures.json", resume=args.resume)
    print(f"{harness.describe_machine()}; {args.threads} threads\n")
    if args.only in (None, "speed"):
        header = ["", "Words a second", "Best batch size", "One sentence"]
        harness.print_table(header, speed_rows(figures, args.corpus, args.threads))
    if args.only in (None, "size"):
        harness.print_table(["", "Environment and weights, MB"], size_rows(figures))
    if args.only in (None, "accuracy"):
        for name in TASKS:
            header = [name, "Test, %", "Dev, %", "Layers", "Pooling", "C"]
            harness.print_table(header, accuracy_rows(figures, args.data, name, args.threads))


if __name__ == "__main__":
    main()
