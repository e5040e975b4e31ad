"""Wheels, built from the sdist and installed outside the checkout."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from support import assert_close, posix_only

import polyseme

ROOT = Path(__file__).parents[1]
pytestmark = [pytest.mark.slow, posix_only]


def run(*command, **environment):
    inherited = {key: value for key, value in os.environ.items() if "POLYSEME" not in key}
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def succeed(*command, **environment):
    done = run(*command, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    succeed(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT)
    return next(folder.glob("*.tar.gz"))


@pytest.mark.parametrize(
    ("environment", "engine"),
    [
        ({"POLYSEME_REQUIRE_NATIVE": "1"}, "native kernels"),
        ({"CXX": "/no/compiler"}, "NumPy twins"),
    ],
)
def test_the_main_job_runs_from_a_wheel(sdist, environment, engine):
    succeed(sys.executable, "-m", "venv", "env")
    succeed("env/bin/pip", "wheel", "--no-cache-dir", "--no-deps", sdist, **environment)
    succeed("env/bin/pip", "install", *Path().glob("polyseme-*.whl"))
    info = succeed("env/bin/polyseme", "info").stdout
    assert engine in info
    assert "emulated" not in info
    assert list(Path("env").rglob("polyseme-*.dist-info/licenses/docs/mini.md"))  # its credits

    Path("in.txt.gz").write_bytes(gzip.compress(b"It works. Does it?\n"))
    flags = ("--split-sentences", "--pool", "mean", "-o", "out.h5")
    said = succeed("env/bin/polyseme", "embed", "in.txt.gz", *flags).stderr
    assert ("slower" in said and "compiler" in said) == (engine == "NumPy twins")
    with h5py.File("out.h5") as file:
        expected = polyseme.load().encode(["It works.", "Does it?"])
        assert_close([dataset[()] for dataset in file.values()], expected, 1e-5)


def test_a_failed_build_is_an_error_where_the_kernels_are_required(sdist):
    command = (sys.executable, "-m", "pip", "wheel", "--no-cache-dir", "--no-deps", sdist)
    done = run(*command, CXX="/no/compiler", POLYSEME_REQUIRE_NATIVE="1")
    assert done.returncode != 0
    assert "/no/compiler" in done.stdout + done.stderr
