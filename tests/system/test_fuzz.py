"""Whatever a parser is given, the outcome is a result or polyseme's own error.

With POLYSEME_FUZZ_SECONDS set, each test spends that much CPU time on new seeds.
"""

import os
import time

import pytest
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st
from support.damage import ODD_TEXTS, damage
from support.parsers import TARGETS

from polyseme import PolysemeError
from polyseme.errors.warnings import collected_warnings
from polyseme.text import TOKENIZERS, split_sentences
from polyseme.text.escapes import SIGNS

SECONDS = float(os.environ.get("POLYSEME_FUZZ_SECONDS", 0))
EFFORTS = [pytest.param(5, id="quick"), pytest.param(60, id="slow", marks=pytest.mark.slow)]


def check(strategy, test, n_examples):
    def run(**how):
        settings(**how)(given(strategy)(test))()

    run(max_examples=n_examples)
    deadline = time.process_time() + SECONDS
    while time.process_time() < deadline:
        run(max_examples=200, derandomize=False)


@pytest.mark.parametrize("n_examples", EFFORTS)
@pytest.mark.parametrize("name", TARGETS)
def test_damage_gives_a_result_or_our_own_error(name, n_examples):
    paths, readers = TARGETS[name]()

    def read_damaged(rng):
        path, read = rng.choice(paths), rng.choice(readers)
        damaged = damage(sound := path.read_bytes(), rng)
        assume(damaged != sound)
        note(f"{path}: {damaged!r:.2000}")
        path.write_bytes(damaged)
        try:
            read(path)
        except PolysemeError as error:
            message = str(error)
            assert len(message) < 2000, "an error quotes only a little of a file"
        finally:
            path.write_bytes(sound)

    with collected_warnings():
        for path in paths:  # or else every error might be the sample's fault
            assert readers[0](path)
        check(st.randoms(use_true_random=True), read_damaged, n_examples)


PIECES = (
    *(text for text in ODD_TEXTS if len(text) < 9),
    *("can", "not", "n't", "'s", "’", "“", "…", ".", "Mr.", "U.S.", "No.", "@", "a.org", "http://"),
    *("$", "e\u0301", "\u00ad", "\u200d", "\u200b", "\ud800", "👩", "🇳🇴", "。", "İ"),
)


@pytest.mark.parametrize("n_examples", EFFORTS)
def test_offsets_are_in_order_and_cover_the_text(n_examples):
    def tokenize(text):
        for name, tokenizer in TOKENIZERS.items():
            tokens, at = tokenizer(text), 0
            for word, start, end in tokens:
                assert word
                assert at <= start < end <= len(text)
                assert not any(c.isprintable() and not c.isspace() for c in text[at:start])
                written = text[start:end]
                if name != "words" or (written.isascii() and "`" not in written):  # are respelt
                    assert word in (written, SIGNS.get(written))
                at = end
            assert not any(c.isprintable() and not c.isspace() for c in text[at:])
            assert [token for own in split_sentences(text, tokens) for token in own] == tokens

    texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=3).map("".join)
    check(texts, tokenize, 4 * n_examples)
