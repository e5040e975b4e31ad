"""Tiny transformers with seeded weights, saved as `transformers` saves them."""

import json
import string
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from support import grammar_text

MARKERS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}


def write_teacher(folder, *, seed=0, family="Bert"):
    """Its pieces are the test grammar's words, and letters for any other word."""
    letters = [prefix + letter for letter in string.ascii_lowercase + "':" for prefix in ("", "##")]
    pieces = dict.fromkeys([*MARKERS.values(), *letters, *sorted(set(grammar_text(500).split()))])
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **MARKERS).save_pretrained(
        folder
    )
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(pieces),
        hidden_size=24,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=48,
        max_position_embeddings=40,
        initializer_range=0.2,
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    return Path(folder)


def describe_pooling(folder, *, prompt=None, more=(), **pooling):
    """Add the files of sentence-transformers."""
    kinds = ["Transformer", "Pooling", *more]
    modules = [{"path": kind, "type": f"sentence_transformers.models.{kind}"} for kind in kinds]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "Pooling").mkdir()
    (folder / "Pooling" / "config.json").write_text(json.dumps(pooling))
    settings = {"prompts": {"query": prompt} if prompt else {}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
    return folder
