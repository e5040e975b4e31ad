"""Run one model of `comparison.py`, in a process of its own.

A job's result goes to stdout as JSON. Every model returns NumPy arrays.
"""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from worker import LATENCY_SENTENCES, LATENCY_TOKENS, Sentences, seconds

# Ids and a mask, both (batch, time), give a (batch, time, dim) array for each layer.
Forward = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
# A sentence's number, its vectors (n_layers, n_rows, dim), and the word that each row is part of.
Embedded = tuple[int, np.ndarray, Sequence[int | None]]

STATIC_DIM, SIF = 256, 1e-4  # model2vec's defaults


class Elmo:
    def __init__(self, model: str, threads: int, precision: str) -> None:
        import polyseme

        self._elmo = polyseme.load(model, precision=precision, threads=threads)
        self.encode = self._elmo.encode

    def embed_words(self, sentences: Sentences) -> Iterator[Embedded]:
        for number, layers in enumerate(self._elmo.stream(sentences)):
            yield number, layers, range(layers.shape[1])


class Transformer:
    """Pads a batch only to its longest sentence, after sorting by the number of word pieces."""

    def __init__(self, folder: Path, forward: Forward, batch_size: int) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._forward, self._batch_size = forward, batch_size

    def encode(self, texts: list[str]) -> np.ndarray:
        """The mean of the last layer, as sentence-transformers pools MiniLM."""
        encodings, means = self._tokenizer.encode_batch_fast(texts), {}
        for numbers, layers in self._batches(encodings):
            for number, rows in zip(numbers, layers[-1], strict=True):
                means[number] = rows[: len(encodings[number])].mean(axis=0)
        return np.stack([means[number] for number in range(len(texts))])

    def embed_words(self, sentences: Sentences) -> Iterator[Embedded]:
        encodings = self._tokenizer.encode_batch(sentences, is_pretokenized=True)
        for numbers, layers in self._batches(encodings):
            for number, own in zip(numbers, np.stack(layers, axis=1), strict=True):
                yield number, own[:, : len(encodings[number])], encodings[number].word_ids

    def _batches(self, encodings: list) -> Iterator[tuple[list[int], Sequence[np.ndarray]]]:
        order = sorted(range(len(encodings)), key=lambda number: -len(encodings[number]))
        for start in range(0, len(order), self._batch_size):
            numbers = order[start : start + self._batch_size]
            ids, mask = np.zeros((2, len(numbers), len(encodings[numbers[0]])), dtype=np.int64)
            for row, number in enumerate(numbers):
                n_pieces = len(encodings[number])
                ids[row, :n_pieces], mask[row, :n_pieces] = encodings[number].ids, 1
            yield numbers, self._forward(ids, mask)


def load_torch(folder: Path, threads: int) -> Forward:
    import torch
    from transformers import AutoModel

    torch.set_num_threads(threads)
    model = AutoModel.from_pretrained(folder, output_hidden_states=True).eval()

    @torch.inference_mode()
    def forward(ids: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
        found = model(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask))
        return [layer.numpy() for layer in found.hidden_states]

    return forward


def load_onnx(graph: Path, threads: int) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options)
    return lambda ids, mask: session.run(
        None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    )


def load_static(folder: Path, threads: int) -> Forward:
    """model2vec's method: each piece alone through the teacher, principal components, and the
    weights of smooth inverse frequency, with Zipf's law over the pieces' order for frequencies."""
    if not (path := folder / "static.npy").exists():
        vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
        pieces = np.array(sorted(n for piece, n in vocabulary.items() if piece[0] != "["))
        ids = np.stack(np.broadcast_arrays(vocabulary["[CLS]"], pieces, vocabulary["[SEP]"]), 1)
        forward = load_torch(folder, threads)
        batches = np.array_split(ids, len(ids) // 256)
        vectors = np.concatenate([forward(x, np.ones_like(x))[-1].mean(axis=1) for x in batches])
        vectors -= vectors.mean(axis=0)
        axes = np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -STATIC_DIM:]
        zipf = 1 / np.arange(2, len(pieces) + 2)
        table = np.zeros((len(vocabulary), STATIC_DIM), np.float32)
        table[pieces] = vectors @ axes * (SIF / (SIF + zipf / zipf.sum()))[:, None]
        np.save(path, table)
    table = np.load(path)
    return lambda ids, mask: [table[ids]]


def load(args: argparse.Namespace) -> Elmo | Transformer:
    if args.runtime == "polyseme":
        return Elmo(args.model, args.threads, args.variant)
    folder = Path(args.model)
    loader, place = {
        "transformers": (load_torch, folder),
        "onnxruntime": (load_onnx, folder / args.variant),
        "static": (load_static, folder),
    }[args.runtime]
    return Transformer(folder, loader(place, args.threads), args.batch_size)


def time_model(fresh: Callable[[], Elmo | Transformer], sentences: Sentences) -> dict[str, float]:
    """From strings to sentence vectors. Each figure gets a new model, which has cached no word."""

    def warmed() -> Callable:
        (encode := fresh().encode)(["warming " * LATENCY_TOKENS])
        return encode

    rate = sum(map(len, sentences)) / seconds(warmed(), list(map(" ".join, sentences)))
    lone = [" ".join(words) for words in sentences if len(words) == LATENCY_TOKENS]
    encode = warmed()
    latency = statistics.median(seconds(encode, [text]) for text in lone[:LATENCY_SENTENCES])
    return {"throughput": rate, "latency": latency}


def save_vectors(model: Elmo | Transformer, sentences: Sentences, path: Path) -> dict[str, object]:
    """Write (n_rows, n_layers, dim) in float16, and say which rows each sentence and word has."""
    n_rows, whole, parts = 0, {}, {}
    with path.open("wb") as file:
        for number, layers, owners in model.embed_words(sentences):
            file.write(layers.swapaxes(0, 1).astype(np.float16).tobytes())
            rows: list[list[int]] = [[] for _ in sentences[number]]
            for row, word in enumerate(owners, start=n_rows):
                if word is not None:
                    rows[word].append(row)
            # A word of invisible characters has no pieces, and gets the opening marker's row.
            parts[number] = [(own[0], own[-1] + 1) if own else (n_rows, n_rows + 1) for own in rows]
            whole[number] = n_rows, (n_rows := n_rows + len(owners))
    return {
        "shape": (n_rows, len(layers), layers.shape[2]),
        "sentences": [whole[number] for number in sorted(whole)],
        "words": [span for number in sorted(parts) for span in parts[number]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=("polyseme", "transformers", "onnxruntime", "static"))
    parser.add_argument("model", help="a name for polyseme, or a peer's folder")
    parser.add_argument("variant", help="polyseme's precision, or ONNX Runtime's graph")
    parser.add_argument("sentences", type=Path, help="JSON: a list of words for each")
    parser.add_argument("--batch-size", type=int, default=16, help="a transformer's")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--vectors", type=Path, help="write them here, and time nothing")
    parser.add_argument("--pooled", type=Path, help="or write each sentence's one vector here")
    args = parser.parse_args()
    sentences = json.loads(args.sentences.read_text(encoding="utf-8"))
    if args.vectors:
        print(json.dumps(save_vectors(load(args), sentences, args.vectors)))
    elif args.pooled:
        np.save(args.pooled, load(args).encode(list(map(" ".join, sentences))))
        print("{}")
    else:
        print(json.dumps(time_model(partial(load, args), sentences)))


if __name__ == "__main__":
    main()
