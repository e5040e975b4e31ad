"""One system of `shipping.py` in a process of its own, which imports only what it needs.

python shipping_worker.py polyseme-PRECISION|bert|spacy MODEL first|all SENTENCES.json
python shipping_worker.py export-bert NAME FOLDER
"""

import json
import os
import re
import sys
import time
from pathlib import Path

BERT_BATCH = 32


def load_polyseme(path: str, precision: str):
    from polyseme import tasks

    model = tasks.load(path, precision=precision)
    return lambda texts: [
        [(own["start"], own["end"], own["label"]) for own in answer["entities"]]
        for answer in model.predict(texts)
    ]


def load_spacy(path: str):
    sys.modules["torch"] = None  # Thinc would import it, which slows a start that doesn't need it
    import spacy
    from spacy.tokens import Doc

    nlp = spacy.load(path)

    def predict(texts):
        docs = nlp.pipe(own if isinstance(own, str) else Doc(nlp.vocab, own) for own in texts)
        return [[(e.start_char, e.end_char, e.label_) for e in doc.ents] for doc in docs]

    return predict


def load_bert(path: str):
    """Batches of like lengths. A word, between spaces, gets its first piece's tag."""
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    from polyseme.metrics.spans import spans_of

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(Path(path, "int8.onnx"), options)
    tokenizer = Tokenizer.from_file(f"{path}/tokenizer.json")
    names = json.loads(Path(path, "config.json").read_text())["id2label"]

    def predict(texts):
        words = [list(re.finditer(r"\S+", text)) for text in texts]
        encoded = tokenizer.encode_batch(
            [[w[0] for w in own] for own in words], is_pretokenized=True
        )
        order, found = sorted(range(len(texts)), key=lambda at: len(encoded[at])), {}
        for start in range(0, len(order), BERT_BATCH):
            rows = order[start : start + BERT_BATCH]
            ids = np.zeros((len(rows), len(encoded[rows[-1]])), np.int64)
            for row, at in enumerate(rows):
                ids[row, : len(encoded[at])] = encoded[at].ids
            (logits,) = session.run(None, {"ids": ids, "mask": (ids > 0).astype(np.int64)})
            for at, best in zip(rows, logits.argmax(axis=2).tolist(), strict=True):
                firsts = dict(reversed(list(zip(encoded[at].word_ids, best, strict=False))))
                tags = (
                    names[str(firsts[n])] if n in firsts else "O" for n in range(len(words[at]))
                )
                found[at] = [
                    (words[at][a].start(), words[at][b - 1].end(), label)
                    for a, b, label in spans_of(tags)
                ]
        return [found[at] for at in range(len(texts))]

    return predict


def export_bert(name: str, folder: str) -> None:
    """With ONNX Runtime's fusions for BERT, and then its dynamic quantisation."""
    import onnx
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    model = AutoModelForTokenClassification.from_pretrained(name, attn_implementation="eager")
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    model.config.save_pretrained(folder)

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, mask):
            x = self.model.bert.embeddings(input_ids=ids, token_type_ids=torch.zeros_like(ids))
            hidden = self.model.bert.encoder(x, (1.0 - mask[:, None, None].float()) * -10000.0)
            return self.model.classifier(hidden[0])

    ones, axes = torch.ones(2, 5, dtype=torch.long), {0: "batch", 1: "time"}
    torch.onnx.export(
        Logits().eval(),
        (ones, ones.clone()),
        wide := f"{folder}/float32.onnx",
        input_names=["ids", "mask"],
        output_names=["logits"],
        dynamic_axes=dict.fromkeys(["ids", "mask", "logits"], axes),
        opset_version=17,
        dynamo=False,
    )
    fused = optimize_model(wide, "bert", opt_level=0)
    fused.save_model_to_file(wide)
    print({name: n for name, n in fused.get_fused_operator_statistics().items() if n})
    quantize_dynamic(
        wide,
        f"{folder}/int8.onnx",
        weight_type=QuantType.QInt8,
        per_channel=True,
        reduce_range=True,  # or products saturate on a CPU without VNNI
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    Path(wide).unlink()


def peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(system: str, path: str, what: str, sentences_file: str) -> dict:
    name, *precision = system.split("-")
    load = {"polyseme": load_polyseme, "bert": load_bert, "spacy": load_spacy}[name]
    predict = load(path, *precision)
    predict(["Mary Shelley lived in Rome."])
    if what == "first":
        return {"megabytes": peak_megabytes()}
    sentences = json.loads(Path(sentences_file).read_text())
    started = time.process_time()
    found = predict([" ".join(words) for words in sentences])
    figures = {"seconds": time.process_time() - started, "megabytes": peak_megabytes()}
    # F1 is on the corpus's own tokens, which BERT's were already.
    return figures | {"spans": found if name == "bert" else predict(sentences)}


if __name__ == "__main__":
    if sys.argv[1] == "export-bert":
        export_bert(*sys.argv[2:])
    else:
        print(json.dumps(measure(*sys.argv[1:])))
