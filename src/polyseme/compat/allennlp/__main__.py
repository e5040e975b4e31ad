"""`python -m polyseme.compat.allennlp`, with the flags and the output of `allennlp elmo`."""

import argparse
import signal
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from polyseme.checkpoint.layout import model_files
from polyseme.compat.allennlp.dump import FORMATS, write_dump
from polyseme.compat.allennlp.embedder import DEFAULT_BATCH_SIZE, ElmoEmbedder
from polyseme.compat.allennlp.model_files import DEFAULT_OPTIONS_FILE, DEFAULT_WEIGHT_FILE
from polyseme.errors import PolysemeError
from polyseme.files import TextFile, check_outputs

_SECONDS_BETWEEN_LINES = 10


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m polyseme.compat.allennlp",
        description="Write the vectors of each line to an HDF5 file, as `allennlp elmo` did.",
    )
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
    add("--vocab-path", help="accepted, and not used")
    add("--include-package", action="append", help="accepted, and not used")
    return parser


def _run(args: argparse.Namespace) -> None:
    inputs = args.input_file, args.options_file, *model_files(args.weight_file)
    check_outputs([args.output_file], inputs=inputs)

    def embed(sentences: Iterable[list[str]]) -> Iterator[NDArray[Any]]:
        # The input has been checked by now, so a mistake in it costs no download.
        elmo = ElmoEmbedder(args.options_file, args.weight_file, args.cuda_device)
        redraws = sys.stderr.isatty() and not args.file_friendly_logging
        pause, end = (0.2, "\r") if redraws else (_SECONDS_BETWEEN_LINES, "\n")
        shown = time.monotonic()
        for count, layers in enumerate(elmo.embed_sentences(sentences, args.batch_size), start=1):
            yield layers
            if (redraws or args.file_friendly_logging) and time.monotonic() - shown > pause:
                print(f"{count:,} sentences", end=end, file=sys.stderr)
                shown = time.monotonic()

    write_dump(
        TextFile(args.input_file, encoding=args.encoding),
        args.output_file,
        embed,
        output_format=args.output_format,
        forget_sentences=args.forget_sentences,
        use_sentence_keys=args.use_sentence_keys,
    )
    print(f"Wrote the vectors to {args.output_file}.", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
        try:
            _run(args)
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except (PolysemeError, MemoryError) as error:
            is_ours = isinstance(error, PolysemeError)
            message = error if is_ours else "Out of memory. A smaller --batch-size needs less."
            print(f"error: {message}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    # Unwind as for Ctrl-C, so that the unfinished file is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
