"""A biLM in ONNX gives the engine's vectors, for words that are spelt as the manual says."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import REFERENCE, SENTENCES, assert_close, random_checkpoint

import polyseme
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.defaults import DEFAULT_MODEL

GUIDE = Path(__file__).parents[2] / "docs/guides/shipping.md"
SIZES = sorted(path.stem for path in (REFERENCE / "golden").glob("*.npz"))
TOLERANCE = 1e-4  # that the manual promises


def assert_agrees(source, sentences=SENTENCES):
    (code,) = re.findall(r"^def spell\(.*?(?=^\S)", GUIDE.read_text("utf-8"), re.M | re.S)
    exec(code, scope := {"np": np})
    session = onnxruntime.InferenceSession(polyseme.convert(source, "bilm.onnx"))
    header = json.loads(session.get_modelmeta().custom_metadata_map["polyseme"])
    elmo = polyseme.load(source, threads=1)
    for batch in [*sentences, []], [sentences[0][:1]]:
        layers, pooled = session.run(None, scope["spell"](batch, header))
        rows = [layers[:, row, : len(words)] for row, words in enumerate(batch)]
        assert_close(rows, elmo.embed(batch), TOLERANCE)
        assert_close([pooled], [elmo.encode(batch)], TOLERANCE)
        assert not any(layers[:, row, len(words) :].any() for row, words in enumerate(batch))


@pytest.mark.parametrize("size", SIZES)
def test_every_reference_shape(seeded, size):
    assert_agrees(seeded(size))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["default", "small"])
def test_the_default_model_and_a_published_shape(seeded, name):
    assert_agrees(DEFAULT_MODEL if name == "default" else seeded(name))


@pytest.mark.parametrize("name", ["elmoformanylangs/char-only", "elmoformanylangs/word-char"])
def test_an_alphabet_and_a_table_of_words(name):
    sentences = json.loads((REFERENCE / "elmoformanylangs/sentences.json").read_bytes())
    assert_agrees(REFERENCE / name, sentences["sentences"])


@pytest.mark.parametrize("cnn", ["small", None])
def test_a_table_of_words_in_lower_case(cnn):
    checkpoint = replace(random_checkpoint(cnn, word_dim=6), lowercases_words=True)
    write_checkpoint(checkpoint, Path("m.safetensors"))
    assert_agrees("m.safetensors", [["W1", "w2", "other", "abcdefg"], ["abcdefghijk"]])


def test_a_sentence_map():
    assert_agrees(REFERENCE / "bilm-v2.safetensors")
    onnx.checker.check_model("bilm.onnx", full_check=True)


def test_the_command_replaces_only_its_own_output(command, tiny):
    for _ in range(2):
        assert command("convert", tiny, "m.onnx", "--to", "onnx").status == 0
    command("convert", tiny, "m.h5", "--to", "onnx").assert_error("hdf5 format, not onnx")
    Path("m.onnx").write_bytes(b"someone else's")
    command("convert", tiny, "m.onnx").assert_error("already exists")
