"""State dicts read without PyTorch, and the ELMo inside a model that AllenNLP trained."""

import contextlib
import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support import REFERENCE, SENTENCES, assert_close, read_golden
from support.foreign import fingerprint_of, read_datasets

import polyseme
from polyseme import ModelError, PolysemeWarning
from polyseme.checkpoint import CATALOGUE, open_checkpoint
from polyseme.checkpoint.allennlp import read_tensor, state_from_checkpoint, state_shapes
from polyseme.checkpoint.container import is_lstm_bias, shift_forget_bias
from polyseme.checkpoint.torch_file import open_state

PREFIX = "_text_field_embedder.token_embedder_elmo._elmo._elmo_lstm."
PATH = Path("state.pkl")


@pytest.fixture(params=["zip", "before 1.6"])
def save(request):
    return lambda state, path=PATH: torch.save(
        state, path, _use_new_zipfile_serialization=request.param == "zip"
    )


def read(path=PATH):
    with open_state(path) as state:
        return dict(state)


def test_views_shared_storages_and_every_precision(save):
    base = torch.randn(6, 8, generator=torch.Generator().manual_seed(0))
    state = torch.nn.BatchNorm1d(2).state_dict()
    state |= {"whole": base, "transposed": base.T, "strided": base[1::2, 3:], "one": base[2, 2]}
    state |= {"expanded": base[0].expand(3, 8), "parameter": torch.nn.Parameter(base + 1)}
    state |= {str(kind): base.to(kind) for kind in (torch.half, torch.double, torch.bfloat16)}
    save(state | {"epoch": 3, "seen": {1, 2}, "size": base.shape})
    np.testing.assert_equal(read(), {key: v.detach().double().numpy() for key, v in state.items()})


def test_a_file_saved_from_a_gpu(save, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda _: "cuda:3")
    save({"a": torch.arange(3.0)})
    assert b"cuda:3" in PATH.read_bytes()
    assert read()["a"].tolist() == [0, 1, 2]


def test_python_2_and_a_view_of_a_storage():
    """As PyTorch 0.3 wrote it: byte strings, an OrderedDict from a list, and torch.cuda's class."""
    storage = b"(U\x07storagectorch.cuda\nFloatStorage\nU\x011U\x06cuda:0K\x04(U\x012K\x01K\x03ttQ"
    tensor = b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"K\x01(K\x02t(K\x01ttR"
    state = b"\x80\x02ccollections\nOrderedDict\n(((U\x01a" + tensor + b"lltR."
    start = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}))
    numbers = (4).to_bytes(8, "little") + np.arange(4, dtype="<f4").tobytes()
    PATH.write_bytes(start + state + pickle.dumps(["1"], 2) + numbers)
    assert read()["a"].tolist() == [2, 3]
    PATH.write_bytes(PATH.read_bytes().replace(b"(K\x02t", b"(K\x03t"))  # one past the end
    with pytest.raises(ModelError, match="damaged"):
        read()


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize(
    "call",
    [
        Call(os.mkdir, "ran"),
        Call(eval, "open('ran', 'w').close()"),
        Call(torch.save, 1, "ran"),
        Call(torch.storage._load_from_bytes, pickle.dumps(Call(os.mkdir, "ran"))),
    ],
    ids=lambda call: call.reduced[0].__name__,
)
def test_a_pickle_that_names_a_function_is_refused_and_runs_nothing(save, command, call):
    folder = shutil.copytree(REFERENCE / "elmoformanylangs" / "char-only", Path("model"))
    for write in (save, lambda value, path: path.write_bytes(pickle.dumps(value))):
        write({"a": call}, folder / "encoder.pkl")
        outcome = command("info", "--model", folder)
        outcome.assert_error("encoder.pkl", call.reduced[0].__name__, "refused")
        assert not Path("ran").exists()


def test_a_pickle_imports_nothing(monkeypatch, tmp_path):
    Path("planted.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    PATH.write_bytes(b"cplanted\nanything\n.")
    with pytest.raises(ModelError, match=r"'planted\.anything'"):
        read()
    assert not Path("ran").exists()


def test_a_file_cut_anywhere_is_named(save):
    save({"a": torch.ones(50), "b": torch.ones(3)})
    content = PATH.read_bytes()
    for size in (*range(0, len(content), 7), len(content) - 1):
        PATH.write_bytes(content[:size])
        with pytest.raises(ModelError, match=r"state\.pkl is truncated"):
            read()


def test_damage_is_never_a_traceback(save):
    save({"a": torch.ones(2, 2)})
    content, n_read = PATH.read_bytes(), 0
    for place in (places := range(0, len(content), 5)):
        PATH.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        with contextlib.suppress(ModelError):
            read()
            n_read += 1
    assert n_read < len(places)


def test_files_that_hold_no_state_dict(save):
    save([torch.ones(2)])
    with pytest.raises(ModelError, match="should hold a state dict"):
        read()
    with zipfile.ZipFile(PATH, "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(ModelError, match="not a file that PyTorch wrote"):
        read()


def allennlp_state(folder):
    """A model's weights as AllenNLP holds them, worked out apart from the product's mapping."""
    file = read_datasets(folder / "weights.hdf5")
    table = file["char_embed"]
    encoder = {"_char_embedding_weights": np.vstack([0 * table[:1], table])}
    for letter, leaf in ("W", "weight"), ("b", "bias"):
        encoder[f"_projection.{leaf}"] = file[f"CNN_proj/{letter}_proj"].T
        for n in range(9):
            if (filters := file.get(f"CNN/{letter}_cnn_{n}")) is not None:
                encoder[f"char_conv_{n}.{leaf}"] = filters[0].T if letter == "W" else filters
            if (gate := file.get(f"CNN_high_{n}/{letter}_carry")) is not None:
                transform = file[f"CNN_high_{n}/{letter}_transform"]
                encoder[f"_highways._layers.{n}.{leaf}"] = np.concatenate([transform.T, -gate.T])
    state = {f"_token_embedder.{key}": values for key, values in encoder.items()}
    for name in [name.removesuffix("/B") for name in file if name.endswith("/B")]:
        direction = "backward" if name.startswith("RNN_1") else "forward"
        key = f"_elmo_lstm.{direction}_layer_{name.split('/')[3][4:]}"
        i, j, f, o = np.split(file[f"{name}/W_0"].T, 4)
        state[f"{key}.input_linearity.weight"], state[f"{key}.state_linearity.weight"] = np.hsplit(
            np.vstack([i, f, j, o]), 2
        )
        i, j, f, o = np.split(file[f"{name}/B"], 4)
        state[f"{key}.state_linearity.bias"] = np.concatenate([i, f + 1, j, o])
        state[f"{key}.state_projection.weight"] = file[f"{name}/W_P_0"].T
    return state


def archive(folder, options_file, *, copy_options=False, prefixes=(PREFIX,), extra=()):
    """A model.tar.gz: of AllenNLP 0.9 if it has a copy of the options, or else of 2.x."""
    (root := Path("trained")).mkdir(exist_ok=True)
    bilm = allennlp_state(folder) | {"_word_embedding.weight": np.zeros((3, 4))}
    state = {prefix + key: values for prefix in prefixes for key, values in bilm.items()}
    state |= {"_classifier.weight": np.zeros((2, 3)), **dict(extra)}
    state = {key: torch.tensor(values) for key, values in state.items()}
    torch.save(state, root / "weights.th", _use_new_zipfile_serialization=not copy_options)
    elmo = {"type": "elmo_token_embedder"} | (
        {"options_file": options_file} if options_file else {}
    )
    experiment = {"model": {"text_field_embedder": {"token_embedders": {"elmo": elmo}}}}
    (root / "config.json").write_text(json.dumps(experiment))
    if copy_options:
        (root / "fta").mkdir()
        name = "model.text_field_embedder.token_embedders.elmo"
        shutil.copy(folder / "options.json", root / "fta" / f"{name}.options_file")
        shutil.copy(folder / "weights.hdf5", root / "fta" / f"{name}.weight_file")
    return shutil.make_archive("model", "gztar", root)


@pytest.mark.parametrize("size", ["tiny", "odd", "layers3"])
def test_the_mapping_goes_both_ways(seeded, size):
    expected = allennlp_state(seeded(size))
    with open_checkpoint(seeded(size)) as checkpoint:
        np.testing.assert_equal(state_from_checkpoint(checkpoint), expected)
        assert state_shapes(checkpoint) == {key: value.shape for key, value in expected.items()}
        complete = dict(checkpoint.tensors)
        for name in filter(is_lstm_bias, complete):
            complete[name] = shift_forget_bias(complete[name], checkpoint.config.lstm.forget_bias)
        np.testing.assert_equal({name: read_tensor(name, expected) for name in complete}, complete)


@pytest.mark.parametrize("size", ["tiny", "odd", "tanh", "noclip"])
def test_an_old_archive_has_its_options_inside(seeded, size):
    model = archive(seeded(size), "/gone/options.json", copy_options=True)
    expected = read_golden(REFERENCE / "golden" / f"{size}.npz")
    assert_close(polyseme.load(model).embed(SENTENCES), expected, 5e-5)
    assert fingerprint_of(model) == fingerprint_of(seeded(size))


@pytest.mark.parametrize("size", ["tiny", "layers1", "layers3", "highway0"])
@pytest.mark.parametrize("named", [None, CATALOGUE["small"].mirrors[0].options_url])
def test_a_new_archive_of_a_published_model_needs_no_options(seeded, size, named):
    assert fingerprint_of(archive(seeded(size), named)) == fingerprint_of(seeded(size))


def test_other_options_are_looked_for_or_given(seeded):
    folder = seeded("tanh")
    assert fingerprint_of(archive(folder, str(folder / "options.json"))) == fingerprint_of(folder)
    model = archive(folder, "/gone/mine.json")
    with pytest.warns(PolysemeWarning, match="/gone/mine.json.*Assuming ReLU.*`options`"):
        polyseme.load(model)
    found = polyseme.load(model, options=folder / "options.json").embed(SENTENCES)
    assert_close(found, read_golden(REFERENCE / "golden" / "tanh.npz"), 5e-5)
    with pytest.raises(ModelError, match=r"options\.json contradicts .*model\.tar\.gz"):
        polyseme.load(model, options=seeded("odd") / "options.json")


def test_a_fine_tuned_elmo_is_read_as_tuned_and_converts_exactly(tiny):
    key = f"{PREFIX}_elmo_lstm.forward_layer_0.state_linearity.bias"
    tuned = {key: np.full(256, 0.001, dtype=np.float32)}
    model = archive(tiny, "options.json", copy_options=True, extra=tuned)
    converted = [polyseme.convert(model, name) for name in ("a.safetensors", "b.hdf5")]
    (digest,) = set(map(fingerprint_of, [model, "trained", "trained/weights.th", *converted]))
    assert digest != fingerprint_of(tiny)


def test_one_elmo_under_two_names_two_elmos_and_none(tiny):
    assert fingerprint_of(archive(tiny, None, prefixes=("a.", "b."))) == fingerprint_of(tiny)
    other = {"b._token_embedder._projection.bias": np.zeros(16)}
    with pytest.raises(ModelError, match=r"several different ELMos \(a, b\)"):
        polyseme.load(archive(tiny, None, prefixes=("a.", "b."), extra=other))
    with pytest.raises(ModelError, match=r"model\.tar\.gz.weights\.th holds .* no ELMo"):
        polyseme.load(archive(tiny, None, prefixes=()))
