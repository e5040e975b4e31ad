"""The `polyseme` command."""

import gc

from polyseme.cli.terminal import reporting


def main() -> None:
    gc.set_threshold(20_000)  # imports and tokens make many objects, and hardly any cycles
    with reporting():
        from polyseme.cli.app import app  # here, so that Ctrl-C during the import is handled too

        app(prog_name="polyseme")
