"""Another build of the kernels, in a process of its own, standing in for `_kernels`.

That process may be emulated or sanitized. It runs this file, and needs only NumPy: models, oracles
and PyTorch stay in the process of the tests. Calls cross as pickles, and arrays are copied back.
"""

import importlib
import io
import pickle
import queue
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe

import numpy as np

N_CHANNELS = 2  # as many calls can be under way at once


def send(channel, message, refer):
    class Pickler(pickle.Pickler):
        persistent_id = staticmethod(refer)

    Pickler(file := io.BytesIO()).dump(message)
    channel.send_bytes(file.getvalue())


def receive(channel, resolve):
    class Unpickler(pickle.Unpickler):
        persistent_load = staticmethod(resolve)

    return Unpickler(io.BytesIO(channel.recv_bytes())).load()


class Remote:
    """One of the other process's objects. Number 0 is the module."""

    def __init__(self, channels, number):
        self.channels, self.number = channels, number

    def __getattr__(self, name):
        return lambda *arguments, **named: self.call(name, arguments, named)

    def call(self, *request):
        arrays = []

        def refer(value):
            if isinstance(value, np.ndarray):
                arrays.append(value)
                return value.tobytes(), value.dtype.str, value.shape
            return value.number if isinstance(value, Remote) else None

        channel = self.channels.get()
        try:
            send(channel, (self, *request), refer)
            result, afterwards = receive(channel, lambda number: Remote(self.channels, number))
        finally:
            self.channels.put(channel)
        for ours, theirs in zip(arrays, afterwards, strict=True):
            if ours.tobytes() != theirs.tobytes():
                ours[...] = theirs
        return result


@contextmanager
def start(python, folder, environment):
    """The module in `folder`, as `python` runs it. A sanitizer's report goes to stderr."""
    ours, theirs = zip(*(Pipe() for _ in range(N_CHANNELS)), strict=True)
    numbers = [channel.fileno() for channel in theirs]
    command = [python, __file__, folder, *map(str, numbers)]
    with subprocess.Popen(command, env=environment, pass_fds=numbers) as process:
        channels = queue.SimpleQueue()
        for near, far in zip(ours, theirs, strict=True):
            channels.put(near)
            far.close()
        try:
            yield Remote(channels, 0)
        finally:
            for channel in ours:
                channel.close()
    assert process.returncode == 0


def serve(channel, objects):
    arrays = []

    def resolve(reference):
        if isinstance(reference, int):
            return objects[reference]
        content, dtype, shape = reference
        # The copy is an allocation of its own, whose ends a sanitizer guards.
        arrays.append(np.frombuffer(content, dtype).reshape(shape).copy())
        return arrays[-1]

    def refer(value):
        if type(value).__module__ != "_kernels":
            return None
        objects[id(value)] = value
        return id(value)

    with channel, suppress(EOFError):
        while True:
            target, name, arguments, named = receive(channel, resolve)
            send(channel, (getattr(target, name)(*arguments, **named), arrays), refer)
            arrays.clear()


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    objects = {0: importlib.import_module("_kernels")}
    for number in sys.argv[2:]:
        threading.Thread(target=serve, args=(Connection(int(number)), objects)).start()
