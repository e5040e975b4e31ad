"""A frozen transformer encoder, and what it says of our words and sentences."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import snapshot_download
from torch import Tensor

from polyseme.errors import ModelError, UsageError
from polyseme.errors.arguments import argument
from polyseme.nn.quantized import quantize_linears
from polyseme.pretrain.corpus import Words
from polyseme.pretrain.distil.alignment import join_words, piece_weights
from polyseme.pretrain.distil.pooling import SentencePooling

_MOST_PIECES = 512  # of a sentence; words beyond them have no target
_BATCH_PIECES = {"cpu": 1024, "cuda": 65_536}
_LEAST_FILL = {"cpu": 0.85, "cuda": 0.5}  # a batch's shortest text over its longest
_MOST_UNKNOWN = 0.2
_SIGNATURE_VALUES = 64
_PROBE = [["The", "bank", "was", "closed", "."], ["The", "river", "is", "wide", "!"]]


class TeacherOutput(NamedTuple):
    sentences: Tensor  # (n_sentences, sentence dim) unit vectors
    words: Tensor  # (n_words, n_groups, dim): each group of layers, summed
    has_pieces: Tensor  # (n_words,)


class Teacher:
    """An encoder of `transformers`. On a CPU it runs in int8, to a cosine of 0.999.

    Args:
        name: `hf:owner/name`, `hf:owner/name@revision` or a folder.
        prompt: put before every text, in place of the one that the model's files give.
    """

    def __init__(self, name: str, device: torch.device, prompt: str | None = None) -> None:
        self.name, self._device = name, device
        try:
            with _quietly():
                self._load(_find_folder(name), prompt)
        except Exception as error:  # transformers raises errors of every type
            reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise ModelError(f"{name} can't serve as a teacher: {reason}.") from error

    def _load(self, folder: Path, prompt: str | None) -> None:
        self._pooling = SentencePooling(folder).to(self._device)
        self._prompt = self._pooling.prompt if prompt is None else prompt
        self._model = _load_encoder(folder).to(self._device)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, padding_side="right", truncation_side="right"
        )
        if not self._tokenizer.is_fast:
            raise ValueError("its tokenizer gives no offsets, so pieces can't be matched to words")
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer files")
        n_positions = getattr(self._model.config, "max_position_embeddings", None) or _MOST_PIECES
        # RoBERTa's positions start at 2.
        self._most_pieces = min(self._tokenizer.model_max_length, n_positions - 2, _MOST_PIECES)
        self._inspect()

    def _inspect(self) -> None:
        states = self._states(self._encode([join_words(words)[0] for words in _PROBE]))
        if len({layer.shape for layer in states}) > 1:
            raise ValueError("its layers differ in shape")
        if torch.allclose(states[-1][0, 0], states[-1][1, 0], atol=1e-6):
            raise ValueError("it reads only from left to right, and a teacher must be an encoder")
        self.n_layers = len(states) - 1
        if self._device.type == "cpu":
            quantize_linears(self._model)
        vector = self.read(_PROBE).sentences[0]
        self.sentence_dim, self.signature = len(vector), vector[:_SIGNATURE_VALUES].tolist()

    def check_language(self, sentences: Sequence[Words]) -> None:
        texts = [join_words(words)[0] for words in sentences]
        pieces = [piece for ids in self._encode(texts, markers=False)["input_ids"] for piece in ids]
        if (
            share := pieces.count(self._tokenizer.unk_token_id) / max(len(pieces), 1)
        ) > _MOST_UNKNOWN:
            raise ModelError(
                f"{self.name} can't serve as a teacher: {share:.0%} of this corpus's pieces are "
                "unknown to it. Choose a model of the corpus's language, or a multilingual one."
            )

    def read(
        self, sentences: Sequence[Words], groups: Sequence[Sequence[int]] = ()
    ) -> TeacherOutput:
        """`groups` are the layers to sum for each word, where 0 is the embeddings."""
        texts, spans = zip(*map(join_words, sentences), strict=True)
        encoded = self._encode([self._prompt + text for text in texts])
        vectors: dict[int, Tensor] = {}
        words, has_pieces = {}, {}
        for rows in self._batches(list(map(len, encoded["input_ids"]))):
            batch = {key: [values[row] for row in rows] for key, values in encoded.items()}
            states, mask = self._states(batch), _padded(batch["attention_mask"]).bool()
            offsets = _padded(batch["offset_mapping"]) - len(self._prompt)
            if self._prompt and not self._pooling.includes_prompt:
                mask &= (offsets[..., 1] > 0).cumsum(dim=1) > 0
            with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
                pooled = self._pooling(states[-1], mask.to(self._device))
                vectors.update(zip(rows, pooled, strict=True))
                if not groups:
                    continue
                weights = piece_weights([spans[row] for row in rows], offsets).to(self._device)
                chosen = (torch.stack([states[layer] for layer in group]) for group in groups)
                sums = torch.cat([layers.sum(dim=0) for layers in chosen], dim=2)
                for row, own, shares in zip(rows, weights @ sums, weights, strict=True):
                    words[row] = own[: len(spans[row])].unflatten(1, (len(groups), -1))
                    has_pieces[row] = shares[: len(spans[row])].any(dim=1)
        return TeacherOutput(
            torch.stack([vectors[row] for row in range(len(texts))]),
            *(
                torch.cat([parts[row] for row in sorted(parts)] or [torch.zeros(0)])
                for parts in (words, has_pieces)
            ),
        )

    def _encode(self, texts: list[str], *, markers: bool = True) -> Any:
        return self._tokenizer(
            [text.encode(errors="replace").decode() for text in texts],  # no lone surrogates
            add_special_tokens=markers,
            truncation=True,
            max_length=self._most_pieces,
            return_offsets_mapping=True,
            return_attention_mask=True,
            return_token_type_ids=False,
            split_special_tokens=True,
        )

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """Texts of like length, so that little work goes to padding."""
        most, fill = _BATCH_PIECES[self._device.type], _LEAST_FILL[self._device.type]
        rows: list[int] = []
        for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
            if rows and (
                lengths[row] < fill * lengths[rows[0]] or len(rows) * lengths[rows[0]] >= most
            ):
                yield rows
                rows = []
            rows.append(row)
        yield rows

    def _states(self, batch: Any) -> list[Tensor]:
        """Every layer's (n_texts, n_pieces, dim), in float32."""
        ids = _padded(batch["input_ids"], self._tokenizer.pad_token_id or 0).to(self._device)
        mask = _padded(batch["attention_mask"]).to(self._device)
        narrows = self._device.type == "cuda" and torch.is_autocast_enabled("cuda")
        with torch.no_grad(), torch.autocast(self._device.type, torch.bfloat16, enabled=narrows):
            found = self._model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        return [layer.float() for layer in (*found.hidden_states[:-1], found.last_hidden_state)]


class Teachers(NamedTuple):
    words: Teacher
    sentences: list[Teacher]  # may include the first

    def signatures(self) -> list[list[float]]:
        """Part of each one's vector for a fixed sentence, which tells it from other models."""
        return [teacher.signature for teacher in (self.words, *self.sentences)]

    def match(self, signatures: Sequence[Sequence[float]]) -> bool:
        """Another CPU or a GPU rounds differently, so the values need only be close."""
        ours = self.signatures()
        return list(map(len, ours)) == list(map(len, signatures)) and all(
            math.dist(one, other) < 0.2 * math.hypot(*one)
            for one, other in zip(ours, signatures, strict=True)
        )


def load_teachers(
    name: str, sentence_names: Sequence[str], prompts: Sequence[str], device: torch.device
) -> Teachers:
    """A model that teaches both words and sentences is loaded, and run, only once."""
    sentence_names = sentence_names or [name]
    if prompts and len(prompts) != len(sentence_names):
        raise UsageError(
            f"Give {argument('teacher_prompt')} once for each of the {len(sentence_names)} "
            "sentence teachers, in their order, or not at all."
        )
    sentences = [
        Teacher(own, device, prompt) for own, prompt in zip_longest(sentence_names, prompts)
    ]
    words = next((teacher for teacher in sentences if teacher.name == name), None)
    return Teachers(words or Teacher(name, device), sentences)


def _padded(rows: Sequence[Sequence[Any]], value: int = 0) -> Tensor:
    tensors = [torch.tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value)


def _find_folder(name: str) -> Path:
    if not (match := re.fullmatch(r"hf:([^/@]+/[^/@]+)(?:@(.+))?", name)):
        if not (folder := Path(name).expanduser()).is_dir():
            raise ValueError("it is neither a folder nor of the form hf:OWNER/NAME")
        return folder
    repository, revision = match.groups()
    patterns = ["*.json", "*.txt", "*.model"]
    for weights in "*model*.safetensors", "pytorch_model*.bin":
        patterns.append(weights)
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
        if any(folder.glob(weights)):
            break
    return folder


def _load_encoder(folder: Path) -> Any:
    if not (folder / "config.json").is_file():
        raise ValueError("it has no config.json, so it is not a model of `transformers`")
    model, report = transformers.AutoModel.from_pretrained(
        folder, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
    )
    unused = ("pooler.", "decoder.")
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise ValueError(f"its files lack the weights {missing[0]}")
    return (model.get_encoder() if model.config.is_encoder_decoder else model).eval()


@contextmanager
def _quietly() -> Iterator[None]:
    """transformers lists every weight of a model's task head that the bare encoder leaves out."""
    logs = transformers.logging
    level, had_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(level)
        if had_bars:
            logs.enable_progress_bar()
