import json
import multiprocessing
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import posix_only, run_process, shared
from support.labelled import BANKS, as_conllu

import polyseme
from polyseme.analysis import collect_uses, explore
from polyseme.analysis.senses.clustering import find_groups, find_senses
from polyseme.analysis.senses.features import unit

RIVER, MONEY = BANKS
TEXT = "A bank, and a Bank. No banks here.\nNothing.\n\nI’m in New York. The bank’s shut.\n"


@pytest.fixture(scope="module")
def mini():
    return polyseme.load("mini")


def test_the_senses_come_apart_in_groups_and_on_the_map(mini):
    for group in explore("bank", RIVER + MONEY, model=mini).groups:
        assert len({use.text in RIVER for use in group.uses}) == 1
    found = explore("bank", [*RIVER, "No such word.", *MONEY], model=mini, n_groups=2)
    groups = {frozenset(use.text for use in group.uses): group for group in found.groups}
    assert set(groups) == {frozenset(RIVER), frozenset(MONEY)}
    assert "camped" in groups[frozenset(RIVER)].keywords
    assert "raised" in groups[frozenset(MONEY)].keywords

    spelt, *_, top = (np.linalg.norm(points[:, None] - points, axis=2) for points in found.maps)
    assert max(top[:12, :12].mean(), top[12:, 12:].mean()) < top[:12, 12:].mean() / 2
    assert 0 < spelt[np.triu_indices(24, 1)].min() < spelt.max() < 0.4  # one disc


@pytest.mark.parametrize("n_groups", [2, 3, 5])
def test_the_number_of_groups_follows_the_data_unless_it_is_given(n_groups):
    rng, truth = np.random.default_rng(0), np.repeat(range(n_groups), range(60, 10, -10)[:n_groups])
    points = np.eye(20)[truth] + rng.normal(0, 0.1, (len(truth), 20))
    features = unit(np.stack([points, points], axis=1))
    assert find_groups(features).tolist() == truth.tolist()
    assert set(find_groups(features, 2)) == {0, 1}


def test_a_word_is_left_whole_unless_its_contexts_differ_with_it():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [60, 40])
    words, related, unrelated = (
        unit(np.eye(20)[codes] + rng.normal(0, 0.1, (100, 20)))
        for codes in (truth, truth, rng.permutation(truth))
    )
    assert find_senses(np.stack([words, related], axis=1)).tolist() == truth.tolist()
    assert not find_senses(np.stack([words, unrelated], axis=1)).any()


def test_a_word_of_one_sense_is_divided_only_on_request(mini):
    corpus = shared("data/corpus/heldout.txt.xz")
    assert len(explore("second", corpus, model=mini).groups) > 1
    whole = explore("November", corpus, model=mini)
    assert len(whole.groups) == 1
    assert "No senses stand apart. To divide the uses anyway, give n_groups=3." in str(whole)
    assert len(explore("November", corpus, model=mini, n_groups=3).groups) == 3


def test_like_lists_the_nearest_uses_by_cosine(command, mini):
    Path("in.txt").write_text("\n".join(RIVER + MONEY))
    like = "She asked the bank for a loan."
    outcome = command(
        "explore", "bank", "in.txt", "--like", like, "--top", 24, "-m", "mini", "--json"
    )
    ((_, uses, cosines),) = (found.values() for found in json.loads(outcome.stdout)["nearest"])
    assert uses[0]["text"] in MONEY
    query, *others = mini.embed([like, *(use["text"] for use in uses)], layers="top")
    expected = [
        unit(v)[use["position"]] @ unit(query)[3] for v, use in zip(others, uses, strict=True)
    ]
    np.testing.assert_allclose(cosines, expected, atol=1e-6)
    assert cosines == sorted(cosines, reverse=True)
    assert "Nearest to: She asked the [bank]" in str(explore("bank", RIVER, model=mini, like=like))
    command("explore", "bank", "in.txt", "--like", "A loan.").assert_error("--like", "'A loan.'")


def test_like_searches_the_uses_that_the_sample_lacks(elmo):
    texts = [f"Item {n} of the bank is open." for n in range(1200)]
    texts[700] = like = "She sat on the muddy bank with a rod."
    (nearest,) = explore("bank", texts, model=elmo, like=like, max_uses=5).nearest
    assert (nearest.uses[0].line, len(nearest.uses)) == (701, 10)
    assert nearest.cosines[0] == pytest.approx(1)


def test_a_form_that_never_occurs_is_named(elmo):
    with pytest.warns(polyseme.PolysemeWarning, match="'bnak' .* spellings: 'bank', 'beak'"):
        explore(["a", "bnak"], ["a Benaki beak beak bank"], model=elmo)


def test_only_sentences_with_the_word_are_embedded(elmo, monkeypatch):
    seen, stream = [], elmo.stream

    def watched(sentences, **options):
        seen.extend(sentences := list(sentences))
        return stream(sentences, **options)

    monkeypatch.setattr(elmo, "stream", watched)
    monkeypatch.setattr(
        "polyseme.analysis.senses.explorer._FEWEST_USES", 3
    )  # fewer need no vectors
    found = explore("bank", TEXT.splitlines(), model=elmo)
    assert [use[:5] for use in found.uses] == [
        ("A ", "bank", ", and a Bank.", 1, 1),
        ("A bank, and a ", "Bank", ".", 1, 5),
        ("The ", "bank", "’s shut.", 4, 7),
    ]
    assert {" ".join(tokens) for tokens in seen} == {"A bank , and a Bank .", "The bank 's shut ."}


@pytest.mark.parametrize(
    ("word", "flags", "expected"),
    [
        ("Bank", ["--match-case"], ["Bank"]),
        ("banks", ["--also", "nothing"], ["banks", "Nothing"]),
        ("new york", ["--also", "York"], ["New York"]),
        ("I'm", [], ["I’m"]),
    ],
)
def test_forms_and_phrases(command, tiny, word, flags, expected):
    Path("in.txt").write_text(TEXT, "utf-8")
    found = json.loads(command("explore", word, "in.txt", "-m", tiny, "--json", *flags).stdout)
    assert [use["word"] for use in found["groups"][0]["uses"]] == expected


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("in.csv", "key,body\n1,no\n2,I don't know\n", ["--column", "body"]),
        ("in.jsonl", '"no"\n\n["I", "don\'t", "know"]\n', []),
        ("in.conllu", "\n\n" + as_conllu([[("I", "X"), ("don't", "X"), ("know", "X")]]), []),
    ],
)
def test_any_input_of_embed_can_be_explored(command, tiny, name, content, flags):
    Path(name).write_text(content)
    found = json.loads(command("explore", "don't", name, "-m", tiny, "--json", *flags).stdout)
    assert [(use["text"], use["line"]) for use in found["groups"][0]["uses"]] == [
        ("I don't know", 3)
    ]


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet", "in.tsv"])
def test_any_table_can_be_explored(command, tiny, elmo, name):
    table = pd.DataFrame({"n": [1, 2], "Message": ["No.", "The bank is shut."]})
    write = {"xlsx": table.to_excel, "parquet": table.to_parquet}.get(name[3:])
    write(name, index=False) if write else table.to_csv(name, sep="\t", index=False)
    outcome = command("explore", "bank", name, "--column", "Message", "-m", tiny)
    assert "The [bank] is shut." in outcome.stdout
    for corpus in name, table:
        (use,) = explore("bank", corpus, column="Message", model=elmo).uses
        assert use.text == "The bank is shut."


def test_several_files_and_folders_can_be_explored(command, tiny, elmo):
    Path("old").mkdir()
    names = [str(Path("old", "a.txt")), str(Path("old", "b.txt"))]
    Path(names[0]).write_text("The post is late.\n")
    Path(names[1]).write_text("Nothing.\nThe post is late.\n")
    for corpus in names, list(map(Path, names)), "old":
        found = explore("post", corpus, model=elmo)
        assert [(use.file, use.line) for use in found.uses] == [(names[0], 1), (names[1], 2)]
    assert collect_uses("post", "old", model=elmo)["post"].files.tolist() == names
    outcome = command("explore", "post", *names, "-m", tiny, "-o", "out.html")
    for shown in outcome.stdout, Path("out.html").read_text("utf-8"):
        assert "b.txt:2" in shown
    with pytest.raises(polyseme.DataError, match="in the sentences that were given"):
        explore("post", [names[0], "absent.txt"], model=elmo)


@pytest.mark.filterwarnings("ignore:The text is wrapped")
def test_wrapped_prose_is_explored_by_whole_sentences(elmo):
    Path("in.txt").write_text(
        f"{textwrap.fill(' '.join(RIVER), 70)}\n\n{textwrap.fill(' '.join(MONEY), 70)}"
    )
    assert [use.text for use in explore("bank", "in.txt", model=elmo).uses] == RIVER + MONEY
    by_lines = explore("bank", "in.txt", model=elmo, paragraphs=False)
    assert [use.text for use in by_lines.uses] != RIVER + MONEY


def test_a_map_replaces_only_an_earlier_report(command, tiny, elmo):
    for name in "corpus.txt", "corpus2.txt", "mine.html":
        Path(name).write_text("a bank\n")
    start = "explore", "bank", "corpus.txt", "-m", tiny, "-o"
    command(*start, "corpus2.txt").assert_error("corpus2.txt", ".html")
    command(*start, "mine.html").assert_error("mine.html", "--overwrite")
    with pytest.raises(polyseme.OutputError, match="overwrite=True"):
        explore("bank", "corpus.txt", model=elmo).save_report("mine.html")
    assert Path("corpus2.txt").read_text() == Path("mine.html").read_text() == "a bank\n"
    assert command(*start, "mine.html", "--overwrite").status == 0
    assert command(*start, "mine.html").status == 0


def test_uses_replace_only_earlier_uses(elmo):
    uses = collect_uses("a", ["a b"], model=elmo)
    np.savez("mine.npz", a=[1])
    with pytest.raises(polyseme.OutputError, match="overwrite=True"):
        uses.save("mine.npz")
    uses.save("mine.npz", overwrite=True)
    uses.save("mine.npz")


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_processes_read_the_right_vectors(elmo):
    uses = collect_uses(["the", "bank"], (RIVER + MONEY) * 20, model=elmo)
    expected = {word: uses[word].vectors for word in uses}

    def check(word):
        for _ in range(20):
            np.testing.assert_array_equal(uses[word].vectors, expected[word])

    children = [multiprocessing.get_context("fork").Process(target=check, args=[w]) for w in uses]
    for child in children:
        child.start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [*uses] * 4))
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]


def test_a_word_that_never_occurs_gets_near_spellings(tiny):
    outcome = run_process("explore", "bnak", "-", "-m", tiny, "-o", "out.html", stdin=TEXT.encode())
    outcome.assert_error("'bnak' doesn't occur in stdin", "Near spellings: 'bank'")
    assert not Path("out.html").exists()


def test_two_uses_get_a_list_and_no_map(command, tiny):
    Path("in.txt").write_text("\n".join(RIVER[:2]))
    outcome = command("explore", "bank", "in.txt", "-m", tiny, "-o", "out.html")
    assert outcome.stdout.count("north [bank] of the") == 2
    page = Path("out.html").read_text("utf-8")
    assert page.count("<mark>bank</mark>") == 2
    assert "<svg" not in page


def test_many_uses_are_sampled_from_all_of_the_corpus(elmo):
    found = explore("bank", (f"bank {n}" for n in range(5000)), model=elmo, max_uses=40)
    lines = [use.line for use in found.uses]
    assert len(lines) == 40
    assert lines == sorted(lines)
    assert 10 < sum(line > 2500 for line in lines) < 30
    for shown in str(found), found._repr_html_():
        assert "a random sample of 40 of the 5,000 uses" in shown


@pytest.mark.parametrize("texts", [["bank"] * 30, ["a bank", "b bank"] * 5, RIVER[:6]])
def test_repeated_and_few_sentences_still_make_a_map(elmo, texts):
    found = explore("bank", texts, model=elmo)
    assert len(found.groups) <= len(set(texts))
    for points in found.maps:
        assert len(np.unique(points.round(3), axis=0)) == len(texts)
        assert np.abs(points).max() <= 1


def test_a_line_that_never_ends_is_read_around_the_word(elmo):
    (use,) = explore("bank", ["x " * 5000 + "bank" + " y" * 5000], model=elmo).uses
    assert (use.text, use.position) == ("… " + "x " * 100 + "bank" + " y" * 100 + " …", 5000)


def test_a_malformed_line_is_named(command, tiny):
    Path("in.jsonl").write_text('"a bank"\n{oops\n')
    command("explore", "bank", "in.jsonl", "-m", tiny).assert_error("in.jsonl:2")


@pytest.mark.parametrize("layers", ["all", "top", "concat", "0,2"])
def test_targets_get_the_vectors_that_embed_gives(embed, layers):
    Path("words.txt").write_text("bank\t0.7\n\n New  York \nbank\nbnaks\n")
    lines = [np.float32(r["vectors"]) for r in embed("in.txt", TEXT, "--layers", layers).records]
    outcome = embed("in.txt", TEXT, "--layers", layers, "--targets", "words.txt", "-o", "uses.npz")
    assert "'bnaks' doesn't occur in in.txt. Near spellings: 'banks'" in outcome.stderr
    assert "4 uses of 3 words" in outcome.stderr
    with np.load("uses.npz") as uses:
        places = list(zip(uses["bank/lines"], uses["bank/positions"], strict=True))
        assert places == [(1, 1), (1, 5), (4, 7)]
        expected = np.stack([lines[line - 1][..., at, :] for line, at in places], axis=-2)
        np.testing.assert_array_equal(uses["bank"], expected)
        np.testing.assert_allclose(uses["New York"], lines[3][..., 3:5, :].mean(-2, keepdims=True))
        assert uses["bank/offsets"].tolist() == [[2, 6], [14, 18], [21, 25]]
        assert uses["bnaks"].shape == (*expected.shape[:-2], 0, expected.shape[-1])


def test_split_sentences_keep_their_place_in_the_line(elmo):
    uses = collect_uses(["bank"], TEXT.splitlines(), model=elmo, split_sentences=True)
    assert uses["bank"].positions.tolist() == [1, 5, 7]
    (alone,) = elmo.embed(["The bank's shut."])
    np.testing.assert_array_equal(uses["bank"].vectors[:, 2], alone[:, 1])
    assert "<td>bank</td><td>3</td>" in uses._repr_html_()


def test_targets_keep_the_ids_of_their_rows(embed):
    Path("words.txt").write_text("a/b\n")
    embed("in.csv", "id,text\n007,c\n008,a/b\n", "--targets", "words.txt", "-o", "uses.npz")
    with np.load("uses.npz") as uses:
        assert (uses["a/b/ids"].tolist(), uses["a/b/lines"].tolist()) == (["008"], [3])


@pytest.mark.parametrize(
    ("words", "flags", "phrase"),
    [
        ("a", [], "-o uses.npz"),
        ("a", ["-o", "uses.h5"], "-o uses.npz"),
        ("a", ["-o", "uses.npz", "--pool", "mean"], "--pool"),
        ("\n", ["-o", "uses.npz"], "words.txt has no words"),
        ("a\na/lines", ["-o", "uses.npz"], "'a/lines'"),
    ],
)
def test_mistakes_with_targets(embed, words, flags, phrase):
    Path("words.txt").write_text(words)
    embed("in.txt", "a", "--targets", "words.txt", *flags).assert_error(phrase)
    assert not list(Path().glob("uses*"))
