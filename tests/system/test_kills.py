"""Each writing command, killed between its changes to files and at random times.

POLYSEME_KILLS is the number of kills of each kind: before a rename, before any change, and timed.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import grammar_text, posix_only
from support.labelled import BANKS, as_conllu, bank_senses, tagged, write_senses
from support.sharding import contents, numbered_text
from support.tables import plants
from support.task_data import write_task

import polyseme

pytestmark = [pytest.mark.slow, posix_only]

N_KILLS = int(os.environ.get("POLYSEME_KILLS", 1))
KILLED = (-9, -getattr(signal, "SIGPROF", 0))
EMBED = "embed in.fa --model {tiny} --tokenizer chars --threads 1"
PRETRAIN = "pretrain in.txt --size tiny --batch-size 8 --unroll 8 --negatives 9 --threads 1"
TASK = "task train sentiment --train sentiment.csv --elmo {tiny} --threads 1"


class Victim:
    def __init__(self, process, root, tiny):
        self._process, self._tiny = process, tiny
        self._log, self.temporary = root / "log", root / "tmp"

    def run(self, line, *, warms=False, **moment):
        arguments = [word.format(tiny=self._tiny) for word in line.split()]
        request = {"arguments": arguments, "folder": os.getcwd(), "log": str(self._log)}
        print(json.dumps(request | moment | {"warms": warms}), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        assert answer["status"] in (0, *(KILLED if moment else ())), self._log.read_text()
        return answer

    def kills(self, line, reset):
        """Kill a run, again and again, and yield after each time."""
        reset()
        whole = self.run(line)
        rng, changes = random.Random(line), whole["changes"]
        renames = [at for at, change in enumerate(changes) if change == "os.rename"]
        places = renames if len(renames) <= max(N_KILLS, 4) else rng.sample(renames, N_KILLS)
        places += rng.sample(range(len(changes)), min(N_KILLS, len(changes)))
        moments = [{"before_change": at} for at in places]
        moments += [{"after_seconds": rng.random() * whole["seconds"]} for _ in range(N_KILLS)]
        n_killed = 0
        for moment in moments:
            print(line, moment)
            reset()
            n_killed += self.run(line, **moment)["status"] in KILLED
            yield
        assert n_killed >= len(moments) / 2


@pytest.fixture(scope="module")
def victim(tmp_path_factory, tiny):
    root = tmp_path_factory.mktemp("victim")
    (root / "tmp").mkdir()
    environment = {"TMPDIR": str(root / "tmp"), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, Path(__file__).parents[1] / "support" / "killing.py"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    ) as process:
        yield Victim(process, root, tiny)


@pytest.fixture(autouse=True)
def _inputs(_isolated):
    Path("in.fa").write_text("".join(f">p{n} old\n{'MKTV' * n}A\n" for n in range(12)))
    Path("in.txt").write_text(grammar_text(200))
    Path("numbered.txt").write_text(numbered_text(30))
    Path("banks.txt").write_text("\n".join([*BANKS[0][:4], *BANKS[1][:4]]))
    Path("tags.conllu").write_text(as_conllu(tagged(12)))
    write_senses("banks", {"d0": bank_senses()})
    plants().to_csv("plants.csv", index=False)
    write_task("sentiment")


def visible(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


def remove(folder):
    shutil.rmtree(folder, ignore_errors=True)


def assert_no_scraps(victim, n_places=0):
    """`n_places` temporary folders may be there, and no other hidden file."""
    hidden = [*Path("out").glob(".*"), *victim.temporary.glob(".*")]
    assert all(path.name.endswith(".part") for path in hidden), hidden
    assert len(hidden) <= n_places


@pytest.mark.parametrize(
    ("line", "earlier_flags"),
    [
        *((f"{EMBED} -o out/v{kind}", "--layers top") for kind in (".h5", ".npz", ".jsonl")),
        (f"{EMBED} --pool mean -o out/v.parquet", "--layers top"),
        (f"{EMBED} --pool mean -o out/v.npy", "--layers top"),
        ("embed banks.txt --model {tiny} --targets words.txt -o out/v.npz", "--layers top"),
        ("convert model.tar out/m.safetensors", "--tokenizer chars"),
        ("convert {tiny} out --to hdf5", "--tokenizer chars"),
        ("classify fit plants.csv --target kind -o out/fitted", "--drop width"),
        ("classify predict fitted plants.csv -o out/p.csv", "--proba"),
        ("probe tags tags.conllu tags.conllu --model {tiny} --report out/r.html", "--method lda"),
        ("probe senses banks.data.xml banks.data.xml --report out/r.html --model {tiny}", ""),
        ("explore bank banks.txt --model {tiny} -o out/r.html", "--max-uses 6"),
        ("change in.txt in.txt --model {tiny} --top 1 -o out/r.html", "--max-uses 6"),
        ("task predict task in.fa --format text -o out/p.jsonl --threads 1", ""),
    ],
    ids=lambda value: value.partition(" --")[0],
)
def test_a_file_is_the_earlier_one_or_the_new_one(victim, tiny, line, earlier_flags):
    Path("words.txt").write_text("bank\n")
    shutil.make_archive("model", "tar", tiny)
    if "predict" in line:
        fit = "classify fit plants.csv --target kind -o fitted"
        victim.run(f"{TASK} --max-steps 1 -o task" if "task" in line else fit, warms=True)
    victim.run(f"{line} {earlier_flags}", warms=True)
    if not earlier_flags:
        (path,) = Path("out").iterdir()
        path.write_bytes(path.read_bytes() * 2)  # it must still pass for an output
    earlier = visible()
    victim.run(line)
    new = visible()
    assert new != earlier

    def reset():
        for name, content in earlier.items():
            Path("out", name).write_bytes(content)

    for _ in victim.kills(line, reset):
        assert visible() in (earlier, new)
        assert_no_scraps(victim, n_places=len(new) + ("tar" in line))
    victim.run(line)
    assert visible() == new
    assert_no_scraps(victim)


@pytest.mark.parametrize(
    ("before", "line", "first"),
    [
        (
            f"{EMBED} --pool max --id header -o out/v.npy",
            f"{EMBED} --pool mean -o out/v.npy",
            "v.npy",
        ),
        ("convert other out --to hdf5", "convert {tiny} out --to hdf5", "weights.hdf5"),
    ],
    ids=["embed", "convert"],
)
def test_a_file_is_never_beside_another_runs_companion(victim, seeded, before, line, first):
    Path("other").symlink_to(seeded("highway0"))
    victim.run(before, warms=True)
    earlier = visible()
    victim.run(line)
    new = visible()
    assert all(earlier[name] != new[name] for name in new)

    def reset():
        for name, content in earlier.items():
            Path("out", name).write_bytes(content)

    for _ in victim.kills(line, reset):
        if (found := visible()) not in (earlier, new):  # between the renames
            assert first not in found
            assert earlier[first] in [path.read_bytes() for path in Path("out").rglob(".earlier")]


@pytest.mark.parametrize(
    ("output", "has_earlier"), [("out/v.shards", False), ("out/v.shards", True), ("out/v.h5", True)]
)
def test_sharded_vectors_are_whole_or_refused_and_resume(victim, output, has_earlier):
    line = f"embed numbered.txt --model {{tiny}} --threads 1 -o {output}"
    victim.run(f"{line} --resume", warms=True)
    new, names = contents(output), listing("out")
    remove("out")
    victim.run(f"{line} --resume --layers top")
    earlier = contents(output)
    os.rename("out", "earlier")

    def reset():
        remove("out")
        if has_earlier:
            shutil.copytree("earlier", "out", ignore=shutil.ignore_patterns(".*"))

    # A folder is replaced by a run without --resume, which a file needs to have shards at all.
    first_line = line if output.endswith("shards") else f"{line} --resume"
    for _ in victim.kills(first_line, reset):
        found = None
        with suppress(polyseme.DataError):
            found = contents(output)
        assert found in (new, earlier if has_earlier else None)
        has_begun = found != earlier or Path(output, "next.jsonl").exists()
        victim.run(f"{line} --resume" if has_begun else first_line)
        assert contents(output) == new
        assert listing("out") == names


def test_a_sharded_fit_resumes(victim):
    line = "classify fit plants.csv --target kind -o out/fitted --resume"
    victim.run(line, warms=True)
    new = visible()
    for _ in victim.kills(line, lambda: remove("out")):
        assert visible().get("fitted") in (None, new["fitted"])
        victim.run(line)
        assert visible() == new
        assert_no_scraps(victim)


@pytest.mark.parametrize(
    "line",
    [f"{PRETRAIN} --max-steps 4 --save-every 2 -o out", f"{TASK} --max-steps 4 -o out"],
    ids=["pretrain", "task"],
)
def test_training_leaves_a_model_or_none_and_resumes(victim, line):
    load = polyseme.load if line.startswith("pretrain") else polyseme.tasks.load
    victim.run(line, warms=True)
    weights, names = load_file("out/model.safetensors"), listing("out")
    for _ in victim.kills(line, lambda: remove("out")):
        if Path("out/model.safetensors").exists():
            load("out")
        else:
            with pytest.raises(polyseme.ModelError):
                load("out")
        victim.run(f"{line} --resume")
        np.testing.assert_equal(load_file("out/model.safetensors"), weights)
        assert listing("out") == names


def test_an_overwritten_task_model_never_answers_for_the_new_run(victim):
    line = f"{TASK} --max-steps 2 -o out --overwrite"
    models = []
    for flags in "", "--seed 1":
        victim.run(f"{line} {flags}", warms=not models)
        models.append(visible()["model.safetensors"])
    assert models[0] != models[1]
    earlier = visible()
    os.rename("out", "earlier")
    for _ in victim.kills(line, lambda: shutil.copytree("earlier", "out", dirs_exist_ok=True)):
        found = visible()
        assert found == earlier or found.get("model.safetensors") in (None, models[0])
