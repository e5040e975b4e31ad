"""The kernels built in other ways: under the sanitizers, and for Arm under qemu.

POLYSEME_SANITIZE=thread puts ThreadSanitizer in place of the address and undefined-behaviour ones.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    ISAS,
    LEAST_COSINE,
    NATIVE_BACK_ENDS,
    REFERENCE,
    SENTENCES,
    assert_close,
    mean_cosines,
    random_checkpoint,
    random_sentences,
    read_golden,
    remote_kernels,
)
from support.gradients import MOST_ERROR, relative_error, run_encoder, run_lstm

import polyseme
from polyseme.checkpoint import CnnConfig
from polyseme.embedder import RuntimeOptions
from polyseme.engine import Engine, _kernels
from polyseme.text import Batch
from polyseme.training.hardware import using_threads

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux"),
]

ROOT = Path(__file__).parents[2]
ARM_PYTHON = ROOT / "build" / "arm64" / "python"
SANITIZERS = os.environ.get("POLYSEME_SANITIZE", "address,undefined")
NO_DOT, DOT = "cortex-a53", "neoverse-n1"
ARM = [(NO_DOT, "neon", "float32"), (DOT, "neon-dot", "float32"), (DOT, "neon-dot", "int8")]
SANITIZED = [("sanitized", *pair) for pair in NATIVE_BACK_ENDS]
TRAINERS = [case for case in SANITIZED + ARM if case[2] != "int8"]
EDGES = (1, 2, 3, 15, 16, 17, 33, 63, 64, 65)  # of vectors and panels
TRAINING_SHAPES = [
    ({"cell_dim": 64, "projection_dim": 3, "n_layers": 1}, 41, [40] * 13 + [13, 13, 1]),  # 2 spans
    ({"cell_dim": 576, "projection_dim": 17, "n_layers": 1}, 7, [7, 2]),
    ({"cell_dim": 64, "projection_dim": 260, "n_layers": 1}, 3, [3, 2]),
    ({"cell_dim": 128, "projection_dim": 1}, 2, [2, 1]),
]


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}: see .ci/run")


def build(folder, **settings):
    cmake = Path(sysconfig.get_path("scripts"), "cmake")
    need(cmake)
    settings["nanobind_DIR"] = pytest.importorskip("nanobind").cmake_dir()
    settings["CMAKE_UNITY_BUILD"] = "ON"  # parsing the headers once halves the time
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run([cmake, "-S", ROOT, "-B", folder, *flags], check=True)
    subprocess.run([cmake, "--build", folder, "--parallel", "2"], check=True)
    return folder


def start_sanitized():
    need("g++")
    flags = f"-Og -g1 -fsanitize={SANITIZERS} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    folder = build(
        ROOT / "build" / SANITIZERS.replace(",", "-"),
        CMAKE_CXX_COMPILER="g++",
        CMAKE_CXX_FLAGS=flags,
        Python_EXECUTABLE=sys.executable,
        POLYSEME_EMULATE="avx512-emulated" in ISAS,
    )
    # Training borrows OpenMP's threads where it finds them, but ThreadSanitizer can't see their
    # barriers. It then gets threads of its own.
    runtimes = ["tsan"] if SANITIZERS == "thread" else ["asan", "stdc++", "gomp"]
    asks = (["g++", f"-print-file-name=lib{name}.so"] for name in runtimes)
    environment = {
        "LD_PRELOAD": " ".join(subprocess.check_output(ask, text=True).strip() for ask in asks),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little at exit
        "TSAN_OPTIONS": "halt_on_error=1",
    }
    return remote_kernels.start(sys.executable, folder, os.environ | environment)


@cache
def build_for_arm():
    need("aarch64-linux-gnu-g++", "qemu-aarch64", ARM_PYTHON)
    headers = ARM_PYTHON.parent / "usr" / "include"  # Debian keeps pyconfig.h beside the others
    return build(
        ARM_PYTHON.parent / "kernels",
        CMAKE_BUILD_TYPE="Release",
        CMAKE_SYSTEM_NAME="Linux",
        CMAKE_SYSTEM_PROCESSOR="aarch64",
        CMAKE_CXX_COMPILER="aarch64-linux-gnu-g++",
        CMAKE_CXX_FLAGS=f"-idirafter '{headers}'",
        Python_EXECUTABLE=ARM_PYTHON,
        Python_INCLUDE_DIR=next(headers.glob("python3*")),
    )


@pytest.fixture(scope="module")
def running_on():
    """Within `running_on(machine)`, polyseme calls that machine's kernels."""

    @cache
    def module(machine):
        if machine == "sanitized":
            return processes.enter_context(start_sanitized())
        folder, environment = build_for_arm(), os.environ | {"QEMU_CPU": machine}
        return processes.enter_context(remote_kernels.start(ARM_PYTHON, folder, environment))

    @contextmanager
    def replace_kernels(machine, isa=""):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in vars(_kernels).items():
                if callable(value):
                    patch.setattr(_kernels, name, getattr(module(machine), name))
            patch.setenv("POLYSEME_ISA", isa)
            yield

    with ExitStack() as processes:
        yield replace_kernels


def odd_model(seed):
    """Sizes at the edges, and in turn the filters, the cells or the inputs more than a block."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice(EDGES, 6).tolist()
    sizes[seed % 3] += 512
    count, cell_dim, dim, other_count, character_dim, word_dim = sizes
    cnn = CnnConfig(
        character_dim=character_dim,
        filters=((1, count), (int(rng.integers(2, 8)), other_count)),
        n_highways=int(rng.integers(3)),
        activation=("relu", "tanh")[seed % 2],
        max_characters=9,
    )
    lstm = {"cell_dim": cell_dim, "projection_dim": dim, "n_layers": int(rng.integers(1, 3))}
    if seed % 6 == 3:
        lstm |= {"cell_dim": dim, "has_projection": False}
    return random_checkpoint(cnn, word_dim * (seed % 4 == 1), **lstm)


def run(checkpoint, batch, **settings):
    layers, state = Engine(checkpoint, **settings).run(batch)
    return [layers, *state]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("machine", "isa", "precision"), SANITIZED + ARM)
def test_odd_shapes(running_on, machine, isa, precision, seed):
    checkpoint = odd_model(seed)
    sentences = random_sentences((1, 7, 9, 40, 3, 2)[seed], longest=4, seed=seed)
    batch = Batch.of([*sentences, [], ["a" * 20, "é"]])
    with running_on(machine):
        found = run(checkpoint, batch, isa=isa, precision=precision, threads=seed + 1)
    if precision == "float32":
        assert_close(found, run(checkpoint, batch, isa="numpy"), 2e-5)
    # Models this narrow set no bound on the lower precisions' error, but their bits are known.
    if (same := "avx2" if isa.startswith("neon") else isa) in dict(NATIVE_BACK_ENDS):
        assert_close(found, run(checkpoint, batch, isa=same, precision=precision), 0)


@pytest.mark.parametrize(("machine", "isa", "precision"), [*ARM, (NO_DOT, "portable", "float32")])
def test_arm_gives_the_originals_vectors(running_on, seeded, machine, isa, precision):
    with running_on(machine, isa):
        found = polyseme.load(seeded("odd"), precision=precision).embed(SENTENCES)
    expected = read_golden(REFERENCE / "golden" / "odd.npz")
    if precision == "float32":
        assert_close(found, expected, 5e-5)
    else:
        assert LEAST_COSINE[precision] <= mean_cosines(found, expected).min() < 1


def test_the_dot_product_is_chosen_only_where_the_cpu_has_it(running_on, tiny):
    with running_on(DOT):
        assert "int8 on neon-dot," in repr(polyseme.load(tiny, precision="int8"))
    with running_on(NO_DOT), pytest.warns(polyseme.PolysemeWarning, match="Using float32"):
        assert "float32 on neon," in repr(polyseme.load(tiny, precision="int8"))


def test_no_arm_tile_uses_the_stack_in_its_inner_loop():
    (compiled,) = build_for_arm().glob("CMakeFiles/neon_dot.dir/**/*.o")
    listing = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", compiled], text=True)
    tiles = [code for code in listing.split("\n\n") if "multiply_tile" in code.split("\n")[0]]
    assert len(tiles) == 12  # 1 to 6 rows, in float32 and int8
    for code in tiles:
        branch = re.search(r"b\.ne\t(\w+)", code)
        loop = code[code.index(f" {branch[1]}:") : branch.start()]
        assert loop.count("[0]") >= 16
        assert "[sp" not in loop


@pytest.mark.parametrize(("machine", "isa", "precision"), TRAINERS)
def test_training(running_on, machine, isa, precision):
    with running_on(machine, isa), using_threads(3):
        for shape in TRAINING_SHAPES:
            found = run_lstm(shape, torch.float32, narrows=precision == "bfloat16")
            assert relative_error(found, run_lstm(shape, torch.float64)) < MOST_ERROR[precision]
        assert relative_error(run_encoder(torch.float32), run_encoder(torch.float64)) < 1e-5


@pytest.mark.parametrize("threads", [2, 3, 4, 16])
def test_sanitized_teams_of_threads(running_on, threads):
    """Work enough for teams that divide the words, sentences, cells and rows, from two callers."""
    cnn = CnnConfig(character_dim=3, filters=((2, 65), (5, 200)), n_highways=1)
    checkpoint = random_checkpoint(cnn, cell_dim=1600, projection_dim=5)
    jobs = [random_sentences(290, 2), random_sentences(40, 2, seed=1), random_sentences(3, 30)]
    shape = {"cell_dim": 128, "projection_dim": 33, "n_layers": 1}, 40, [40] * 13 + [13, 1]
    origin = RuntimeOptions(threads=threads)
    with running_on("sanitized"), using_threads(threads), ThreadPoolExecutor(2) as callers:
        found = list(callers.map(polyseme.Embedder(checkpoint, origin).embed, jobs))
        gradients = run_lstm(shape, torch.float32)
    assert_close(chain(*found), polyseme.Embedder(checkpoint, origin).embed(chain(*jobs)), 0)
    torch.testing.assert_close(gradients, run_lstm(shape, torch.float32), atol=0, rtol=0)
