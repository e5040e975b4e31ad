"""The time and memory of `polyseme similar` on a million stored vectors."""

import csv
import tempfile
from dataclasses import replace
from pathlib import Path

import harness
import numpy as np

from polyseme.data.outputs.reading import read_record
from polyseme.defaults import DEFAULT_MODEL
from polyseme.pipelines import embed_corpus

N_DISTINCT = 500
QUERY = "The team won the final."


def write_inputs(folder: Path, texts: list[str], model: str, n_copies: int) -> None:
    """The same texts again and again, since speed doesn't depend on the vectors' values."""
    lines = "".join(f"{text}\n" for text in texts)
    (folder / "few.txt").write_text(lines, "utf-8")
    embed_corpus(folder / "few.txt", folder / "few.npy", model=model, pool="mean")
    vectors, record = np.load(folder / "few.npy"), read_record(folder / "few.npy")
    n_rows = n_copies * len(texts)
    with (folder / "all.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows, vectors.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines([vectors.tobytes()] * n_copies)
        file.write(replace(record, n_rows=n_rows).to_json().encode())
    (folder / "all.txt").write_text(lines * n_copies, "utf-8")
    with (folder / "all.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts * n_copies)])


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--rows", type=int, default=1_000_000)
    args = parser.parse_args()
    print(f"{harness.describe_machine()}\n")
    texts = [" ".join(words) for words in harness.read_sentences(args.corpus, 30 * N_DISTINCT)]
    rows = []
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), texts[:N_DISTINCT], args.model, args.rows // N_DISTINCT)
        for corpus in "all.txt", "all.csv":
            flags = "--vectors", folder / "all.npy", "--model", args.model
            _, seconds, megabytes = harness.measure_polyseme(
                "similar", QUERY, folder / corpus, *flags
            )
            rows.append([corpus[4:].upper(), f"{seconds:.1f}", f"{megabytes:.0f}"])
    harness.print_table([f"{args.rows:,} texts in", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
