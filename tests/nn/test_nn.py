"""The PyTorch modules. Their parity with the originals is in test_parity.py."""

import copy
import math
import pickle
import subprocess
import sys

import pytest
import torch
from support import ISAS, SENTENCES, assert_close, random_checkpoint, random_sentences
from torch.autograd import gradcheck
from torch.func import functional_call

import polyseme
from polyseme import PolysemeWarning, UsageError
from polyseme.checkpoint import open_checkpoint
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.nn import BiLM, Elmo, ScalarMix
from polyseme.nn.backend import TorchEngine
from polyseme.nn.bilm import Inputs

TEXTS = ["The play opens tonight.", "", "Children play.", "A b c d e f g h"]


def mix_of(logits, gamma=1.0, **options):
    mix = ScalarMix(len(logits), **options)
    mix.load_state_dict({"logits": torch.tensor(logits), "gamma": torch.tensor(gamma)})
    return mix


def test_a_mix_worked_by_hand():
    layers = torch.tensor([[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]]).reshape(3, 1, 2, 1)
    assert ScalarMix(3)(layers).flatten().tolist() == pytest.approx([37, 74])
    mix = mix_of([0, math.log(2), math.log(5)], gamma=2.0)  # shares of 1/8, 2/8 and 5/8
    assert mix(layers, torch.tensor([[True, False]])).flatten().tolist() == pytest.approx(
        [130.25, 0]
    )
    assert mix.penalty(0.5).item() == pytest.approx(0.5 * (math.log(2) ** 2 + math.log(5) ** 2))


def test_layer_norm_is_over_a_sentences_own_tokens():
    # Means of 4 and 20, and variances of 5 and 100.
    layer = torch.tensor([[[1.0, 3], [5, 7]], [[10, 30], [math.nan, 99]], [[1, 1], [1, 1]]])
    mask = torch.tensor([[True, True], [True, False], [False, False]])
    expected = [*(value / math.sqrt(5) for value in (-3, -1, 1, 3)), -1, 1, 0, 0, 0, 0, 0, 0]
    found = ScalarMix(2, layer_norm=True)([layer, 3 * layer + 1], mask)
    assert found.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("layer_norm", [False, True])
def test_a_mixs_gradients(layer_norm):
    mix = ScalarMix(3, layer_norm=layer_norm).double()
    mask = torch.tensor([[True, True, True], [True, False, False], [False] * 3])

    def blend(layers, logits, gamma):
        return functional_call(mix, {"logits": logits, "gamma": gamma}, (layers, mask))

    torch.manual_seed(0)
    shapes = [(3, 3, 3, 2), (3,), ()]
    assert gradcheck(blend, [torch.randn(shape).double().requires_grad_() for shape in shapes])


def test_a_large_lambda_drives_the_mix_to_the_mean():
    layers = torch.randn(3, 4, 5, 6, generator=torch.Generator().manual_seed(0))

    def top_share(strength):
        mix = mix_of([-1.0, 0.0, 1.0])
        optimizer = torch.optim.Adam(mix.parameters(), lr=0.05)
        for _ in range(200):
            optimizer.zero_grad()
            ((mix(layers) - layers[2]).square().mean() + mix.penalty(strength)).backward()
            optimizer.step()
        return mix.weights[2].item()

    assert top_share(0) > 0.9
    assert top_share(100) == pytest.approx(1 / 3, abs=0.01)


def test_an_untrained_elmo_is_the_average_of_the_layers(tiny, elmo):
    module = Elmo(tiny, n_mixes=2)
    mixes, mask = module(module.prepare(TEXTS))
    assert [mix.shape for mix in mixes] == [(4, 8, module.dim)] * 2
    assert not mixes[1][~mask].any()
    found = [row[real].detach().numpy() for row, real in zip(mixes[1], mask, strict=True)]
    assert_close(found, elmo.embed(TEXTS, layers="average"), 1e-5)


def test_normalised_vectors_do_not_depend_on_the_batch(tiny):
    module = Elmo(tiny, layer_norm=True)
    together, alone = (module(module.prepare(texts)).mixes[0] for texts in (TEXTS, TEXTS[2:3]))
    torch.testing.assert_close(together[2, :3], alone[0], atol=1e-5, rtol=0)


def test_a_batch_of_empty_sentences(tiny):
    module = Elmo(tiny, layer_norm=True)
    assert module(module.prepare(["", []])).mixes[0].shape == (2, 0, 32)


def test_dropout_acts_only_in_training(tiny):
    module = Elmo(tiny, n_mixes=2, dropout=0.5)
    inputs = module.prepare(TEXTS[3:])
    whole = module.eval()(inputs).mixes[0]
    first, second = module.train()(inputs).mixes
    assert 0.3 < (first == 0).float().mean() < 0.7
    assert not torch.equal(first, second)
    torch.testing.assert_close(first[first != 0], 2 * whole[first != 0])


@pytest.mark.parametrize("trainable", [False, True])
def test_what_learns(tiny, trainable):
    module = Elmo(tiny, n_mixes=2, trainable=trainable)
    (sum(module(module.prepare(TEXTS)).mixes).square().sum() + module.penalty()).backward()
    for name, parameter in module.named_parameters():
        has_gradient = parameter.grad is not None and bool(parameter.grad.any())
        assert has_gradient == (trainable or name.startswith("mixes.")), name


def test_the_penalty_covers_every_mix_but_not_gamma(tiny):
    module = Elmo(tiny, n_mixes=2)
    for parameter in module.mixes.parameters():
        parameter.data.fill_(2)
    assert (module.penalty().item(), module.penalty(0.25).item()) == (24, 6)


def test_the_bilms_gradients():
    checkpoint = random_checkpoint(word_dim=2, cell_dim=3, projection_dim=2)
    bilm = BiLM(checkpoint).double()
    inputs = bilm.prepare([["w1", "ab"], ["w2"]])
    names, values = zip(*bilm.named_parameters(), strict=True)

    def layers(*weights):
        return functional_call(bilm, dict(zip(names, weights, strict=True)), (inputs,)).layers

    assert gradcheck(layers, values, fast_mode=True)


@pytest.mark.parametrize("isa", [ISAS[0], "numpy"])
def test_autocast(tiny, monkeypatch, isa):
    monkeypatch.setenv("POLYSEME_ISA", isa)
    module = Elmo(tiny, layer_norm=True, trainable=True)
    inputs = module.prepare(TEXTS)
    exact = module(inputs).mixes[0]
    with torch.autocast("cpu", torch.bfloat16):
        narrow = module(inputs).mixes[0]
    assert not torch.equal(narrow, exact)
    assert torch.cosine_similarity(narrow.flatten(), exact.flatten(), dim=0) > 0.999
    narrow.square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in module.parameters())


def test_inputs_and_outputs_divide_along_the_batch_as_data_parallel_needs(tiny):
    bilm = BiLM.from_pretrained(tiny)
    inputs = bilm.prepare(TEXTS).to("cpu")
    whole = torch.nn.DataParallel(bilm)(inputs)
    shards = [bilm(Inputs(*parts)) for parts in zip(*(t.chunk(2) for t in inputs), strict=True)]
    joined = type(whole)(*map(torch.cat, zip(*shards, strict=True)))
    assert joined.layers.shape == (3, 4, 8, 32)
    torch.testing.assert_close(joined.layers, whole.layers, atol=1e-5, rtol=0)
    assert torch.equal(joined.mask, whole.mask)


def test_a_module_can_be_copied_and_pickled(tiny):
    module = Elmo(tiny)
    expected = module(module.prepare(TEXTS)).mixes[0]
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        assert torch.equal(twin(twin.prepare(TEXTS)).mixes[0], expected)


def test_saving_keeps_every_bit(tmp_path):
    original = random_checkpoint(word_dim=3, alphabet="w1")
    BiLM(original).save(tmp_path / "tuned.safetensors")
    with open_checkpoint(tmp_path / "tuned.safetensors") as saved:
        torch.testing.assert_close(dict(saved.tensors), original.tensors, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda tiny: Elmo(tiny, n_mixes=0), "n_mixes must be"),
        (lambda tiny: Elmo(tiny, dropout=1), "dropout must be"),
        (lambda tiny: Elmo(tiny).prepare("one string"), "list of sentences"),
        (lambda tiny: Elmo(tiny).prepare([]), "at least one sentence"),
        (lambda tiny: Elmo(tiny)(TEXTS), "what `prepare` returns"),
        (lambda tiny: ScalarMix(3)(torch.zeros(2, 1, 1, 1)), r"shape \(3, batch"),
        (lambda tiny: polyseme.load(tiny, device="cuda:99"), "Can't run on cuda:99"),
    ],
)
def test_mistakes(tiny, mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake(tiny)


@pytest.mark.parametrize("code", ["import polyseme.nn", "from polyseme.pretrain import pretrain"])
def test_without_pytorch_the_error_names_the_extra(code):
    script = f"import sys; sys.modules['torch'] = None; {code}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[torch]"' in done.stderr.splitlines()[-1]


def test_the_pytorch_back_end_runs_long_sentences_in_exact_pieces(tiny, monkeypatch):
    monkeypatch.setattr(TorchEngine, "most_rows", 4)
    sizes, run = [], TorchEngine.run

    def counted(self, batch, state=None):
        sizes.append(batch.n_tokens)
        return run(self, batch, state)

    monkeypatch.setattr(TorchEngine, "run", counted)
    sentences = [*random_sentences(20), ["w1", "w22", "w333"] * 200]
    found, expected = (
        polyseme.load(tiny, device=device, warm_up="auto").embed(sentences)
        for device in ("torch-cpu", "cpu")
    )
    assert_close(found, expected, 2e-5)
    assert max(sizes) == 256


def test_the_pytorch_back_end_reads_every_variant(tmp_path):
    write_checkpoint(random_checkpoint(word_dim=11, alphabet="w0123"), tmp_path / "model")
    found, expected = (
        polyseme.load(tmp_path / "model", device=device).embed(SENTENCES)
        for device in ("torch-cpu", "cpu")
    )
    assert_close(found, expected, 2e-5)


def test_the_pytorch_back_end_in_lower_precisions(tiny, elmo, monkeypatch):
    with pytest.warns(PolysemeWarning, match="Using float32"):
        polyseme.load(tiny, device="torch-cpu", precision="int8")
    monkeypatch.setattr("polyseme.nn.devices.has_bfloat16", lambda device: True)
    narrow = polyseme.load(tiny, device="torch-cpu", precision="bfloat16")
    found, exact = (torch.tensor(model.embed(TEXTS)[0]) for model in (narrow, elmo))
    assert not torch.equal(found, exact)
    assert torch.cosine_similarity(found, exact, dim=2).mean(dim=1).min() >= 0.9999


def test_the_embed_command_on_pytorch(embed):
    found, expected = (
        embed("in.txt", "Some words.\n\nMore.\n", "--pool", "mean", "--device", device).records
        for device in ("torch-cpu", "cpu")
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["vectors"] == pytest.approx(theirs["vectors"], abs=1e-5)


def test_a_bilm_that_is_given_stays_as_trainable_as_it_was(tiny):
    def learns(elmo):
        return {parameter.requires_grad for parameter in elmo.bilm.parameters()}

    bilm = BiLM.from_pretrained(tiny, trainable=True)
    assert learns(Elmo(bilm)) == {True}
    assert learns(Elmo(bilm, trainable=False)) == learns(Elmo(tiny)) == {False}
