"""Throughput beside AllenNLP on one GPU. Both run on this interpreter's PyTorch."""

import importlib.util
import json
import os
import statistics
import sys

import harness
import torch

N_TOKENS = 200_000
PEER_BATCH_SIZES = (512, 1024)


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--size", default="original")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    model = harness.find_model(args.size, for_peer=True)
    sentences = harness.WORK / "gpu-sentences.json"
    sentences.write_text(json.dumps(harness.read_sentences(args.corpus, N_TOKENS)))
    is_installed = importlib.util.find_spec("allennlp")
    path = {} if is_installed else {"PYTHONPATH": str(harness.allennlp_folder())}

    def rates(system: str, batch_size: int) -> list[float]:
        command = [sys.executable, harness.ROOT / "benchmarks" / "worker.py", system, "passes"]
        command += [model, sentences, "--device", "cuda", "--batch-size", batch_size]
        is_peer = system == "allennlp"
        said = harness.run_quietly(
            [*command, "--threads", os.cpu_count()], is_peer=is_peer, **(path if is_peer else {})
        )
        return json.loads(said.splitlines()[-1])

    systems = [*(("allennlp", n) for n in PEER_BATCH_SIZES), ("float32", 1), ("bfloat16", 1)]
    rounds = [{system: rates(*system) for system in systems} for _ in range(args.rounds)]
    medians = {
        system: [
            statistics.median(found[system][0] for found in rounds),
            statistics.median(rate for found in rounds for rate in found[system][1:]),
        ]
        for system in systems
    }
    peer = [max(medians[system][at] for system in systems[:-2]) for at in (0, 1)]
    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}; {os.cpu_count()} CPUs\n")
    harness.print_table(
        [f"`{args.size}`, tokens a second", "First pass", "Later passes"],
        (
            [
                f"AllenNLP, batches of {n}" if system == "allennlp" else f"polyseme, {system}",
                *(
                    f"{rate:,.0f} ({rate / best:.1f}x)"
                    for rate, best in zip(own, peer, strict=True)
                ),
            ]
            for (system, n), own in medians.items()
        ),
    )


if __name__ == "__main__":
    main()
