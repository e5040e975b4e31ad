"""A wheel, an sdist and a git URL, each installed outside the checkout in a fresh environment.

The wheel gets the oldest dependencies that we declare. The sdist gets the newest, on the Python
that POLYSEME_NEWEST_PYTHON names. With POLYSEME_SUITE=1, both also run the tests in SUITE.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import h5py
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from support import REFERENCE, assert_close, posix_only
from support.labelled import BANKS, as_conllu, bank_senses, tagged, write_senses
from support.tables import notes, plants

import polyseme

pytestmark = [pytest.mark.slow, posix_only]

ROOT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--quiet")
UV = (sys.executable, "-m", "uv", "--quiet")
NEWEST_PYTHON = os.environ.get("POLYSEME_NEWEST_PYTHON", sys.executable)
NATIVE = {"POLYSEME_REQUIRE_NATIVE": "1"}

# Those that lean on dependencies, and need no PyTorch.
SUITE = """checkpoints classify cli cluster download embedder estimator_faults estimators explorer
inputs outputs probes shards tables text tf_checkpoints"""
# scikit-learn 1.6 divides a scatter by its degrees of freedom, and not by the rows as it does now.
# Its check of sample weights also gives a classifier of two classes two different sets of labels.
NEED_A_LATER_REFERENCE = [
    "lda_agrees_with_scikit_learn",
    "priors_move_the_boundary",
    "is_a_quadratic_discriminant",
    "(accepts_the_estimator and Fisher)",
]
JOBS = [
    *(f"embed banks.txt --pool mean -o v.{kind}" for kind in ("jsonl", "npz", "npy", "shards")),
    "convert mini converted --to hdf5",
    "perplexity banks.txt",
    "classify fit plants.xlsx --target kind -o plants --report plants.html",
    "classify predict plants plants.txt -o predicted.csv --proba",
    "classify label plants.xlsx --target kind -o labelled.xlsx --report labelled.html",
    "classify fit notes.csv --target kind -o words",
    "classify fit notes.csv --target kind -o vectors --features elmo --model converted",
    "probe tags tags.conllu tags.conllu --report tags.html",
    "probe senses banks.data.xml banks.data.xml",
    "explore bank banks.txt -o bank.html",
    "change banks.txt banks.txt -o change.html -o change.csv",
]
EXTRA_JOBS = {
    "dask": ["embed banks.txt --workers 1 -o dask.h5"],
    "parquet": [
        "embed banks.txt --pool max -o v.parquet",
        "classify fit plants.parquet --target kind -o plants",
    ],
    "zh": ["embed zh.txt --tokenizer zh -o zh.h5"],
    "onnx": ["convert mini bilm.onnx --to onnx", "task predict ner.onnx banks.txt -o ner.jsonl"],
    "spacy": [],  # it has no command, so check_spacy tries it
    "distil": [],  # without PyTorch, it is that extra that is asked for
    "torch": ["pretrain banks.txt -o run", "task train ner --train tags.conllu -o run"],
}
LIGHT_EXTRAS = ["dask", "parquet", "zh", "onnx", "spacy"]  # PyTorch is gigabytes
# In one process, since imports would be most of the time.
RUN_JOBS = """
import contextlib, io, json, sys
from polyseme.cli import main
outcomes = []
for line in sys.argv[1:]:
    sys.argv = ["polyseme", *line.split()]
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            main()
        except SystemExit as stop:
            outcomes.append([stop.code, said.getvalue()])
print(json.dumps(outcomes))
"""
# It doesn't import polyseme, so spaCy must find the component by its entry point.
RUN_SPACY = """
import json, spacy, sys
nlp = spacy.blank("en")
nlp.add_pipe("polyseme", config={"model": "ner.onnx"})
nlp.to_disk("pipeline")
docs = spacy.load("pipeline").pipe(sys.argv[1:])
print(json.dumps([[span.text for span in doc.ents] for doc in docs]))
"""


def run(*command, cwd=None, **environment):
    inherited = {key: value for key, value in os.environ.items() if "POLYSEME" not in key}
    inherited.pop("PYTHONPATH", None)
    options = {"cwd": cwd, "env": inherited | environment, "capture_output": True, "text": True}
    return subprocess.run(command, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository whose one commit is the checkout as it is now."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("source")
    listed = succeed(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for step in "init", "add .", "-c user.name=test -c user.email= commit -m test":
        succeed("git", *step.split(), cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    return folder


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    """Arguments for pip, whose cache then compiles a commit only once."""
    commit = succeed("git", "rev-parse", "HEAD", cwd=source).stdout.strip()
    return "--cache-dir", tmp_path_factory.mktemp("pip"), f"git+{source.as_uri()}@{commit}"


@pytest.fixture(scope="module")
def wheel(from_git, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, *from_git, **NATIVE)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def sdist(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    succeed(*UV, "build", "--python", sys.executable, "--sdist", "--out-dir", folder, source)
    return next(folder.glob("*.tar.gz"))


def new_environment(python=sys.executable):
    succeed(*UV, "venv", "--python", python, "env")


def install(*arguments, **environment):
    succeed(*UV, "pip", "install", "--python", "env", *arguments, **environment)


def dependencies(source, *extras):
    """Arguments for `install`."""
    return "--requirements", source / "pyproject.toml", *(f"--extra={name}" for name in extras)


def installed():
    found = map(PathDistribution, Path().glob("env/lib/*/site-packages/*.dist-info"))
    return {canonicalize_name(each.name): Version(each.version) for each in found}


def metadata_of(wheel):
    return PathDistribution(zipfile.Path(wheel, f"polyseme-{polyseme.__version__}.dist-info/"))


def check_main_job(engine="native kernels"):
    assert "torch" not in installed()
    info = succeed("env/bin/polyseme", "info").stdout
    assert engine in info
    assert "emulated" not in info
    Path("in.txt.gz").write_bytes(gzip.compress(b"It works. Does it?\n"))
    flags = ("--split-sentences", "--pool", "mean", "-o", "out.h5")
    said = succeed("env/bin/polyseme", "embed", "in.txt.gz", *flags).stderr
    assert ("slower" in said and "compiler" in said) == (engine == "NumPy twins")
    with h5py.File("out.h5") as file:
        expected = polyseme.load().encode(["It works.", "Does it?"])
        assert_close([dataset[()] for dataset in file.values()], expected, 1e-5)


def write_inputs():
    Path("banks.txt").write_text("\n".join(BANKS[0] + BANKS[1]))
    Path("tags.conllu").write_text(as_conllu(tagged(20)))
    Path("zh.txt").write_text("我们在河边散步。\n", encoding="utf-8")
    write_senses("banks", {"d0": bank_senses()})
    notes().to_csv("notes.csv", index=False)
    plants().to_csv("plants.txt", index=False, sep=";", encoding="utf-16")
    plants().to_excel("plants.xlsx", index=False)
    plants().to_parquet("plants.parquet")
    shutil.copy(REFERENCE / "exported-v1/ner.onnx", ".")


def check_jobs(lines, *, missing=()):
    """The jobs work, and those of the missing extras say what to install."""
    refused = {line: extra for extra in missing for line in EXTRA_JOBS[extra]}
    lines = [*refused, *lines]
    printed = succeed("env/bin/python", "-c", RUN_JOBS, *lines).stdout
    for line, (status, said) in zip(lines, json.loads(printed.splitlines()[-1]), strict=True):
        if line in refused:
            assert status == 1, said
            assert f'pip install ".[{refused[line]}]"' in said
        else:
            assert status == 0, said
            assert "deprecat" not in said.lower()


def check_spacy():
    assert "torch" not in installed()
    case = json.loads((REFERENCE / "exported-v1/expected.json").read_bytes())["ner"]
    expected = [[own["text"] for own in answer["entities"]] for answer in case["answers"]]
    assert any(expected)
    printed = succeed("env/bin/python", "-c", RUN_SPACY, *case["inputs"]).stdout
    assert json.loads(printed) == expected


def check_suite(*flags):
    if os.environ.get("POLYSEME_SUITE"):
        install("hypothesis", "openpyxl", "pytest")
        files = (next((ROOT / "tests").rglob(f"test_{name}.py")) for name in SUITE.split())
        succeed("env/bin/pytest", "-q", *flags, *files, OMP_NUM_THREADS="1")


def test_the_sdist_has_the_repositorys_files(source, sdist):
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names == {"PKG-INFO", *succeed("git", "ls-files", cwd=source).stdout.splitlines()}


def test_the_wheel_has_the_package_its_kernels_and_its_licences(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
    package = {name for name in names if ".dist-info/" not in name}
    tracked = set(succeed("git", "ls-files", cwd=source / "src").stdout.splitlines())
    (kernels,) = package - tracked
    assert kernels == "polyseme/engine/_kernels.abi3.so"
    assert tracked < package
    licences = {name.partition("/licenses/")[2] for name in names if "/licenses/" in name}
    # The cards have the models' credits.
    assert licences == {"LICENSE", "docs/reference/base.md", "docs/reference/mini.md"}

    metadata = metadata_of(wheel).metadata
    assert metadata["Version"] == polyseme.__version__
    assert metadata["License-Expression"] == "Apache-2.0 AND CC-BY-SA-4.0"
    assert set(metadata.get_all("Provides-Extra")) == {*EXTRA_JOBS, "all"}
    needs = list(map(Requirement, metadata.get_all("Requires-Dist")))
    optional = [need for need in needs if need.marker and not need.marker.evaluate({"extra": ""})]
    by_extra = {
        extra: [need for need in optional if need.marker.evaluate({"extra": extra})]
        for extra in ("torch", "all")
    }
    assert [need.name for need in by_extra["torch"]] == ["torch"]
    assert [need.extras for need in by_extra["all"]] == [set(EXTRA_JOBS)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_one_manylinux_wheel_serves_the_newest_python_with_no_compiler(wheel):
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    succeed(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", "dist", wheel, PATH=tools)
    (repaired,) = Path("dist").glob("polyseme-*-cp311-abi3-manylinux_*.whl")
    assert repaired.stat().st_size < 100e6  # PyPI's limit
    new_environment(NEWEST_PYTHON)
    install("--only-binary", ":all:", repaired, CXX="/no/compiler")
    check_main_job()


def test_the_wheel_with_the_oldest_dependencies(source, wheel):
    new_environment()
    oldest = ("--resolution", "lowest-direct", "--only-binary", ":all:")
    install(*oldest, *dependencies(source, *LIGHT_EXTRAS), wheel)
    if sys.version_info[:2] == (3, 11):  # a later one has no wheels of some
        found = installed()
        for need in map(Requirement, metadata_of(wheel).requires):
            for bound in need.specifier if need.name not in ("torch", "transformers") else ():
                assert found[canonicalize_name(need.name)] == Version(bound.version), need
    check_main_job()
    write_inputs()
    check_jobs([*JOBS, *(line for extra in LIGHT_EXTRAS for line in EXTRA_JOBS[extra])])
    check_spacy()
    check_suite("-k", f"not ({' or '.join(NEED_A_LATER_REFERENCE)})")


def test_the_sdist_with_the_newest_dependencies(source, sdist):
    new_environment(NEWEST_PYTHON)
    install(sdist, **NATIVE)
    check_main_job()
    write_inputs()
    check_jobs(JOBS, missing=EXTRA_JOBS)
    for extra in LIGHT_EXTRAS:
        install(*dependencies(source, extra))
        check_jobs(EXTRA_JOBS[extra])
    check_spacy()
    check_suite()


@pytest.mark.usefixtures("wheel")
def test_a_git_url(source, from_git):
    new_environment()
    install(*dependencies(source))  # which pip would take ten times as long over
    succeed(*PIP, "--python", "env", "install", "--no-compile", *from_git, **NATIVE)
    check_main_job()


def test_without_a_compiler_it_runs_on_numpy_unless_the_kernels_are_required(sdist):
    new_environment()
    copy = shutil.copy(sdist, ".")  # uv's cache knows an sdist by its path
    done = run(*UV, "pip", "install", "--python", "env", copy, CXX="/no/compiler", **NATIVE)
    assert done.returncode != 0
    assert "/no/compiler" in done.stderr
    install(copy, CXX="/no/compiler")
    check_main_job("NumPy twins")
