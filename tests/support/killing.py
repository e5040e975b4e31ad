"""Runs commands in forks of one warm process, and kills them where it is told to.

It reads a JSON line for each run and answers with one. pytest's own process has too many threads
to be forked safely.
"""

import json
import os
import signal
import sys
import time
import traceback

from polyseme import cli
from polyseme.data.tables import chunks
from polyseme.pipelines.corpus import input_shards

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "fcntl.flock"}


def run(arguments):
    sys.argv = ["polyseme", *arguments]
    try:
        cli.main()
    except SystemExit as stop:
        return stop.code
    except BaseException:
        traceback.print_exc()
    return 1


def run_in_fork(arguments, before_change=None, after_seconds=0):
    """The exit status, the changes to files that were begun, and the CPU time."""
    theirs, ours = os.pipe()
    if (child := os.fork()) == 0:
        changes = []

        def watch(event, details):
            if event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
                if len(changes) == before_change:
                    os.kill(os.getpid(), signal.SIGKILL)
                changes.append(event)

        sys.addaudithook(watch)
        # SIGPROF ends a process as SIGKILL does, and its clock ignores the machine's load.
        signal.setitimer(signal.ITIMER_PROF, after_seconds)
        status = run(arguments)
        os.write(ours, json.dumps({"changes": changes, "seconds": time.process_time()}).encode())
        os._exit(status)
    os.close(ours)
    with open(theirs) as pipe:
        said = json.loads(pipe.read() or "{}")
    return {"status": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), **said}


if __name__ == "__main__":
    input_shards._SMALLEST, chunks._MOST_ROWS = 120, 30  # so that a small input has several shards
    os.fsync = lambda descriptor: None  # only a power cut would show it, and it is slow
    answers = os.fdopen(os.dup(1), "w")
    for line in sys.stdin:
        request = json.loads(line)
        os.chdir(request.pop("folder"))
        with open(request.pop("log"), "w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        warms = request.pop("warms")
        answer = {"status": run(**request)} if warms else run_in_fork(**request)
        print(json.dumps(answer), file=answers, flush=True)
