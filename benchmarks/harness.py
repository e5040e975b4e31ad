"""What the benchmarks share: models, text, the peers' environments and Markdown tables."""

import argparse
import lzma
import os
import platform
import re
import subprocess
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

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
SLOWS_NUMPY = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# Within the data folder.
HELDOUT = "corpus/heldout.txt.xz"
SHARD = "corpus/train-00.txt.xz"
EWT = "ud_english_ewt/en_ewt-ud-{}.conllu.gz"


def argument_parser(description: str, *, corpus: str | None = HELDOUT) -> argparse.ArgumentParser:
    """A parser with `--data`, and with `--corpus` if that is given a default in the data folder."""
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument(
        "--data",
        type=Path,
        default=SHARED / "data",
        metavar="DIR",
        help="the public data sets, laid out as docs/data.md says (default: %(default)s)",
    )
    parser = argparse.ArgumentParser(description=description, parents=[common])
    if corpus:
        parser.add_argument(
            "--corpus",
            type=Path,
            default=common.parse_known_args()[0].data / corpus,
            metavar="FILE",
            help="English text, plain or .xz: a sentence on each line, with spaces between tokens "
            f"(default: DIR/{corpus})",
        )
    return parser


def find_data(data: Path, name: str) -> Path:
    if not (path := data / name).is_file():
        sys.exit(f"There is no {name} in {data}. Name the folder with --data: see docs/data.md.")
    return path


def read_sentences(corpus: Path, n_tokens: int) -> list[list[str]]:
    """The first sentences of the corpus, up to the one that reaches `n_tokens`."""
    if not corpus.is_file():
        sys.exit(f"There is no corpus at {corpus}. Name one with --corpus.")
    sentences = []
    with (lzma.open if corpus.suffix == ".xz" else open)(corpus, "rt", encoding="utf-8") as file:
        for tokens in filter(None, map(str.split, file)):
            sentences.append(tokens)
            n_tokens -= len(tokens)
            if n_tokens <= 0:
                return sentences
    sys.exit(f"{corpus} is {n_tokens:,} tokens too short.")


def seeded_model(size: str) -> Path:
    """Untrained weights of a published shape. Speed doesn't depend on their values."""
    folder = WORK / size
    if not (folder / ".complete").exists():
        script = ROOT / "tests" / "reference" / "make_weights.py"
        subprocess.run([sys.executable, script, size, folder], check=True, capture_output=True)
        (folder / ".complete").touch()
    return folder


def find_model(size: str, *, for_peer: bool = False) -> Path | str:
    """A seeded model, or `mini`, which the peers get in bilm-tf's format."""
    if size != "mini":
        return seeded_model(size)
    if not for_peer:
        return size
    import polyseme

    with warnings.catch_warnings(action="ignore"):  # that the softmax is left out
        return polyseme.convert(size, WORK / size, to="hdf5").parent


def peer_python(peer: str) -> Path:
    """The interpreter of the peer's own environment, which is made on first use."""
    folder = WORK / peer
    python = folder / "bin" / "python"
    if not (folder / ".complete").exists():
        log(f"Installing {peer} in {folder}")
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for arguments in PEERS[peer]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], check=True)
        (folder / ".complete").touch()
    return python


def allennlp_folder() -> Path:
    """AllenNLP alone, to put on the path of an interpreter that has PyTorch already."""
    folder = WORK / "allennlp-alone"
    if not (folder / ".complete").exists():
        install = ["pip", "install", "--quiet", "--upgrade", "--target", str(folder)]
        subprocess.run([sys.executable, "-m", *install, *PEERS["allennlp"][-1]], check=True)
        (folder / ".complete").touch()
    return folder


def run_quietly(command: Sequence[object], *, is_peer: bool, **settings: str) -> str:
    """What a command prints, in the environment that suits it best."""
    environment = {key: value for key, value in os.environ.items() if key not in SLOWS_NUMPY}
    environment |= (PEER_ENVIRONMENT if is_peer else {}) | settings
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.args} failed:\n{done.stderr}")
    return done.stdout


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
