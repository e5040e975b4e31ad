"""The kernels against their twins, and what must not change a result."""

import os
import signal
import threading
import time
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from support import (
    BACK_ENDS,
    ISAS,
    LEAST_COSINE,
    NATIVE_BACK_ENDS,
    assert_close,
    mean_cosines,
    posix_only,
    random_checkpoint,
    random_sentences,
    shared,
)

import polyseme
from polyseme.checkpoint import CnnConfig, State, open_checkpoint
from polyseme.engine import Engine, _kernels, available_threads, cache, native
from polyseme.engine.quota import quota_cpus
from polyseme.text import Batch

# Several blocks deep, and no size is a multiple of anything.
RAGGED_CNN = CnnConfig(
    character_dim=3, filters=((2, 65), (5, 500)), n_highways=2, activation="tanh"
)
SHAPES = {
    "ragged": {"cnn": RAGGED_CNN, "cell_dim": 1100, "projection_dim": 70},
    "deep input": {"cell_dim": 530, "projection_dim": 515, "n_layers": 1},
    "no projection": {"cell_dim": 520, "projection_dim": 520, "has_projection": False},
    "one of everything": {"cell_dim": 2, "projection_dim": 1},
    "words and code points": {"word_dim": 11, "alphabet": "w0123", "forget_bias": 0.0},
    "projected words": {"cnn": None, "word_dim": 20},
}
LOWER_PRECISIONS = [pair for pair in BACK_ENDS if pair[1] != "float32"]


def run(engine, sentences):
    batch = Batch.of(sentences)
    layers, _ = engine.run(batch)
    return [layers[:, begin:end] for begin, end in pairwise(batch.offsets)]


def test_the_native_kernels_are_built():
    assert "portable" in ISAS


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("isa", "precision"), NATIVE_BACK_ENDS)
def test_kernels_agree_with_their_twins(isa, precision, shape):
    checkpoint, sentences = random_checkpoint(**SHAPES[shape]), random_sentences(50, longest=6)
    expected = run(Engine(checkpoint, isa="numpy"), sentences)
    found = run(Engine(checkpoint, isa=isa, precision=precision, threads=6), sentences)
    if precision == "float32":
        assert_close(found, expected, 2e-5)
    else:
        assert mean_cosines(found, expected).min() >= LEAST_COSINE[precision]


@pytest.mark.parametrize(("isa", "precision"), BACK_ENDS)
def test_batch_threads_and_earlier_calls_change_nothing(isa, precision):
    checkpoint = random_checkpoint(**SHAPES["ragged"])
    sentences = [*random_sentences(200, longest=3), *random_sentences(3, longest=40, seed=1)]
    atol = 1e-5 if isa == "numpy" else 0  # BLAS promises no order of summing; the kernels do

    def engine(threads):
        return Engine(checkpoint, isa=isa, precision=precision, threads=threads)

    used = engine(1)
    expected = run(used, sentences)
    assert_close(run(used, sentences[::-1]), expected[::-1], atol)
    for threads in (2, 3, 4, 16):
        assert_close(run(engine(threads), sentences), expected, atol)
        fresh = engine(threads)
        assert_close([run(fresh, [words])[0] for words in sentences[-5:]], expected[-5:], atol)


@pytest.mark.parametrize("threads", [1, 2, 3, 4, 8])
def test_dividing_a_wide_batch_changes_nothing(threads):
    checkpoint = random_checkpoint(projection_dim=64, cell_dim=96)
    rows = [[f"w{row % 7}", f"w{row}", f"w{row % 31}"] for row in range(333)]
    alone = Engine(checkpoint, threads=1)
    expected = [run(alone, [words])[0] for words in rows]
    assert_close(run(Engine(checkpoint, threads=threads), rows), expected, 0)


def test_more_threads_get_wider_runs_up_to_a_bound():
    rows = [Engine(random_checkpoint(), threads=n).most_rows for n in (1, 4, 8, 16, 64)]
    assert rows == [256, 256, 512, 1024, 1024]


@pytest.mark.parametrize("room", [0, 3, 1000])
def test_work_is_not_repeated_and_saving_it_changes_nothing(room, monkeypatch):
    """`room` is the number of words that the cache of first-layer products can hold."""
    dim, cell_dim = 16, 1040
    monkeypatch.setattr(native, "_PRODUCT_CACHE_BYTES", room * 4 * (8 * cell_dim + dim))
    checkpoint = random_checkpoint(projection_dim=dim, cell_dim=cell_dim)
    # Ten words, of which two open the rows and five close them.
    rows = [[f"w{row % 2}", f"w{row % 10}", f"w{row % 5}"] for row in range(60)]
    alone = Engine(checkpoint, threads=1)
    expected = [run(alone, [words])[0] for words in rows]

    batch, state = Batch.of(rows), State.zeros(checkpoint.config.lstm)
    bilstm = native.NativeBiLstm(checkpoint, alone.isa, "float32", n_threads=6)
    n_steps = (2 + 2 * 60) + (5 + 2 * 60)
    for n_new_words in (10, max(10 - room, 0)):
        out = [np.full_like(vectors, np.nan) for vectors in expected]
        work = bilstm.run_into(alone.token_vectors(batch.words), batch, state, out)
        assert_close(out, expected, 0)
        # A layer's input and recurrent weights are 4 of these each, and its projection 1.
        assert work / (dim * cell_dim) == pytest.approx(2 * 4 * n_new_words + (5 + 9) * n_steps)


@pytest.mark.parametrize(
    ("isa", "precision"), [pair for pair in NATIVE_BACK_ENDS if "emulated" not in pair[0]]
)
def test_a_sentence_longer_than_the_table_of_input_products(isa, precision):
    checkpoint = random_checkpoint(cell_dim=8200, projection_dim=4)
    engine = Engine(checkpoint, isa=isa, precision=precision)
    words = [f"w{number}" for number in range(500)]
    whole, _ = engine.run(Batch.of([words]))
    state, pieces = None, []
    for start in range(0, 500, 50):
        layers, state = engine.run(Batch.of([words[start : start + 50]]), state)
        pieces.append(layers[..., :4])
    np.testing.assert_array_equal(np.concatenate(pieces, axis=1), whole[..., :4])


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_every_x86_set_gives_the_same_bits(precision):
    wide = [isa for isa, name in BACK_ENDS if name == precision and isa.startswith(("avx", "amx"))]
    if len(wide) < 2:
        pytest.skip("needs AVX2, and a later set or its emulation")
    checkpoint, sentences = random_checkpoint(**SHAPES["ragged"]), random_sentences(30, longest=9)
    expected = run(Engine(checkpoint, isa="avx2", precision=precision), sentences)
    for isa in wide:
        assert_close(run(Engine(checkpoint, isa=isa, precision=precision), sentences), expected, 0)


@pytest.mark.parametrize(("isa", "precision"), NATIVE_BACK_ENDS)
def test_a_rows_product_is_the_same_among_any_number_of_rows(isa, precision):
    rng = np.random.default_rng(0)
    weights, rows = (rng.normal(size=shape).astype(np.float32) for shape in ((580, 70), (70, 580)))
    bias = rng.normal(size=70).astype(np.float32)
    linear, whole = _kernels.Linear(isa, precision, weights, bias), np.empty((70, 70), np.float32)
    linear.apply(rows, whole, 3)
    error = np.linalg.norm(whole - (rows @ weights + bias)) / np.linalg.norm(whole)
    assert error < {"float32": 1e-6, "bfloat16": 2**-8, "int8": 2**-6}[precision]
    for n_rows in range(1, 70):
        linear.apply(rows[-n_rows:], part := np.empty((n_rows, 70), np.float32), 1)
        np.testing.assert_array_equal(part, whole[-n_rows:])


@pytest.mark.parametrize("threads", [1, 3, 6])
@pytest.mark.parametrize("isa", [ISAS[0], "numpy"])
@pytest.mark.parametrize(
    "sentences", [[["a"] * 30, [], ["b", "c"]], [["a", f"w{row}"] for row in range(150)]]
)
def test_sums_are_those_of_the_vectors(sentences, isa, threads):
    checkpoint = random_checkpoint(cell_dim=1100, projection_dim=70, n_layers=3)
    engine, batch = Engine(checkpoint, isa=isa, threads=threads), Batch.of(sentences)
    sums, last = engine.run_sums(batch, State.zeros(checkpoint.config.lstm))
    alone = Engine(checkpoint, isa=isa, threads=1)
    expected = [row.sum(axis=1, dtype=np.float64) for row in run(alone, sentences)]
    np.testing.assert_allclose(sums.swapaxes(0, 1), expected, rtol=0, atol=1e-12)
    assert_close(last, alone.run(batch)[1], 0)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/a/b", {"cpu.max": "800000 100000", "a/b/cpu.max": "50000 100000"}, 1),
        ("0::/a", {"other/cpu.max": "100000 100000", "a/cpu.max": "max 100000"}, None),
        ("2:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "400", "cpu/a/cpu.cfs_period_us": "100"}, 4),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
    ],
)
def test_the_tightest_quota_of_nested_groups_counts(tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": f"3:memory:/other\n{membership}"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert quota_cpus(tmp_path) == expected


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("isa", [isa for isa, name in BACK_ENDS if name == "int8"])
def test_int8_does_not_saturate_on_the_worst_operands(isa, sign):
    """Equal weights meet activations at the top of their range, in every pair."""
    checkpoint = random_checkpoint(cnn=None, word_dim=4, n_layers=1, projection_dim=64, cell_dim=80)
    checkpoint.tensors["projection.weight"][:] = 0
    checkpoint.tensors["projection.bias"][:] = [-1, *[1] * 63]
    for direction in ("forward", "backward"):
        checkpoint.tensors[f"{direction}.0.weight"][:] = sign / 64
    found = run(Engine(checkpoint, isa=isa, precision="int8"), [["w1"]])
    assert_close(found, run(Engine(checkpoint, isa="numpy"), [["w1"]]), 0.03)


@pytest.mark.parametrize(
    "name", ["small", "trained", pytest.param("original", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("isa", "precision"), LOWER_PRECISIONS)
def test_lower_precisions_stay_close(isa, precision, name, seeded):
    text = "She sat on the bank of the river , while the bank raised its rates by 0.25 % . "
    text += "Kieffer , the only junior in the group , was commended for his excellent play ."
    sentences = [sentence.split() for sentence in text.split(" . ")]
    with open_checkpoint(
        shared("reference/trained") if name == "trained" else seeded(name)
    ) as model:
        exact, rounded = Engine(model), Engine(model, isa=isa, precision=precision)
    cosines = mean_cosines(run(rounded, sentences), run(exact, sentences))
    assert LEAST_COSINE[precision] <= cosines.min() < 1


@pytest.mark.parametrize("isa", ISAS)
def test_huge_values_saturate_the_gates_and_stay_finite(isa):
    checkpoint = random_checkpoint(cell_clip=None, projection_clip=None)
    checkpoint.tensors["forward.0.bias"] *= 1e6
    sentences = [["w1"] * 200]
    (found,) = run(Engine(checkpoint, isa=isa), sentences)
    assert np.isfinite(found).all()
    assert_close([found], run(Engine(checkpoint, isa="numpy"), sentences), 1e-5)


@pytest.mark.parametrize("isa", ISAS)
def test_an_empty_row_keeps_its_state_and_the_given_state_is_not_changed(isa):
    engine = Engine(random_checkpoint(), isa=isa)
    _, state = engine.run(Batch.of([["a"], ["b"]]))
    before = State(state.cells.copy(), state.hidden.copy())
    _, after = engine.run(Batch.of([[], ["c"]]), state)
    np.testing.assert_array_equal(state.cells, before.cells)
    np.testing.assert_array_equal(after.cells[:, :, 0], before.cells[:, :, 0])
    assert not np.array_equal(after.cells[:, :, 1], before.cells[:, :, 1])
    assert engine.run(Batch.of([]))[0].shape == (3, 0, 24)


def test_the_binding_refuses_what_would_read_out_of_bounds():
    engine, good = Engine(random_checkpoint()), Batch.of([["a", "b"], ["c"]])
    with pytest.raises(ValueError, match="token id is out of range"):
        engine.run(Batch(good.words, good.forward + 1, good.backward, good.offsets))
    with pytest.raises(ValueError, match="offsets"):
        engine.run(Batch(good.words, good.forward, good.backward, good.offsets * 2))
    with pytest.raises(ValueError, match="cells has the wrong shape"):
        engine.run(good, State.zeros(engine.config.lstm, 3))
    state, (layers, _) = State.zeros(engine.config.lstm), engine.run(good)
    run_into = partial(engine._bilstm.run_into, engine.token_vectors(good.words), good, state)
    with pytest.raises(ValueError, match="a place for each token"):
        run_into([layers, layers])
    with pytest.raises(TypeError):  # a copy would be filled in its place
        run_into([layers[:, :2], layers[:, 2:]])


def test_a_precision_that_would_be_no_faster_falls_back_with_a_warning():
    with pytest.warns(polyseme.PolysemeWarning, match="Using float32, because int8"):
        assert Engine(random_checkpoint(), isa="portable", precision="int8").precision == "float32"


def test_an_unknown_instruction_set_lists_those_that_run(tiny, monkeypatch):
    monkeypatch.setenv("POLYSEME_ISA", "sse1")
    with pytest.raises(polyseme.UsageError, match=r"POLYSEME_ISA must be one of .*portable"):
        polyseme.load(tiny)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_cpus_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert available_threads() == Engine(random_checkpoint()).n_threads == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_the_word_cache_computes_a_word_once_and_forgets_the_least_recent(monkeypatch):
    monkeypatch.setattr(cache, "_BUDGET_BYTES", 2 * (4 + cache._ENTRY_OVERHEAD_BYTES))
    computed = []

    def compute(words):
        computed.extend(words)
        return np.array([[ord(word)] for word in words], dtype=np.float32)

    vectors = cache.WordCache(1, compute)
    for words in ("ab", "a", "c", "a", "bcde"):
        assert vectors(list(words)).ravel().tolist() == list(map(ord, words))
    assert "".join(computed) == "abcbde"


@posix_only
def test_ctrl_c_stops_a_kernel_call():
    engine = Engine(random_checkpoint(cell_dim=32_768, projection_dim=64), threads=4)
    batch = Batch.of([["a"] * 300_000])  # many minutes of work
    engine.token_vectors(batch.words)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        engine.run(batch)
    assert time.monotonic() - started < 30
    assert engine.run(Batch.of([["a"]]))[0].shape == (3, 1, 128)
