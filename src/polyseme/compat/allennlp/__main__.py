"""`python -m polyseme.compat.allennlp`, with the flags and the output of `allennlp elmo`."""

import argparse
import sys
import time
from collections.abc import Sequence
from typing import Any

from polyseme.cli.terminal import progress_bars, reporting, say
from polyseme.errors import UsageError
from polyseme.progress import Progress

_SECONDS_BETWEEN_LINES = 10


class _StoreOnce(argparse.Action):
    """argparse would keep only the last of a repeated flag."""

    _is_given = False

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if self._is_given:
            raise UsageError(f"{flag} was given more than once. Give it once.")
        self._is_given = True
        setattr(namespace, self.dest, value)


def _parser() -> argparse.ArgumentParser:
    from polyseme.compat.allennlp.dump import FORMATS
    from polyseme.compat.allennlp.embedder import DEFAULT_BATCH_SIZE
    from polyseme.compat.allennlp.model_files import DEFAULT_OPTIONS_FILE, DEFAULT_WEIGHT_FILE

    parser = argparse.ArgumentParser(
        prog="python -m polyseme.compat.allennlp",
        description="Write the vectors of each line to an HDF5 file, as `allennlp elmo` did.",
    )
    parser.register("action", None, _StoreOnce)
    add = parser.add_argument
    add("input_file", help="a sentence on each line, with spaces between its tokens")
    add("output_file", help="the HDF5 file to write")
    formats = parser.add_mutually_exclusive_group(required=True)
    for name, what in zip(FORMATS, ("every layer", "the top layer", "their mean"), strict=True):
        formats.add_argument(
            f"--{name}", dest="output_format", action="store_const", const=name, help=what
        )
    add("--options-file", default=DEFAULT_OPTIONS_FILE, help="a path or a URL")
    add("--weight-file", default=DEFAULT_WEIGHT_FILE, help="a path, a URL or a model's name")
    add("--batch-size", type=int, default=DEFAULT_BATCH_SIZE, help="sentences in a batch")
    add("--cuda-device", type=int, default=-1, help="a GPU's number, or -1 for the CPU")
    add("--encoding", help="the input's encoding, where it is guessed wrongly")
    add("--forget-sentences", action="store_true", help="leave out sentence_to_index")
    add("--use-sentence-keys", action="store_true", help="name each dataset by its sentence")
    add("--file-friendly-logging", action="store_true", help="show progress on separate lines")
    add("--overwrite", action="store_true", help="replace a file that this command did not write")
    add("--vocab-path", help="accepted, and not used")
    add("--include-package", action="append", help="accepted, and not used")
    return parser


def _run(args: argparse.Namespace) -> None:
    from polyseme.checkpoint.layout import model_files
    from polyseme.compat.allennlp.dump import DUMP, read_sentences, write_dump
    from polyseme.compat.allennlp.embedder import ElmoEmbedder
    from polyseme.files import TextFile, guard_outputs

    inputs = args.input_file, args.options_file, *model_files(args.weight_file)
    guard_outputs((args.output_file, DUMP), inputs=inputs, overwrite=args.overwrite)
    lines = TextFile(args.input_file, encoding=args.encoding)
    sentences = read_sentences(lines, are_keys=args.use_sentence_keys)  # before any download
    elmo = ElmoEmbedder(args.options_file, args.weight_file, args.cuda_device)
    with progress_bars(is_wanted=not args.file_friendly_logging) as progress:
        write_dump(
            args.output_file,
            sentences,
            elmo.embed_sentences(map(str.split, sentences), args.batch_size),
            output_format=args.output_format,
            forget_sentences=args.forget_sentences,
            use_sentence_keys=args.use_sentence_keys,
            progress=_ProgressLines() if args.file_friendly_logging else progress,
        )
    say(f"Wrote the vectors to {args.output_file}.")


class _ProgressLines:
    def __init__(self) -> None:
        self._shown = time.monotonic()

    def __call__(self, update: Progress) -> None:
        if time.monotonic() - self._shown > _SECONDS_BETWEEN_LINES:
            say(f"{update.done:,} sentences")
            self._shown = time.monotonic()


def main(arguments: Sequence[str] | None = None) -> int:
    with reporting():  # the library is imported in here, so that Ctrl-C is handled meanwhile
        try:
            _run(_parser().parse_args(arguments))
        except MemoryError as error:
            error.add_note("A smaller --batch-size needs less.")
            raise
    return 0


if __name__ == "__main__":
    sys.exit(main())
