"""Write the text for distilling `base`: shards of both corpora, less every evaluation sentence."""

import csv
import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import harness

N_SHARDS = 11  # of each corpus, so that everyday English is half of the text
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def normalised(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", text.lower())


def evaluation_sentences(data: Path) -> Iterator[str]:
    """Those of the reported sets that one corpus or the other wasn't already cleared of."""
    for pattern, n_texts in ("stsb/*.csv.gz", 2), ("banking77/*.csv.gz", 1):
        for path in data.glob(pattern):
            with harness.open_text(path) as file:
                yield from (text for row in csv.reader(file) for text in row[:n_texts])
    for split in harness.TREC:
        yield from (text for _, text in harness.read_trec(data, split))
    for path in data.glob("snli/*.jsonl.gz"):
        with harness.open_text(path) as file:
            yield from (row[f"sentence{n}"] for row in map(json.loads, file) for n in (1, 2))
    for path in data.glob("conll2003/*.gz"):
        with harness.open_text(path) as file:
            blocks = file.read().split("\n\n")
        yield from (" ".join(re.findall(r"(?m)^\S+", block)) for block in blocks)
    for name in "semcor", "ALL":
        with harness.open_text(harness.find_data(data, f"wsd/{name}/{name}.data.xml.gz")) as file:
            sentences = ElementTree.parse(file).iter("sentence")
        yield from ("".join(sentence.itertext()) for sentence in sentences)


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("output", type=Path, help="a folder")
    args = parser.parse_args()
    excluded = set(map(normalised, evaluation_sentences(args.data)))
    args.output.mkdir(parents=True, exist_ok=True)
    for corpus in "corpus", "everyday":
        n_dropped = 0
        with gzip.open(args.output / f"{corpus}.txt.gz", "wt", 1, encoding="utf-8") as output:
            for shard in range(N_SHARDS):
                path = harness.find_data(args.data, f"{corpus}/train-{shard:02}.txt.xz")
                with harness.open_text(path) as file:
                    for line in file:
                        if normalised(line) in excluded:
                            n_dropped += 1
                        else:
                            output.write(line)
        print(f"{corpus}: dropped {n_dropped:,} sentences")


if __name__ == "__main__":
    main()
