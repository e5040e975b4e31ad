"""The bundled models beside MiniLM, DistilBERT and a static model: quality, speed and size."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import comparison_chart
import harness
import layers
import numpy as np
import senses
from comparison_probe import Task, probe, read_ewt, read_trec
from comparison_sentences import score_intents, score_similarity
from huggingface_hub import snapshot_download

import polyseme
from polyseme.wording import percent

WORK = harness.WORK / "comparison"
HERE = Path(__file__).parent
N_WORDS = 10_000
BATCH_SIZES = (16, 8, 32)  # one for each round
TASKS = {"EWT UPOS": read_ewt, "TREC": read_trec}
# The least that runs each model: sentence-transformers would add to MiniLM's size.
INSTALLS = {
    "polyseme": [harness.ROOT],
    "transformers": ["torch==2.13.0", "transformers==5.27.1", "tokenizers==0.23.3"],
    "onnxruntime": ["onnxruntime==1.32.0", "tokenizers==0.23.3"],
}
PARTS = ("speed", "sentences", "probes", "layers", "size", "chart")


class System(NamedTuple):
    runtime: str
    model: str
    variant: str = "model.safetensors"  # our precision, or a peer's file of weights
    is_scored: bool = True  # or it is only timed, as its vectors are nearly another's


MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SYSTEMS = {
    "`base`, int8": System("polyseme", "base", "int8"),
    "`base`, float32": System("polyseme", "base", "float32", is_scored=False),
    "`mini`, int8": System("polyseme", "mini", "int8"),
    "MiniLM, PyTorch": System("transformers", MINILM),
    "MiniLM, ONNX int8": System(
        "onnxruntime", "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", is_scored=False
    ),
    "DistilBERT, PyTorch": System("transformers", "distilbert/distilbert-base-uncased"),
    "Static": System("static", MINILM),
}

# Each model's fastest system, and the one that is scored.
CHARTED = {
    "base": ("`base`, int8", "`base`, int8"),
    "mini": ("`mini`, int8", "`mini`, int8"),
    "MiniLM": ("MiniLM, ONNX int8", "MiniLM, PyTorch"),
    "DistilBERT": ("DistilBERT, PyTorch", "DistilBERT, PyTorch"),
    "Static": ("Static", "Static"),
}


def peer_files(system: System) -> list[Path]:
    """The config, the tokeniser and the weights, fetched on first use."""
    folder = WORK / system.model
    names = ["config.json", "tokenizer.json", system.variant]
    if not all((folder / name).exists() for name in names):
        snapshot_download(system.model, allow_patterns=names, local_dir=folder)
    return [folder / name for name in names]


def measure_size(system: System) -> int:
    """Bytes, without bytecode. Our models are in the package."""
    environment = harness.environment(system.runtime, [INSTALLS[system.runtime]]).parent.parent
    files = [path for path in environment.rglob("*") if path.is_file() and not path.is_symlink()]
    files += peer_files(system) if system.runtime != "polyseme" else []
    size = sum(path.stat().st_size for path in files if path.suffix != ".pyc")
    if system.runtime == "polyseme":
        shutil.rmtree(environment)  # the next run may be of other code
    return size


@dataclass(frozen=True, kw_only=True)
class Comparison:
    systems: dict[str, System]
    figures: harness.Figures
    data: Path
    corpus: Path
    split: str
    threads: int

    def scored(self) -> Iterator[tuple[str, System]]:
        return ((label, system) for label, system in self.systems.items() if system.is_scored)

    def run_worker(self, system: System, sentences: list[list[str]], *flags: object) -> dict:
        is_peer = system.runtime != "polyseme"
        with tempfile.NamedTemporaryFile("w", dir=WORK) as text:
            json.dump(sentences, text)
            text.flush()
            command = [
                *(sys.executable, HERE / "comparison_worker.py", system.runtime),
                peer_files(system)[0].parent if is_peer else system.model,
                *(system.variant, text.name, "--threads", self.threads, *flags),
            ]
            return json.loads(harness.run_quietly(command, is_peer=is_peer).splitlines()[-1])

    def encode(self, system: System, texts: list[str]) -> np.ndarray:
        """Unit vectors. The peers all read lower case, so each such text is encoded once."""
        texts = texts if system.runtime == "polyseme" else list(map(str.lower, texts))
        distinct, rows = np.unique(texts, return_inverse=True)
        with tempfile.NamedTemporaryFile(suffix=".npy", dir=WORK) as file:
            self.run_worker(system, list(map(str.split, distinct)), "--pooled", file.name)
            vectors = np.load(file.name)[rows]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def probe(self, system: System, task: Task) -> dict:
        with tempfile.NamedTemporaryFile(dir=WORK) as file:
            found = self.run_worker(system, task.sentences, "--vectors", file.name)
            vectors = np.fromfile(file.name, np.float16).reshape(found["shape"])
        return probe(task, vectors, found[task.unit])

    def time(self) -> dict[str, tuple[float, float]]:
        """Throughput and latency. Each round runs everyone in turn, and each one's best counts."""
        sentences = harness.read_sentences(self.corpus, N_WORDS)
        runs: dict[str, list[dict]] = {label: [] for label in self.systems}
        for size in BATCH_SIZES:
            for label, system in self.systems.items():
                run = partial(self.run_worker, system, sentences, "--batch-size", size)
                key = f"{label} {self.threads} threads, batch {size}"
                runs[label].append(self.figures.recall(key, run))
        return {
            label: (max(one["throughput"] for one in own), min(one["latency"] for one in own))
            for label, own in runs.items()
        }

    def score_sentences(self, label: str, score: Callable) -> dict[str, float]:
        run = partial(score, partial(self.encode, self.systems[label]), self.data, self.split)
        return self.figures.recall(f"{label} {score.__name__} {self.split}", run)

    def score_probe(self, label: str, name: str) -> dict:
        return self.figures.recall(
            f"{label} {name}", lambda: self.probe(self.systems[label], TASKS[name](self.data))
        )

    def print_speed(self) -> None:
        harness.print_table(
            ["`encode`", "Words a second", "One sentence, ms"],
            (
                [label, f"{throughput:,.0f}", f"{1000 * latency:.1f}"]
                for label, (throughput, latency) in self.time().items()
            ),
        )

    def print_sentences(self) -> None:
        rows = []
        for label, _ in self.scored():
            similarity = self.score_sentences(label, score_similarity)
            intents = self.score_sentences(label, score_intents)
            spread = f"{percent(intents['mean'])} ± {percent(intents['deviation'])}"
            rows.append([label, *map(percent, similarity.values()), spread])
        header = ["STS-B", "In lower case", "In capitals", "Mistyped", "Banking77, ten labels"]
        harness.print_table([self.split, *header], rows)

    def print_probes(self) -> None:
        for name in TASKS:
            rows = []
            for label, _ in self.scored():
                found = self.score_probe(label, name)
                choices = ", ".join(map(str, found["layers"])), found["pool"] or ""
                rows.append([label, percent(found[self.split]), *choices])
            harness.print_table([name, f"{self.split}, %", "Layers", "Pooling"], rows)

    def print_layers(self) -> None:
        """What only a biLM has: the project's own probes and groups, and int8's error."""
        sentences = harness.read_sentences(self.corpus, N_WORDS)
        for model in (own.model for _, own in self.scored() if own.runtime == "polyseme"):
            print(f"`{model}`\n")
            layers.print_probes(self.data, model, self.split)
            senses.print_groups(self.data, [model], self.split)
            exact, rounded = (
                np.concatenate(polyseme.load(model, precision=name).embed(sentences), axis=1)
                for name in ("float32", "int8")
            )
            lengths = np.linalg.norm(exact, axis=2) * np.linalg.norm(rounded, axis=2)
            cosines = ((exact * rounded).sum(axis=2) / lengths).mean(axis=1)
            harness.print_table(
                ["Layer", *map(str, range(len(cosines)))],
                [["Mean cosine of int8 with float32", *(f"{value:.5f}" for value in cosines)]],
            )

    def print_size(self) -> None:
        sizes = {
            label: self.figures.recall(f"{label} size", partial(measure_size, system))
            for label, system in self.systems.items()
            if system.runtime in INSTALLS and label not in ("`base`, float32", "`mini`, int8")
        }
        rows = ([label, f"{size / 1e6:,.0f}"] for label, size in sizes.items())
        harness.print_table(["", "Environment and weights, MB"], rows)

    def print_chart(self) -> None:
        timed, sentences, words = self.time(), {}, {}
        for name, (_, label) in CHARTED.items():
            sentences[name] = self.score_sentences(label, score_similarity)["as written"]
            words[name] = self.score_probe(label, "EWT UPOS")[self.split]
        comparison_chart.draw(
            {name: timed[label][0] for name, (label, _) in CHARTED.items()},
            {"Similarity of sentences (STS-B)": sentences, "Parts of speech (EWT)": words},
            path := harness.ROOT / "docs" / "figures" / "comparison" / "quality.svg",
        )
        print(f"Wrote {path}")


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--systems", nargs="+", default=[""], help="words of their labels")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--resume", action="store_true", help="keep the figures already measured")
    args = parser.parse_args()
    comparison = Comparison(
        systems={
            label: system
            for label, system in SYSTEMS.items()
            if any(word in label for word in args.systems)
        },
        figures=harness.Figures(WORK / "figures.json", resume=args.resume),
        data=args.data,
        corpus=args.corpus,
        split=args.split,
        threads=args.threads,
    )
    print(f"{harness.describe_machine()}; {args.threads} threads\n")
    for part in args.only:
        getattr(comparison, f"print_{part}")()


if __name__ == "__main__":
    main()
