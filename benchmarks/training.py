"""Training at `mini` size: our whole steps, beside AllenNLP's biLM alone.

Each round runs everyone once, AllenNLP at another batch size each time, and the best round counts.
"""

import json
import shutil
import sys
from pathlib import Path

import harness
from harness import WORK

from polyseme.engine import choose_isa, instruction_sets

BATCH_SIZES = (64, 128, 256)
PEER_TOKENS = 40_000
N_STEPS = 100
RUN = WORK / "training"


def our_rate(corpus: Path, precision: str, threads: int) -> float:
    """Every step of a run of the command, reading of batches and checkpoints included."""
    shutil.rmtree(RUN, ignore_errors=True)
    flags = [f"--precision={precision}", f"--threads={threads}", f"--max-steps={N_STEPS}"]
    command = [sys.executable, "-m", "polyseme", "pretrain", corpus, "--pretokenized", "-o", RUN]
    harness.run_quietly([*command, *flags], is_peer=False)
    last = json.loads((RUN / "log.jsonl").read_text().splitlines()[-1])
    return float(last["tokens"] / last["seconds"])


def peer_rate(sentences: Path, batch_size: int, threads: int) -> float:
    model = harness.find_model("mini", for_peer=True)
    worker = Path(__file__).with_name("training_worker.py")
    command = [harness.peer_python("allennlp"), worker, model, sentences, batch_size, threads]
    return float(harness.run_quietly(command, is_peer=True).split()[-1])


def main() -> None:
    # A shard is enough for a full vocabulary.
    parser = harness.argument_parser("Time training beside AllenNLP's biLM.", corpus=harness.SHARD)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    sentences = WORK / "training-sentences.json"
    sentences.write_text(json.dumps(harness.read_sentences(args.corpus, PEER_TOKENS)))

    precisions = [name for name in instruction_sets()[choose_isa()] if name != "int8"]
    rates: dict[str, list[float]] = {name: [] for name in ("AllenNLP", *precisions)}
    for batch_size in BATCH_SIZES:
        for precision in precisions:
            rates[precision].append(our_rate(args.corpus, precision, args.threads))
        rates["AllenNLP"].append(peer_rate(sentences, batch_size, args.threads))
        harness.log(", ".join(f"{name} {found[-1]:,.0f}" for name, found in rates.items()))

    peer = max(rates.pop("AllenNLP"))
    rows = [["AllenNLP's biLM alone, float32", f"{peer:,.0f}"]]
    for name, found in rates.items():
        figure = f"{max(found):,.0f} (**{max(found) / peer:.1f}x**)"
        rows.append([f"polyseme's whole steps, {name}", figure])
    print(f"{harness.describe_machine()}; {args.threads} threads\n")
    harness.print_table(["Training `mini`", "Tokens a second"], rows)


if __name__ == "__main__":
    main()
