"""Models, expected values and ways to run the command, for every test module."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from polyseme.checkpoint import Checkpoint, CnnConfig, Config, LstmConfig
from polyseme.engine import instruction_sets

REFERENCE = Path(__file__).parents[1] / "reference"
SHARED = Path(os.environ.get("POLYSEME_SHARED", Path(__file__).parents[3] / "shared"))
GOLDEN = json.loads((REFERENCE / "golden" / "sentences.json").read_text(encoding="utf-8"))
SENTENCES = GOLDEN["sentences"]

MARKERS = ("<S>", "</S>", "<UNK>")

# These differ from the sets that they extend only in the lower precisions.
_EXTENSIONS = ("amx-emulated", "avx-vnni-emulated")
ISAS = [isa for isa in instruction_sets() if isa not in _EXTENSIONS]
BACK_ENDS = [
    (isa, name)
    for isa, names in instruction_sets().items()
    for name in names
    if isa in ISAS or name != "float32"
]
NATIVE_BACK_ENDS = [(isa, name) for isa, name in BACK_ENDS if isa != "numpy"]
LEAST_COSINE = {"bfloat16": 0.9999, "int8": 0.999}

COMMAND = [sys.executable, "-m", "polyseme"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or limits")


def shared(name):
    if not (path := SHARED / name).exists():
        pytest.skip(f"{name} is not in POLYSEME_SHARED")
    return path


def assert_close(found, expected, atol):
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert ours.dtype == np.float32
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol, err_msg=f"sentence {index}")


def mean_cosines(found, expected):
    a, b = (np.concatenate(arrays, axis=1, dtype=float) for arrays in (found, expected))
    return ((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)).mean(axis=1)


def read_golden(path, mode="reset"):
    with np.load(path) as arrays:
        n_sentences = sum(key.startswith(mode) for key in arrays)
        return [arrays[f"{mode}_{index}"] for index in range(n_sentences)]


def random_sentences(n_sentences, longest=30, seed=0):
    """Words that recur as words do, so that the caches and tables have something to hold."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, longest + 1, n_sentences)
    return [[f"w{number % 997}" for number in rng.zipf(1.3, length)] for length in lengths]


def random_checkpoint(cnn="small", word_dim=0, alphabet=(), vocabulary=(), **lstm):
    """A model of any shape that the container has room for."""
    if cnn == "small":
        cnn = CnnConfig(character_dim=5, filters=((1, 7), (3, 70)), n_highways=1, max_characters=9)
    lstm = LstmConfig(**{"cell_dim": 40, "projection_dim": 12, **lstm})
    tensors = {}
    checkpoint = Checkpoint(
        config=Config(cnn=cnn, lstm=lstm, word_dim=word_dim),
        tensors=tensors,
        alphabet=tuple(alphabet),
        words=(*MARKERS, "w1", "w2", "abcdefg") if word_dim else (),
        vocabulary=tuple(vocabulary),
    )
    rng = np.random.default_rng(0)
    for name, shape in checkpoint.shapes().items():
        scale = 0.5 if name in ("characters", "words") or len(shape) == 1 else shape[-2] ** -0.5
        tensors[name] = rng.normal(0, scale, shape).astype(np.float32)
    return checkpoint


def grammar_text(n_sentences, seed=0):
    """Sentences in which each verb has one object, so that there is something to learn."""
    rng = np.random.default_rng(seed)
    who = ("the cat", "a dog", "my aunt", "the old king")
    what = ("drinks milk", "reads books", "climbs trees", "sings songs", "paints walls")
    when = ("", " today", " at night")
    parts = (rng.choice(choices, n_sentences) for choices in (who, what, when))
    return "".join(f"{a} {b}{c} .\n" for a, b, c in zip(*parts, strict=True))


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def records(self):
        assert self.status == 0, self.stderr
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    @property
    def tokens(self):
        return [record["tokens"] for record in self.records]

    def assert_error(self, *phrases):
        """One message that has these phrases, a failing status and no traceback."""
        assert self.status == 1, self.stderr
        assert [line[:7] for line in self.stderr.splitlines()].count("error: ") == 1, self.stderr
        assert "Traceback" not in self.stderr
        for phrase in phrases:
            assert phrase in self.stderr


def run_process(*arguments, stdin=b"", **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, timeout=120, **options
    )
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())
