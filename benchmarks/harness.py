"""What the benchmarks share: data, models, the peers' environments and Markdown tables."""

import argparse
import gzip
import json
import lzma
import os
import platform
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "bench"
SHARED = Path(os.environ.get("POLYSEME_SHARED", ROOT.parent / "shared"))

# Arguments for pip. AllenNLP pins a PyTorch that no longer installs, so it gets no dependencies.
# Nor does tf-keras, which would bring a second TensorFlow, for GPUs.
PEERS = {
    "allennlp": (["torch==2.13.0", "numpy", "h5py"], ["--no-deps", "allennlp==2.10.1"]),
    "simple-elmo": (
        ["simple-elmo==0.9.2", "tensorflow-cpu==2.22.0"],
        ["--no-deps", "tf-keras==2.22.0"],
    ),
}
PEER_ENVIRONMENT = {
    # These keep glibc from returning memory, which saves the peers up to half their time.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(16 << 30),
    "TF_USE_LEGACY_KERAS": "1",
}
# The first two slow NumPy. With the last, a checkout would be compiled at every start, which no
# installed package is.
SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
# Within the data folder.
HELDOUT = "corpus/heldout.txt.xz"
SHARD = "corpus/train-00.txt.xz"
EWT = "ud_english_ewt/en_ewt-ud-{}.conllu.gz"
SEMCOR = "wsd/semcor/semcor.data.xml.gz"
TREC = {"train": "trec/train_5500.label.gz", "test": "trec/TREC_10.label"}


def argument_parser(description: str, *, corpus: str | None = HELDOUT) -> argparse.ArgumentParser:
    """A parser with `--data`, and with `--corpus` if that is given a default in the data folder."""
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument(
        "--data",
        type=Path,
        default=SHARED / "data",
        metavar="DIR",
        help="the public data sets, laid out as docs/results/data.md says (default: %(default)s)",
    )
    parser = argparse.ArgumentParser(description=description, parents=[common])
    if corpus:
        parser.add_argument(
            "--corpus",
            type=Path,
            default=common.parse_known_args()[0].data / corpus,
            metavar="FILE",
            help="English, plain, .gz or .xz: a sentence on each line, with spaces between tokens "
            f"(default: DIR/{corpus})",
        )
    return parser


def find_data(data: Path, name: str) -> Path:
    if not (path := data / name).is_file():
        sys.exit(f"There is no {name} in {data}. Give --data: see docs/results/data.md.")
    return path


def open_text(path: Path, encoding: str = "utf-8") -> TextIO:
    return {".gz": gzip.open, ".xz": lzma.open}.get(path.suffix, open)(
        path, "rt", encoding=encoding
    )


def read_sentences(corpus: Path, n_tokens: int) -> list[list[str]]:
    """The first sentences of the corpus, up to the one that reaches `n_tokens`."""
    if not corpus.is_file():
        sys.exit(f"There is no corpus at {corpus}. Name one with --corpus.")
    sentences = []
    with open_text(corpus) as file:
        for tokens in filter(None, map(str.split, file)):
            sentences.append(tokens)
            n_tokens -= len(tokens)
            if n_tokens <= 0:
                return sentences
    sys.exit(f"{corpus} is {n_tokens:,} tokens too short.")


def read_trec(data: Path, split: str) -> list[tuple[str, str]]:
    """Each question's coarse label, and its text."""
    with open_text(find_data(data, TREC[split]), "latin-1") as file:
        return [(line.partition(":")[0], line.partition(" ")[2].strip()) for line in file]


def _make_once(folder: Path, *commands: Sequence[object]) -> Path:
    """Fill a folder by giving these arguments to Python, unless that was done."""
    if not (folder / ".complete").exists():
        log(f"Making {folder}")
        for arguments in commands:
            run_quietly([sys.executable, *arguments], is_peer=False)
        (folder / ".complete").touch()
    return folder


def seeded_model(size: str) -> Path:
    """Untrained weights of a published shape. Speed doesn't depend on their values."""
    script = ROOT / "tests" / "reference" / "make_weights.py"
    return _make_once(WORK / size, [script, size, WORK / size])


def find_model(size: str, *, for_peer: bool = False) -> Path | str:
    """A seeded model, or a bundled one, which the peers get in bilm-tf's format."""
    if size not in ("base", "mini"):
        return seeded_model(size)
    if not for_peer:
        return size
    import polyseme

    with warnings.catch_warnings(action="ignore"):  # that the softmax is left out
        return polyseme.convert(size, WORK / size, to="hdf5").parent


def environment(name: str, installs: Iterable[Sequence[object]]) -> Path:
    """The interpreter of an environment, which is made on first use by these calls of pip."""
    python = (folder := WORK / name) / "bin" / "python"
    pip = (["-m", "pip", "--python", python, "install", *arguments] for arguments in installs)
    _make_once(folder, ["-m", "venv", "--without-pip", folder], *pip)
    return python


def peer_python(peer: str) -> Path:
    return environment(peer, PEERS[peer])


def allennlp_folder() -> Path:
    """AllenNLP alone, to put on the path of an interpreter that has PyTorch already."""
    folder = WORK / "allennlp-alone"
    install = ["-m", "pip", "install", "--upgrade", "--target", folder, *PEERS["allennlp"][-1]]
    return _make_once(folder, install)


def fast_variables() -> dict[str, str]:
    kept = {key: value for key, value in os.environ.items() if key not in SLOWING}
    return kept | {"ORT_DISABLE_TELEMETRY": "1"}  # ONNX Runtime reports its use by default


def run_quietly(command: Sequence[object], *, is_peer: bool, **settings: str) -> str:
    """What a command prints, in the environment that suits it best."""
    variables = fast_variables() | (PEER_ENVIRONMENT if is_peer else {}) | settings
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.args} failed:\n{done.stderr}")
    return done.stdout


def run_polyseme(*arguments: object) -> tuple[dict, float]:
    """A whole command's JSON, and its seconds."""
    started = time.perf_counter()
    printed = run_quietly([sys.executable, "-m", "polyseme", *arguments, "--json"], is_peer=False)
    return json.loads(printed), time.perf_counter() - started


def measure_polyseme(*arguments: object) -> tuple[dict, float, float]:
    """A whole command's JSON, its seconds, and its peak memory in megabytes."""
    command = [sys.executable, "-m", "polyseme", *map(str, arguments), "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, env=fast_variables(), stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"{command} failed.")
    return json.loads(printed), time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


class Figures:
    """Measurements, kept in a file so that a stopped benchmark can go on."""

    def __init__(self, path: Path, *, resume: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._found = json.loads(path.read_text()) if resume and path.exists() else {}

    def recall(self, key: str, measure: Callable[[], Any]) -> Any:
        if key not in self._found:
            self._found[key] = measure()
            (draft := self._path.with_suffix(".draft")).write_text(json.dumps(self._found))
            draft.replace(self._path)
            log(f"{key}: {self._found[key]}")
        return self._found[key]


def describe_machine() -> str:
    from polyseme.engine import available_threads, choose_isa

    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", text, re.MULTILINE))
    cpu = ", ".join(f"{key} {value}" for key, value in fields.items()) or platform.machine()
    return f"{cpu}; {available_threads()} CPUs; {choose_isa()}; Python {platform.python_version()}"


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    rule = ["---", *["--:"] * (len(header) - 1)]
    print("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)) + "\n", flush=True)
