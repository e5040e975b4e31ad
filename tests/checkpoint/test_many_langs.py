"""ELMoForManyLangs's models and its `Embedder`, against that package's own outputs."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import ISAS, REFERENCE, assert_close, read_golden
from support.foreign import fingerprint_of

import polyseme
from polyseme import ModelError, PolysemeWarning, UsageError
from polyseme.checkpoint import open_checkpoint
from polyseme.compat.elmoformanylangs import Embedder
from polyseme.nn import BiLM

ROOT = REFERENCE / "elmoformanylangs"
TEXT = json.loads((ROOT / "sentences.json").read_bytes())
SENTENCES = TEXT["sentences"]
USUAL = "cnn_50_100_512_4096_sample.json"

each_model = pytest.mark.parametrize("name", ["word-char", "char-only"])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "word-char", tmp_path / "model")


def point_to(folder, config_path):
    (folder / "config.json").write_text(json.dumps({"config_path": config_path}))


def edit_config(folder, part, **changes):
    path = folder / "configs" / "tiny.json"
    config = json.loads(path.read_text())
    config[part] |= changes
    path.write_text(json.dumps(config))


def edit_state(path, change):
    torch.save(change(torch.load(path)), path)


def is_unchanged(model):
    return fingerprint_of(model) == fingerprint_of(ROOT / "word-char")


@each_model
@pytest.mark.parametrize("isa", ISAS)
def test_load_gives_the_packages_vectors(monkeypatch, name, isa):
    monkeypatch.setenv("POLYSEME_ISA", isa)
    found = polyseme.load(ROOT / name).embed(SENTENCES)
    assert_close(found, read_golden(ROOT / f"{name}.npz"), 5e-5)


@each_model
def test_the_module_gives_them_too(name):
    bilm = BiLM.from_pretrained(ROOT / name)
    output = bilm(bilm.prepare(SENTENCES))
    found = [output.layers[:, row, mask].numpy() for row, mask in enumerate(output.mask)]
    assert_close(found, read_golden(ROOT / f"{name}.npz"), 5e-5)


@each_model
def test_sents2elmo_carries_its_state_until_it_is_reset(name):
    embedder = Embedder(str(ROOT / name))
    found = []
    for batch in TEXT["batches"]:
        found += embedder.sents2elmo([SENTENCES[index] for index in batch], output_layer=-2)
    assert_close(found, read_golden(ROOT / f"{name}.npz", "stateful"), 5e-5)
    found = []
    for words in SENTENCES:
        embedder.model.encoder.reset_states()
        found += embedder.sents2elmo([words], -2)
    assert_close(found, read_golden(ROOT / f"{name}.npz"), 5e-5)


def test_sents2elmo_batches_by_falling_length(folder):
    short, middle, long = SENTENCES[1], SENTENCES[0], SENTENCES[2]
    by_hand = Embedder(folder)
    third, first = by_hand.sents2elmo([long, middle])
    (second,) = by_hand.sents2elmo([short])
    found = Embedder(folder, batch_size=2).sents2elmo([middle, short, long])
    assert_close(found, [first, second, third], 0)


def test_sents2elmo_layers_and_kinds_of_sentence(folder):
    layers = read_golden(ROOT / "word-char.npz")[0]
    assert_close(Embedder(folder).sents2elmo(SENTENCES[:1]), [layers.mean(axis=0)], 5e-5)
    assert_close(Embedder(folder).sents2elmo(np.array(SENTENCES[:1]), 2), [layers[2]], 5e-5)
    embedder = Embedder(folder)
    assert [found.shape for found in embedder.sents2elmo(["今天 好", []])] == [(4, 32), (0, 32)]
    assert embedder.sents2elmo([]) == []
    assert embedder.config["encoder"]["projection_dim"] == 16
    with pytest.raises(UsageError, match="output_layer must be a layer from 0 to 2"):
        embedder.sents2elmo(SENTENCES, 3)


def test_nothing_imports_pytorch():
    script = (
        "import sys; from polyseme.compat.elmoformanylangs import Embedder\n"
        "for model in sys.argv[1:]: Embedder(model).sents2elmo([['a']])\n"
        "assert 'torch' not in sys.modules"
    )
    models = ROOT / "word-char", ROOT / "char-only"
    subprocess.run([sys.executable, "-c", script, *models], check=True)


@each_model
def test_converting_keeps_the_vectors_and_the_fingerprint(name):
    ours = polyseme.convert(ROOT / name, "ours.safetensors")
    assert fingerprint_of(ours) == fingerprint_of(ROOT / name)
    assert_close(polyseme.load(ours).embed(SENTENCES), read_golden(ROOT / f"{name}.npz"), 5e-5)
    with pytest.raises(ModelError, match="no room for this model"):
        polyseme.convert(ROOT / name, "weights.hdf5")


@pytest.mark.parametrize("path", [f"/Users/them/conf/{USUAL}", rf"C:\conf\{USUAL}", f"../{USUAL}"])
def test_a_published_zip_whose_config_is_nowhere(folder, path):
    shutil.rmtree(folder / "configs")
    point_to(folder, path)
    assert is_unchanged(shutil.make_archive("144", "zip", folder))
    assert is_unchanged(shutil.make_archive("nested", "zip", ".", "model"))
    assert is_unchanged(folder / "token_embedder.pkl")


@pytest.mark.parametrize("path", ["/gone/tiny.json", r"D:\gone\tiny.json", r"configs\tiny.json"])
def test_the_config_is_found_by_its_name_and_says_what_shapes_cannot(folder, path):
    edit_config(folder, "token_embedder", activation="tanh", max_characters_per_token=20)
    edit_config(folder, "encoder", cell_clip=0, proj_clip=2)
    point_to(folder, path)
    with open_checkpoint(folder) as checkpoint:
        cnn, lstm = checkpoint.config.cnn, checkpoint.config.lstm
    assert (cnn.activation, cnn.max_characters) == ("tanh", 20)
    assert (lstm.cell_clip, lstm.projection_clip) == (None, 2)


def test_an_unusual_config_that_is_missing_gets_a_warning(folder, tmp_path):
    moved = (folder / "configs" / "tiny.json").rename(tmp_path / "mine.json")
    with pytest.warns(PolysemeWarning, match=r"configs/tiny.json.*Assuming ReLU.*`options`"):
        assert is_unchanged(folder)
    assert polyseme.load(folder, options=moved).dim == 32


def test_a_model_with_words_and_no_characters(folder):
    state = torch.load(folder / "token_embedder.pkl")
    state = {key: value for key, value in state.items() if key.startswith(("word", "projection"))}
    state["projection.weight"] = state["projection.weight"][:, :6]
    torch.save(state, folder / "token_embedder.pkl")
    edit_config(folder, "token_embedder", char_dim=0, max_characters_per_token=7)
    (folder / "char.dic").unlink()
    ids = dict(line.split("\t") for line in (folder / "word.dic").read_text("utf-8").splitlines())
    (layers,) = polyseme.load(folder).embed([["the", "riverside", "<S>", "<bos>"]])
    table, weight, bias = state.values()
    rows = [int(ids[word]) for word in ("the", "river", "<oov>", "<bos>")]
    assert_close([layers[0, :, :16]], [(table[rows] @ weight.T + bias).numpy()], 1e-6)


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("encoder", {"name": "lstm"}, 'whose encoder is "lstm"'),
        ("token_embedder", {"name": "LSTM"}, 'whose token_embedder is "lstm"'),
        ("encoder", {"dim": 4096}, "its encoder.dim is 4096, and theirs is 48"),
        ("token_embedder", {"word_dim": 0}, "word_dim is 0, and theirs is 6"),
        ("token_embedder", {"activation": "gelu"}, "invalid config: .*relu or tanh"),
    ],
)
def test_configs_that_cannot_be_run(folder, part, changes, message):
    edit_config(folder, part, **changes)
    with pytest.raises(ModelError, match=message):
        polyseme.load(folder)


def test_an_lstm_variant_is_known_by_its_weights(folder):
    module = torch.nn.ModuleDict({"forward_encoder": torch.nn.LSTM(2, 2)})
    torch.save(module.state_dict(), folder / "encoder.pkl")
    with pytest.raises(ModelError, match='whose encoder is "lstm"'):
        polyseme.load(folder)


def test_files_from_two_models(folder):
    edit_state(
        folder / "token_embedder.pkl", lambda state: state | {"projection.bias": torch.zeros(3)}
    )
    with pytest.raises(ModelError, match=r"don't make one model: .*bias has shape \(3,\)"):
        polyseme.load(folder)


def test_dictionaries_saved_on_windows_or_with_odd_characters(folder):
    for path in folder.glob("*.dic"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert is_unchanged(folder)
    expected = polyseme.load(folder).embed([["Tk"]])
    path = folder / "char.dic"
    path.write_bytes(
        path.read_bytes().replace(b"T\t", "\ufeff\t".encode()).replace(b"k\t", b"\0\t")
    )
    assert_close(polyseme.load(folder).embed([["\ufeff\0"]]), expected, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"<bow>\t97\n", b"", "char.dic is truncated, or another model's"),
        (b"<bow>\t97", b"<bow> 97", "char.dic:98: expected a token, a tab and an id"),
        (b"<bow>", b"<wob>", "char.dic lacks <bow>"),
    ],
)
def test_a_faulty_dictionary(folder, old, new, message):
    path = folder / "char.dic"
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(ModelError, match=message):
        polyseme.load(folder)


@pytest.mark.parametrize("name", ["char.dic", "word.dic", "encoder.pkl", "token_embedder.pkl"])
def test_a_missing_file_is_named(folder, command, name):
    (folder / name).unlink()
    command("info", "--model", folder).assert_error(f"Can't read {folder / name}")
