"""The AllenNLP adapters, against the vectors that AllenNLP gave. See also test_compat_peers.py."""

import copy
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from support import GOLDEN, REFERENCE, SENTENCES, Outcome, assert_close, read_golden, shared

import polyseme
from polyseme.compat import allennlp
from polyseme.compat.allennlp import (
    ConfigurationError,
    Elmo,
    ElmoEmbedder,
    ElmoTokenEmbedder,
    ScalarMix,
    _ElmoBiLm,
    batch_to_ids,
    model_files,
)
from polyseme.compat.allennlp.__main__ import main

BATCHES = [[SENTENCES[index] for index in batch] for batch in GOLDEN["batches"]]
SIZES = [path.stem for path in sorted((REFERENCE / "golden").glob("*.npz"))]
TWO = [["The", "play", "opens", "."], ["Children", "play"]]
ATOL = 5e-5  # that of the golden files


def files(folder):
    return folder / "options.json", folder / "weights.hdf5"


def golden(size, mode="stateful"):
    path = REFERENCE / "golden" / f"{size}.npz"
    return read_golden(path if path.exists() else shared(f"reference/golden/{size}.npz"), mode)


def unpadded(output):
    layers = torch.stack(output["activations"], dim=1).detach().cpu()
    return [row[:, 1 : n - 1].numpy() for row, n in zip(layers, output["mask"].sum(1), strict=True)]


@pytest.fixture
def embedder(tiny):
    return ElmoEmbedder(*files(tiny))


@pytest.fixture
def old_command(tiny, capsys):
    def run(text, *flags):
        Path("in.txt").write_bytes(text.encode())
        options, weights = map(str, files(tiny))
        try:
            status = main(["--options-file", options, "--weight-file", weights, *flags])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "size",
    [*SIZES, *(pytest.param(s, marks=pytest.mark.slow) for s in ("small", "medium", "original"))],
)
def test_state_is_carried_as_in_the_golden_files(seeded, size):
    expected = golden(size)
    embedder = ElmoEmbedder(*files(seeded(size)))
    found = [layers for batch in BATCHES for layers in embedder.embed_batch(batch)]
    assert_close(found, expected, ATOL)

    elmo = Elmo(*files(seeded(size)), 1, dropout=0)
    layers, mixes = [], []
    elmo._elmo_lstm.register_forward_hook(lambda *call: layers.extend(unpadded(call[-1])))
    with torch.no_grad():
        for batch in BATCHES:
            (mixed,), mask = elmo(batch_to_ids(batch)).values()
            assert not mixed[~mask].any()
            mixes += [row[real].numpy() for row, real in zip(mixed, mask, strict=True)]
    assert_close(layers, expected, ATOL)
    assert_close(mixes, [layers.mean(axis=0) for layers in expected], ATOL)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_on_a_gpu(tiny):
    embedder, bilm = ElmoEmbedder(*files(tiny), cuda_device=0), _ElmoBiLm(*files(tiny))
    assert_close([x for b in BATCHES for x in embedder.embed_batch(b)], golden("tiny"), ATOL)
    assert all(tensor.is_cuda for tensor in embedder.batch_to_embeddings(TWO))
    assert embedder.elmo_bilm(batch_to_ids(TWO).cuda())["mask"].is_cuda

    found = unpadded(bilm(batch_to_ids(BATCHES[0])))
    bilm.cuda()  # the state follows
    found += [x for batch in BATCHES[1:] for x in unpadded(bilm(batch_to_ids(batch).cuda()))]
    assert_close(found, golden("tiny"), ATOL)

    gradients = []
    for device in ("cpu", "cuda"):
        elmo = Elmo(*files(tiny), 1, True, True, 0, vocab_to_cache=["", "a"]).to(device)
        for words in (None, torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0]], device=device)):
            output = elmo(batch_to_ids(TWO).to(device), words)
            output["elmo_representations"][0].sin().mean().backward()
        gradients.append([parameter.grad.cpu() for parameter in elmo.parameters()])
    torch.testing.assert_close(*gradients, rtol=0, atol=ATOL)


@pytest.mark.parametrize("kind", ["engine", "module"])
def test_resetting_all_rows_or_some(tiny, embedder, kind):
    bilm = embedder.elmo_bilm if kind == "engine" else _ElmoBiLm(*files(tiny))
    run = embedder.embed_batch if kind == "engine" else lambda b: unpadded(bilm(batch_to_ids(b)))
    lstm = bilm.eval()._elmo_lstm
    first = run(TWO)
    saved = lstm._states
    assert [tuple(part.shape) for part in saved] == [(2, 2, 32), (2, 2, 128)]
    second = run(TWO)
    assert np.abs(first[0] - second[0]).max() > 0.01

    lstm._states = saved
    lstm.reset_states(torch.tensor([False, True]))
    assert_close(run(TWO), [second[0], first[1]], 1e-6)
    lstm._states = saved
    assert_close(run(TWO), second, 1e-6)
    with pytest.raises(ValueError, match="batch size of 2"):
        lstm.reset_states(torch.tensor([True]))
    lstm.reset_states()
    assert_close(run(TWO), first, 1e-6)
    lstm.stateful = False
    assert_close(run(TWO), first, 1e-6)


def test_the_embedder_shares_its_state_with_calls_on_ids_and_with_its_copies(embedder):
    found = embedder.embed_batch(BATCHES[0])
    found += unpadded(embedder.elmo_bilm(batch_to_ids(BATCHES[1])))
    embedder = pickle.loads(pickle.dumps(embedder))
    embedder.elmo_bilm.to(torch.device("cpu")).to("torch-cpu")
    found += [layers for batch in BATCHES[2:] for layers in embedder.embed_batch(batch)]
    assert_close(found, golden("tiny"), ATOL)


def test_a_sentence_is_any_iterable_of_tokens(embedder, elmo):
    embedder.elmo_bilm._elmo_lstm.stateful = False
    forms = ["MK V", np.array(list("MK V")), iter("MK V"), tuple("MK V")]
    assert_close(embedder.embed_batch(forms), elmo.embed([list("MK V")] * 4), 1e-6)
    rows = np.array([["a", "b"], ["c", ""]])
    assert_close(list(embedder.embed_sentences(rows)), elmo.embed(rows.tolist()), 1e-6)
    assert batch_to_ids(rows).equal(batch_to_ids(rows.tolist()))
    for bad, phrase in (
        ("a b", "list of sentences"),
        ([[1]], "not a string"),
        ([None], "Sentence 0"),
    ):
        with pytest.raises(polyseme.UsageError, match=phrase):
            embedder.embed_batch(bad)


def test_empty_sentences_and_batches(embedder, tiny):
    assert embedder.embed_batch([]) == []
    empty = embedder.embed_sentence([])
    assert (empty.shape, empty.dtype) == ((3, 0, 1024), np.float64)
    assert embedder.elmo_bilm._elmo_lstm._states is None
    assert [x.shape for x in embedder.embed_batch([[], ["a"]])] == [(3, 0, 1024), (3, 1, 32)]
    output = Elmo(*files(tiny), 1, do_layer_norm=True)(batch_to_ids([[], []]))
    assert output["elmo_representations"][0].shape == (2, 0, 32)


def test_sentences_are_read_lazily_and_padded_for_pytorch(embedder, elmo):
    sentences = iter([["a"]] * 400)
    next(embedder.embed_sentences(sentences, batch_size=300))
    assert len(list(sentences)) == 100
    embedder.elmo_bilm._elmo_lstm.reset_states()
    layers, mask = embedder.batch_to_embeddings(TWO)
    assert mask.dtype == torch.int64
    assert mask.tolist() == [[1, 1, 1, 1], [1, 1, 0, 0]]
    assert_close([layers[0].numpy(), layers[1, :, :2].numpy()], elmo.embed(TWO), 1e-6)
    assert not layers[1, :, 2:].any()


def test_character_ids(embedder):
    the = [259, 85, 105, 102, 260] + [261] * 45
    assert batch_to_ids([["The"], []]).tolist() == [[the], [[0] * 50]]
    assert embedder.indexer.tokens_to_indices(["The"], None, "ids") == {"ids": [the]}
    mapper = allennlp.ELMoCharacterMapper({"<first>": 1})
    assert mapper.convert_word_to_char_ids("<first>")[:4] == [259, 2, 260, 261]


def test_weights_travel_in_a_users_state_dict_and_keep_learning(tiny):
    def network():
        embedder = ElmoTokenEmbedder(*files(tiny), dropout=0, requires_grad=True, projection_dim=3)
        return torch.nn.Sequential(embedder, torch.nn.Linear(3, 1))

    trained, fresh, ids = network(), network(), batch_to_ids(TWO)
    optimizer = torch.optim.SGD(trained.parameters(), lr=0.01)
    for _ in range(2):  # the second step would fail if the state kept its graph
        optimizer.zero_grad()
        trained(ids).square().mean().backward()
        optimizer.step()
    assert all(parameter.grad.any() for parameter in trained.parameters())
    state = trained.state_dict()
    name = "0._elmo._elmo_lstm._elmo_lstm.backward_layer_1.state_linearity.weight"
    assert state[name].shape == (256, 16)
    assert not state[name].equal(fresh.state_dict()[name])
    fresh.load_state_dict(state)
    trained[0]._elmo._elmo_lstm._elmo_lstm.reset_states()
    twins = copy.deepcopy(trained), pickle.loads(pickle.dumps(trained)), fresh
    expected = trained(ids)
    assert all(twin(ids).equal(expected) for twin in twins)


def test_frozen_weights_can_be_edited_and_thawed_after_a_call(tiny):
    frozen, thawed = (_ElmoBiLm(*files(tiny), requires_grad=flag) for flag in (False, True))
    frozen._elmo_lstm.stateful = thawed._elmo_lstm.stateful = False
    ids = batch_to_ids(TWO)
    with torch.inference_mode():
        frozen(ids)
    frozen._token_embedder.requires_grad_()
    frozen(ids)["activations"][2].sum().backward()
    assert frozen._token_embedder._projection.weight.grad.any()

    for bilm in (frozen, thawed):
        bilm._elmo_lstm.forward_layer_0.input_linearity.weight.data[3] += 1
    torch.testing.assert_close(frozen(ids), thawed(ids), rtol=0, atol=1e-6)
    frozen.requires_grad_()(ids)["activations"][2].sum().backward()
    assert all(parameter.grad.any() for parameter in frozen.parameters())


def test_cached_words_give_the_same_vectors_and_a_miss_falls_back(tiny):
    elmo = Elmo(*files(tiny), 1, dropout=0, vocab_to_cache=["@@PADDING@@", *TWO[0], "Children"])
    elmo._elmo_lstm._elmo_lstm.stateful = False
    ids, words = batch_to_ids(TWO), torch.tensor([[1, 2, 3, 4], [5, 2, 0, 0]])
    expected = elmo(ids)
    torch.testing.assert_close(elmo(torch.zeros_like(ids), words), expected, rtol=0, atol=1e-5)
    torch.testing.assert_close(elmo(ids, words * 2), expected, rtol=0, atol=0)
    with pytest.warns(polyseme.PolysemeWarning, match="no vocab_to_cache"):
        Elmo(*files(tiny), 1)(ids, words)


def test_extra_leading_dimensions_with_boundaries(tiny):
    elmo = Elmo(None, None, 2, keep_sentence_boundaries=True, module=_ElmoBiLm(*files(tiny))).eval()
    elmo._elmo_lstm._elmo_lstm.stateful = False
    flat, nested = elmo(batch_to_ids(TWO * 3)), elmo(batch_to_ids(TWO).expand(3, -1, -1, -1))
    assert nested["mask"].sum(dim=2).tolist() == [[6, 4]] * 3
    assert nested["elmo_representations"][1].flatten(0, 1).equal(flat["elmo_representations"][1])


def test_a_mix_normalises_over_the_real_tokens_of_the_whole_batch():
    layer, mask = torch.tensor([[[1.0], [9.0]], [[3.0], [9.0]]]), torch.tensor([[1, 0], [1, 0]])
    mix = ScalarMix(2, True, [0, np.log(3)], trainable=False)
    torch.testing.assert_close(
        mix([layer, -layer], mask), torch.tensor([[[0.5], [-3.5]], [[-0.5], [-3.5]]])
    )
    assert not any(parameter.requires_grad for parameter in mix.parameters())


def test_mistakes_are_named(tiny):
    elmo = Elmo(*files(tiny), 1)
    for mistake, phrase in [
        (lambda: ScalarMix(3, initial_scalar_parameters=[0]), "3 layers"),
        (lambda: ScalarMix(3)([torch.ones(1)]), "given 1"),
        (lambda: ScalarMix(1, True)([torch.ones(1)]), "needs the mask"),
        (lambda: Elmo(*files(tiny), 1, module=elmo), "must be None"),
        (lambda: Elmo(None, None, 1), "weight_file is None"),
        (lambda: elmo(TWO), "batch_to_ids"),
        (lambda: elmo(batch_to_ids(TWO)[0]), r"shape \(4, 50\)"),
        (lambda: elmo(batch_to_ids(TWO) + 1), "0 to 261"),
    ]:
        with pytest.raises(ConfigurationError, match=phrase):
            mistake()


def test_the_default_options_yield_to_a_models_own(tiny_copy, monkeypatch):
    monkeypatch.setattr(model_files, "open_checkpoint", lambda name, options=None: (name, options))
    default, weights = allennlp.DEFAULT_OPTIONS_FILE, tiny_copy / "weights.hdf5"
    assert model_files.open_model(default, allennlp.DEFAULT_WEIGHT_FILE) == ("original", None)
    assert model_files.open_model(default, "mini") == ("mini", None)
    assert model_files.open_model(default, weights) == (weights, None)
    (tiny_copy / "options.json").unlink()
    assert model_files.open_model(default, weights) == (weights, default)


@pytest.mark.parametrize(
    ("flag", "select"),
    [("--all", lambda x: x), ("--top", lambda x: x[2]), ("--average", lambda x: x.mean(axis=0))],
)
def test_the_old_command_writes_the_old_file(old_command, embedder, flag, select):
    flags = [
        "--batch-size",
        "2",
        "--vocab-path",
        "v",
        "--include-package",
        "p",
        "--file-friendly-logging",
    ]
    assert old_command("\ufeffa  b \r\né\r\na  b", "in.txt", "out.h5", flag, *flags).status == 0
    expected = map(select, embedder.embed_sentences([["a", "b"], ["é"], ["a", "b"]], 2))
    with h5py.File("out.h5") as file:
        assert list(file) == ["0", "1", "2", "sentence_to_index"]
        assert_close([file[key][()] for key in "012"], expected, 0)
        (index,) = file["sentence_to_index"]
    assert json.loads(index) == {"a  b": "2", "é": "1"}


@pytest.mark.parametrize(
    ("option", "keys"), [("forget_sentences", ["0", "1"]), ("use_sentence_keys", ["a b", "c"])]
)
def test_embed_file_closes_its_input(embedder, option, keys):
    embedder.embed_file(lines := io.StringIO("a b\nc\n"), Path("out.h5"), **{option: True})
    assert lines.closed
    with h5py.File("out.h5") as file:
        assert list(file) == keys


@pytest.mark.parametrize(
    ("text", "flags", "phrase"),
    [
        ("a\n\nb\n \n", "in.txt out.h5", "indexes [1, 3]"),
        ("a\na\n", "in.txt out.h5 --use-sentence-keys", "duplicate"),
        ("a\na/b\n", "in.txt out.h5 --use-sentence-keys", "'a/b'"),
        ("a\n", "in.txt out.h5 --batch-size 0", "--batch-size must be"),
        ("a\n", "in.txt out.h5 --cuda-device 99", "cuda:99"),
        ("a\n", "in.txt in.txt", "would replace an input"),
        ("a\n", "in.txt out.csv", "End the name in .hdf5"),
        ("a\n", "in.txt out.h5 --batch-size 1 --batch-size 2", "more than once"),
        ("a\n", "absent.txt out.h5", "absent.txt"),
    ],
)
def test_the_old_command_names_a_mistake_and_writes_nothing(old_command, text, flags, phrase):
    old_command(text, "--top", *flags.split()).assert_error(phrase)
    assert [path.name for path in Path().iterdir()] == ["in.txt"]


def test_only_an_earlier_dump_is_replaced(old_command, embedder, tiny):
    for _ in range(2):
        assert old_command("a\n", "in.txt", "out.h5", "--top", "--use-sentence-keys").status == 0
    Path("other.hdf5").write_bytes(weights := files(tiny)[1].read_bytes())
    old_command("a\n", "in.txt", "other.hdf5", "--top").assert_error("--overwrite")
    with pytest.raises(polyseme.OutputError, match="overwrite=True"):
        embedder.embed_file(io.StringIO("a\n"), "other.hdf5")
    assert Path("other.hdf5").read_bytes() == weights
    assert old_command("a\n", "in.txt", "other.hdf5", "--top", "--overwrite").status == 0


def test_an_unpickled_embedders_state_is_tensors_that_can_be_moved(embedder):
    embedder.embed_batch(TWO)
    twin = pickle.loads(pickle.dumps(embedder))
    lstm = twin.elmo_bilm._elmo_lstm
    lstm._states = tuple(part.to(torch.device("cpu")) for part in lstm._states)  # as flair does
    assert_close(twin.embed_batch(TWO[:1]), embedder.embed_batch(TWO[:1]), 0)


def test_an_unpickled_embedder_refuses_a_model_that_was_replaced(tiny_copy):
    pickled = pickle.dumps(ElmoEmbedder(*files(tiny_copy)))
    with h5py.File(files(tiny_copy)[1], "r+") as file:
        file["char_embed"][0] += 1
    with pytest.raises(polyseme.ModelError, match="earlier model"):
        pickle.loads(pickled).embed_sentence(["a"])


def test_numpy_results_need_no_pytorch(tiny):
    Path("in.txt").write_text("a b\n")
    script = """
import runpy, sys
sys.modules["torch"] = None
from polyseme.compat import allennlp, simple_elmo
simple_elmo.ElmoModel().load(sys.argv[-1])
try:
    allennlp.Elmo
except ValueError as error:
    print(error)
runpy.run_module("polyseme.compat.allennlp", run_name="__main__")
"""
    arguments = ["in.txt", "out.h5", "--all", "--weight-file", tiny]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"needs the `torch` extra" in done.stdout
    with h5py.File("out.h5") as file:
        assert file["0"].shape == (3, 2, 32)
