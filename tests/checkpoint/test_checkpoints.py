"""Finding, reading, refusing and converting models."""

import gzip
import io
import json
import shutil
import tarfile
import zipfile
from dataclasses import replace
from hashlib import md5
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors.numpy import save_file
from support import MARKERS, REFERENCE, SENTENCES, assert_close, random_checkpoint, read_golden
from support.foreign import fingerprint_of, read_datasets

import polyseme
from polyseme import ModelError
from polyseme.checkpoint import CATALOGUE, formats, open_checkpoint
from polyseme.checkpoint.stored import describe, write_checkpoint
from polyseme.files import write_stored

W_0 = "RNN_1/RNN/MultiRNNCell/Cell1/LSTMCell/W_0"


@pytest.fixture
def is_tiny(elmo):
    def check(*arguments, **options):
        found = polyseme.load(*arguments, **options).embed(SENTENCES[:1])
        return np.array_equal(found[0], elmo.embed(SENTENCES[:1])[0])

    return check


def edit_options(folder, section, **changes):
    path = folder / "options.json"
    options = json.loads(path.read_text())
    options[section] |= changes
    path.write_text(json.dumps(options))


def datasets(path):
    return {name: (values.shape, values.tobytes()) for name, values in read_datasets(path).items()}


@pytest.fixture
def word_model(tiny_copy):
    """The tiny model's LSTMs on a table of four words."""
    with h5py.File(tiny_copy / "weights.hdf5", "r+") as file:
        for name in [name for name in file if not name.startswith("RNN")]:
            del file[name]
        file["embedding"] = np.arange(64, dtype=np.float32).reshape(4, 16) / 64
    options = json.loads((tiny_copy / "options.json").read_text())
    (tiny_copy / "options.json").write_text(json.dumps({"lstm": options["lstm"]}))
    vocabulary = "</S>\r\n<S> \r\n!!!MAXTERMID\r\n<UNK>\r\n猫\r\n"
    (tiny_copy / "vocab.txt.gz").write_bytes(gzip.compress(vocabulary.encode()))
    return tiny_copy


def test_a_folder_or_its_weights_file(tiny, is_tiny):
    assert is_tiny(tiny)
    assert is_tiny(str(tiny / "weights.hdf5"))


def test_published_names_pair_up(tiny_copy, seeded, is_tiny):
    for role, suffix in ("weights", ".hdf5"), ("options", ".json"):
        (tiny_copy / f"{role}{suffix}").rename(tiny_copy / f"elmo_a_{role}{suffix}")
        shutil.copy(seeded("odd") / f"{role}{suffix}", tiny_copy / f"elmo_b_{role}{suffix}")
    assert is_tiny(tiny_copy / "elmo_a_weights.hdf5")
    with pytest.raises(ModelError, match=r"several models \(elmo_a_weights.hdf5, elmo_b"):
        polyseme.load(tiny_copy)


def test_options_elsewhere(tiny_copy, tmp_path, is_tiny):
    moved = (tiny_copy / "options.json").rename(tmp_path / "shape.json")
    with pytest.raises(ModelError, match="`options`"):
        polyseme.load(tiny_copy)
    assert is_tiny(tiny_copy, options=moved)


def test_other_files_beside_the_weights_are_passed_over(tiny_copy, is_tiny):
    with h5py.File(tiny_copy / "vectors.h5", "w") as file:
        file["0"] = [1.0]
    (tiny_copy / "._weights.hdf5").write_bytes(b"macOS")
    assert is_tiny(tiny_copy)
    with pytest.raises(ModelError, match="no ELMo weights"):
        polyseme.load(tiny_copy / "vectors.h5")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
@pytest.mark.parametrize("nested", [False, True])
def test_archives(tiny, kind, nested, is_tiny):
    where = (tiny.parent, tiny.name) if nested else (tiny,)
    assert is_tiny(shutil.make_archive("packed", kind, *where))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_truncated_archive(tiny, tmp_path, kind):
    path = tmp_path / shutil.make_archive("packed", kind, tiny)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ModelError, match="truncated or damaged"):
        polyseme.load(path)


def test_an_archive_that_fails_its_checksum(tiny):
    path = Path(shutil.make_archive("packed", "tar", tiny))
    packed = bytearray(gzip.compress(path.read_bytes() + bytes(1 << 18), compresslevel=0))
    packed[len(packed) // 3] ^= 1
    path.write_bytes(packed)
    with pytest.raises(ModelError, match="truncated or damaged"):
        polyseme.load(path)


def test_weights_after_a_user_block(tiny_copy, is_tiny):
    datasets = read_datasets(path := tiny_copy / "weights.hdf5")
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update(datasets)
        file[b"\xff"] = file["nothing"] = h5py.Empty("f4")
    assert is_tiny(tiny_copy)


def test_weights_that_are_kept_in_another_file(tiny_copy):
    with h5py.File(tiny_copy / "weights.hdf5", "r+") as file:
        layout = h5py.VirtualLayout(shape := file.pop("char_embed").shape, "f4")
        layout[:] = h5py.VirtualSource("gone.hdf5", "char_embed", shape)
        file.create_virtual_dataset("char_embed", layout)
    with pytest.raises(ModelError, match="char_embed is kept in another file"):
        polyseme.load(tiny_copy)


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "..\\outside", "{tmp}/outside"])
@pytest.mark.parametrize("kind", ["zip", "tar", "link"])
def test_an_archive_with_a_path_outside_itself(tmp_path, monkeypatch, name, kind):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    name = name.format(tmp=tmp_path)
    if kind == "zip":
        with zipfile.ZipFile("packed", "w") as archive:
            archive.writestr(name, "x")
    else:
        member = tarfile.TarInfo("link" if kind == "link" else name)
        if kind == "link":
            member.type, member.linkname = tarfile.SYMTYPE, name
        with tarfile.open("packed", "w") as archive:
            archive.addfile(member, io.BytesIO())
    with pytest.raises(ModelError, match="leads outside the archive"):
        polyseme.load("packed")
    assert [path.name for path in tmp_path.iterdir()] == ["packed"]


def test_261_characters_and_a_bom_in_the_options(tiny_copy, is_tiny):
    edit_options(tiny_copy, "char_cnn", n_characters=261)
    path = tiny_copy / "options.json"
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert is_tiny(tiny_copy)


def test_one_layer_as_training_names_it(seeded, tmp_path):
    folder = shutil.copytree(seeded("layers1"), tmp_path / "model")
    with h5py.File(folder / "weights.hdf5", "r+") as file:
        for direction in "01":
            root = f"RNN_{direction}/RNN"
            file.move(f"{root}/MultiRNNCell/Cell0/LSTMCell", f"{root}/LSTMCell")
    expected = read_golden(REFERENCE / "golden" / "layers1.npz")
    assert_close(polyseme.load(folder).embed(SENTENCES), expected, 5e-5)


def test_word_input_looks_words_up(word_model):
    (layers,) = polyseme.load(word_model).embed([["猫", "dog"]])
    assert (layers[0, :, 0] * 4).tolist() == [3, 2]


@pytest.mark.parametrize(
    ("vocabulary", "message"),
    [
        (None, "needs the vocabulary"),
        ("<S>\n</S>\na\nb\n", "lacks <UNK>"),
        ("<S>\n</S>\n<UNK>\n", r"vocab.txt contradicts .* \(4, 16\) where \(3, 16\)"),
    ],
)
def test_word_input_with_the_wrong_vocabulary(word_model, vocabulary, message):
    (word_model / "vocab.txt.gz").unlink()
    if vocabulary:
        (word_model / "vocab.txt").write_text(vocabulary)
    with pytest.raises(ModelError, match=message):
        polyseme.load(word_model)


@pytest.mark.parametrize(
    ("section", "changes", "message"),
    [
        ("lstm", {"n_layers": 1}, "contradicts .* n_layers is 1, and the weights have 2"),
        ("lstm", {"n_layers": 3}, "contradicts .* n_layers is 3, and the weights have 2"),
        ("lstm", {"dim": 32}, r"contradicts .* has shape \(32, 256\) where \(32, 128\)"),
        ("char_cnn", {"n_highway": 1}, "contradicts .* CNN_high_1/W_carry is left over"),
        ("char_cnn", {"filters": [[1, 8]]}, "contradicts"),
        ("char_cnn", {"n_characters": 300}, "261 or 262"),
        ("char_cnn", {"activation": "gelu"}, "relu or tanh"),
        ("char_cnn", {"max_characters_per_token": 4}, "at least 5"),
        ("char_cnn", {"filters": [[1, 8, 2]]}, "a width and a count"),
        ("lstm", {"projection_dim": None}, "projection_dim must be a whole number"),
        ("lstm", {"dim": 10**400}, "lstm.dim must be at most"),
        ("lstm", {"cell_clip": 10**400}, "positive number"),
        ("lstm", {"cell_clip": "3"}, "positive number"),
        ("lstm", {"n_layers": 10**9}, "n_layers"),
        ("lstm", {"use_skip_connections": "false"}, "true or false"),
    ],
)
def test_options_that_do_not_fit(tiny_copy, section, changes, message):
    edit_options(tiny_copy, section, **changes)
    with pytest.raises(ModelError, match=message.replace(".* ", ".*")):
        polyseme.load(tiny_copy)


@pytest.mark.parametrize(
    ("text", "message"), [("{", "isn't JSON"), ("{}", "lacks 'lstm'"), ("[]", "invalid")]
)
def test_options_that_are_not_options(tiny_copy, text, message):
    (tiny_copy / "options.json").write_text(text)
    with pytest.raises(ModelError, match=message):
        polyseme.load(tiny_copy)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_weights_that_are_not_finite(tiny_copy, value):
    with h5py.File(tiny_copy / "weights.hdf5", "r+") as file:
        file[W_0][3, 5] = value
    with pytest.raises(ModelError, match=f"{W_0} has values that are not finite"):
        polyseme.load(tiny_copy)


@pytest.mark.parametrize("size", [0, 5, 100, 100_000, -1])
@pytest.mark.parametrize("name", ["weights.hdf5", "model.safetensors"])
def test_truncated_weights(tiny, tmp_path, name, size):
    path = polyseme.convert(tiny, tmp_path / "model" / name)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(ModelError, match=f"{name} .*damaged"):
        polyseme.load(path.parent)


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("tfhub_module.pb", "TensorFlow Hub module"),
        ("encoder.pkl", "encoder.pkl is truncated"),
        ("weights.th", "weights.th is truncated"),
        ("faiss.index", "holds no model"),
        ("model.ckpt-300.index", "not part of a TensorFlow checkpoint"),
        ("notes.txt", "holds no model"),
    ],
)
def test_what_is_not_a_whole_model_is_named(tmp_path, marker, kind):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / marker).touch()
    for model in ("other", shutil.make_archive("other", "gztar", ".", "other")):
        with pytest.raises(ModelError, match=kind):
            polyseme.load(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("orignal", "Did you mean original"),
        ("tfhub.dev/google/elmo/3", "TensorFlow Hub module"),
        ("hf:nothing", "hf:owner/name"),
    ],
)
def test_names_that_lead_nowhere(model, message):
    with pytest.raises(polyseme.PolysemeError, match=message):
        polyseme.load(model)


def test_seqvec_is_known_by_its_folder_or_checksums(tiny_copy, tmp_path, monkeypatch):
    assert len(polyseme.load(tiny_copy).tokenize("MKT")) == 1
    named = shutil.copytree(tiny_copy, tmp_path / "seqvec" / "uniref50_v2")
    assert len(polyseme.load(named.parent).tokenize("MKT")) == 3
    weights, options = (
        f"md5:{md5((tiny_copy / name).read_bytes()).hexdigest()}"
        for name in ("weights.hdf5", "options.json")
    )
    entry = replace(CATALOGUE["seqvec"], weights_checksum=weights, options_checksum=options)
    monkeypatch.setattr(formats, "SEQVEC", entry)
    assert len(polyseme.load(tiny_copy).tokenize("MKT")) == 3


@pytest.mark.parametrize(
    "size", ["tiny", "odd", "noproj", "noclip", "noskip", "chars20", "layers1"]
)
def test_converting_there_and_back_keeps_every_bit(seeded, size):
    source = seeded(size)
    ours = polyseme.convert(source, "ours.safetensors")
    back = polyseme.convert(ours, "back", to="hdf5")
    assert datasets(back) == datasets(source / "weights.hdf5")
    options, original = (
        json.loads((path / "options.json").read_text()) for path in (back.parent, source)
    )
    assert options == original
    assert_close(polyseme.load(ours).embed(SENTENCES), polyseme.load(source).embed(SENTENCES), 0)


def test_converting_keeps_the_vocabulary_and_the_tokeniser(word_model):
    ours = polyseme.convert(word_model, "ours", tokenizer="chars")
    polyseme.convert(ours, "back/model.hdf5")
    expected = polyseme.load(word_model).embed([["猫", "狗"]])
    assert_close(polyseme.load("back").embed(["猫狗"]), expected, 0)


def test_converting_beside_another_model_leaves_its_options_alone(tiny_copy, seeded, is_tiny):
    other = polyseme.convert(seeded("odd"), tiny_copy / "odd.hdf5")
    assert is_tiny(tiny_copy / "weights.hdf5")
    assert polyseme.load(other).dim == 26


def test_a_folder_with_both_formats_says_which_is_used(tiny_copy, seeded):
    polyseme.convert(seeded("odd"), tiny_copy)
    with pytest.warns(polyseme.PolysemeWarning, match="both model.safetensors and weights.hdf5"):
        assert polyseme.load(tiny_copy).dim == 26


def test_our_format_holds_every_variant(tmp_path):
    original = random_checkpoint(
        word_dim=3, alphabet="a好", vocabulary=[*MARKERS, "x"], forget_bias=0.0
    )
    original.tensors["projection.weight"] = np.asfortranarray(original.tensors["projection.weight"])
    write_checkpoint(original, tmp_path / "model")
    with open_checkpoint(tmp_path / "model") as loaded:
        assert replace(loaded, tensors={}) == replace(original, tensors={})
        np.testing.assert_equal(dict(loaded.tensors), original.tensors)
    with pytest.raises(ModelError, match="no room for this model"):
        polyseme.convert(tmp_path / "model", "out.hdf5")


def test_a_folded_forget_bias_is_taken_out_for_bilm_tf(tmp_path):
    write_checkpoint(random_checkpoint(forget_bias=0.0), tmp_path / "model")
    exported = polyseme.load(polyseme.convert(tmp_path / "model", "out.hdf5"))
    expected = polyseme.load(tmp_path / "model").embed(SENTENCES)
    assert_close(exported.embed(SENTENCES), expected, 0)
    assert fingerprint_of("out.hdf5") == fingerprint_of(tmp_path / "model")
    with h5py.File("out.hdf5", "r+") as file:
        del file["polyseme_biases"]  # which other tools don't read
    assert_close(polyseme.load("out.hdf5").embed(SENTENCES), expected, 1e-6)


def test_a_bias_that_was_changed_after_converting_counts(tmp_path):
    write_checkpoint(random_checkpoint(forget_bias=0.0), tmp_path / "model")
    with h5py.File(polyseme.convert(tmp_path / "model", "out.hdf5"), "r+") as file:
        file[W_0.replace("W_0", "B")][0] = 5
    with open_checkpoint("out.hdf5") as checkpoint:
        assert checkpoint.lstm("backward", 1).bias[0] == 5


@pytest.mark.parametrize(
    ("kind", "version", "message"),
    [
        ("biLM", 3, "format version 3"),
        ("classifier", 1, "holds a classifier"),
        ("biLM", 1, "invalid header"),
    ],
)
def test_stored_files_that_are_not_ours_to_read(kind, version, message):
    write_stored("model.safetensors", {}, kind=kind, format_version=version, header={})
    with pytest.raises(ModelError, match=message):
        polyseme.load("model.safetensors")


@pytest.mark.parametrize(("words", "message"), [(["a"], "no table"), ([1], "all strings")])
def test_a_header_with_words_that_cannot_be(words, message):
    checkpoint = random_checkpoint()
    header = describe(checkpoint) | {"words": words}
    write_stored("a.safetensors", checkpoint.tensors, kind="biLM", format_version=1, header=header)
    with pytest.raises(ModelError, match=message):
        polyseme.load("a.safetensors")


def test_someone_elses_safetensors():
    save_file({"weight": np.zeros(3)}, "bert.safetensors")
    with pytest.raises(ModelError, match="not one that polyseme wrote"):
        polyseme.load("bert.safetensors")


def test_converting_leaves_another_models_options_alone(tiny):
    Path("run").mkdir()
    (options := Path("run/options.json")).write_text('{"n_tokens_vocab": 5}')
    with pytest.raises(polyseme.UsageError, match=r"would replace .*options\.json"):
        polyseme.convert(tiny, "run", to="hdf5")
    assert polyseme.load(polyseme.convert(tiny, "run/dump.hdf5")).dim == 32
    assert options.read_text() == '{"n_tokens_vocab": 5}'


def test_options_that_are_named_for_other_weights_are_not_taken(tiny):
    polyseme.convert(tiny, "b_weights.hdf5")
    Path("options.json").rename("b_options.json")
    shutil.copy("b_weights.hdf5", "a_weights.hdf5")
    with pytest.raises(ModelError, match="which options"):
        polyseme.load("a_weights.hdf5")
