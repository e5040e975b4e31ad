"""How the processes of a shared run end."""

import json
import sys
from pathlib import Path

import pytest
from support.jobs import torchrun
from support.teachers import write_teacher

SCRIPT = """
import json, os, sys
from pathlib import Path
from polyseme.pretrain import pretrain

def save_threads(moment):
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    Path(f"{moment}-{os.environ['RANK']}.json").write_text(json.dumps(names))

pretrain(
    sys.argv[1], "run", size="tiny", max_steps=2, batch_size=4, **json.loads(sys.argv[2]),
    on_start=lambda summary: save_threads("during"),
)
save_threads("after")
"""


def gloo_threads(path):
    return [name for name in json.loads(Path(path).read_text()) if "gloo" in name]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads in /proc")
@pytest.mark.slow
@pytest.mark.parametrize("has_teacher", [False, True])
def test_no_thread_of_the_process_group_outlives_the_run(corpus, has_teacher):
    """One that frees a tensor while Python shuts down aborts its process."""
    settings = {"teacher": str(write_teacher("teacher"))} if has_teacher else {}
    Path("train.py").write_text(SCRIPT)
    torchrun("train.py", corpus, json.dumps(settings))
    assert gloo_threads("during-0.json")
    assert gloo_threads("after-0.json") == gloo_threads("after-1.json") == []
