"""Time AllenNLP's biLM, forward and backward with no softmax and no optimiser, in its environment.

python training_worker.py MODEL SENTENCES.json BATCH_SIZE THREADS
"""

import json
import sys
import time
from pathlib import Path

import allennlp_shim  # noqa: F401
import torch
from allennlp.modules.elmo import _ElmoBiLm, batch_to_ids


def main() -> None:
    model, sentences_file, batch_size, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    bilm = _ElmoBiLm(f"{model}/options.json", f"{model}/weights.hdf5", requires_grad=True)
    # Sorted, so that little is padding, and spelt before the clock starts.
    sentences = sorted(json.loads(Path(sentences_file).read_text(encoding="utf-8")), key=len)
    starts = range(0, len(sentences), int(batch_size))
    batches = [batch_to_ids(sentences[start : start + int(batch_size)]) for start in starts]

    def step(ids: torch.Tensor) -> None:
        bilm.zero_grad()
        bilm(ids)["activations"][-1].sum().backward()

    step(batches[-1])  # the largest, so that its memory is in place
    began = time.perf_counter()
    for ids in batches:
        step(ids)
    print(sum(map(len, sentences)) / (time.perf_counter() - began))


if __name__ == "__main__":
    main()
