import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.periods import MONEY, ORDINARY, RIVER, period, sentences

import polyseme
from polyseme.analysis import change

OLD, NEW = period(40, 0, seed=0), period(12, 28, seed=1)


@pytest.fixture(scope="module")
def mini():
    return polyseme.load("mini")


@pytest.fixture(scope="module")
def found(mini):
    return change(OLD, NEW, model=mini, top=2)


@pytest.fixture
def run(command, tiny):
    """The command, on two files unless others are named. It returns the outcome and the JSON."""
    Path("old.txt").write_text("\n".join(OLD))
    Path("new.txt").write_text("\n".join(NEW))
    Path("words.txt").write_text("bank\nbook\n")
    return lambda *arguments: command("change", *arguments, "-m", tiny, "--json")


def words_of(outcome):
    assert outcome.status == 0, outcome.stderr
    return {entry["word"]: entry for entry in json.loads(outcome.stdout)["words"]}


def test_the_word_that_changed_comes_first(found):
    words = found.words.set_index("word")
    assert words.index[0] == "bank"
    assert words.score.is_monotonic_decreasing
    bank = words.loc["bank"]
    assert (bank["count_corpus 1"], bank["count_corpus 2"], bank.kind) == (40, 40, "meaning")
    assert 0 < bank.low < bank.score < bank.high
    assert bank.p_value < 0.01
    assert (words.p_value[["book", "wall", "song", "bread"]] > 0.05).all()
    assert "." not in words.index
    assert "loan" not in words.index


def test_the_groups_show_the_new_sense(found):
    groups = found.groups.query("word == 'bank'").set_index("group")
    uses = found.uses.query("word == 'bank'")
    is_money = uses.text.str.contains("|".join(MONEY))
    assert is_money.groupby(uses.group).nunique().eq(1).all()
    money = groups.loc[uses.group[is_money].unique()]
    assert set(money.trend) == {"new"}
    assert money[["share_corpus 1", "share_corpus 2"]].sum().tolist() == pytest.approx([0, 0.7])
    assert {"loan", "savings", "money", "central"} & set(money.keywords.sum())
    for use in uses.itertuples():
        assert (OLD if use.period == "corpus 1" else NEW)[use.line - 1] == use.text
    assert "bank: Its meaning or its subject matter differs." in str(found)


def test_nothing_changes_between_two_samples_of_one_corpus(mini):
    words = change(period(20, 20, 0), period(20, 20, 1), model=mini, top=0).words
    assert len(words) > 15
    assert words.p_value.min() > 0.05


def test_what_differs_for_every_word_is_discounted(mini, monkeypatch):
    styled = [f"Honestly, {text[:-1]}, you know!" for text in period(40, 0, seed=1)]

    def median_score():
        return change(OLD, styled, model=mini, top=0).words.score.median()

    controlled = median_score()
    monkeypatch.setattr("polyseme.analysis.changes.sampling._MOST_SHIFTS", 0)
    assert controlled < median_score() / 4


@pytest.mark.parametrize(
    ("old", "new", "word", "kind", "detail"),
    [
        (
            ["picked a rose", "planted a white rose", "smelled the red rose"],
            ["visited Rose", "wrote to Rose", "married Rose"],
            "rose",
            "capitals",
            "capitalised, from 0% to 100%",
        ),
        (
            ["trimmed the bush", "hid behind a bush", "planted a thorny bush"],
            ["met President Bush", "wrote to President Bush", "praised President Bush"],
            "bush",
            "name",
            "“President Bush”, from 0% to 100%",
        ),
        (
            ["made a new plan", "changed the plan", "liked their plan"],
            ["had to plan a trip", "will plan the party", "could not plan it"],
            "plan",
            "part of speech",
            "%",
        ),
    ],
)
def test_other_causes_are_told_from_meaning(mini, old, new, word, kind, detail):
    corpora = (sentences(own, 30) + period(0, 0, seed) for seed, own in enumerate([old, new]))
    (row,) = change(*corpora, targets=[word], model=mini).words.itertuples()
    assert row.kind == kind
    assert detail in row.detail


def test_periods_come_from_a_column_in_order_of_time(mini):
    periods = {1000: (0, 30), 800: (30, 0), 1100: (0, 30), 900: (28, 2)}
    rows = [(year, text) for year, own in periods.items() for text in period(*own, seed=year)]
    table = pd.DataFrame(rows, columns=["year", "text"])
    found = change(table, by="year", targets=["bank", "book"], model=mini)
    assert found.periods == ["800", "900", "1000", "1100"]
    assert found.words.loc[0, ["word", "step_from", "step_to"]].tolist() == ["bank", "900", "1000"]
    shares = found.groups.query("word == 'bank'").groupby("trend").sum().filter(like="share")
    np.testing.assert_allclose(shares.loc["new"], [0, 2 / 30, 1, 1])
    np.testing.assert_allclose(shares.loc["lost"], [1, 28 / 30, 0, 0])


def test_a_period_with_too_few_uses_has_no_shares(elmo):
    found = change(OLD, period(2, 0, 2), NEW, targets=["bank"], model=elmo)
    (entry,) = found.summary()["words"]
    assert list(entry["counts"].values()) == [40, 2, 40]
    assert (entry["step_from"], entry["step_to"]) == ("corpus 1", "corpus 3")
    assert {group["shares"]["corpus 2"] for group in entry["groups"]} == {None}


def test_a_word_that_one_document_repeats_is_not_scored(elmo):
    documents = [[" ".join(sentences(ORDINARY, 8, 20 * p + n)) for n in range(20)] for p in (0, 1)]
    for own, deeds in zip(documents, [RIVER, MONEY], strict=True):
        own.append(" ".join(sentences(deeds, 30)))
    words = set(change(*documents, model=elmo, top=0).words.word)
    assert "book" in words
    assert "bank" not in words


def test_only_a_sample_is_embedded_and_no_sentence_twice(elmo, monkeypatch):
    calls, stream = [], elmo.stream

    def watched(sentences, **options):
        calls.append(sentences := list(sentences))
        return stream(sentences, **options)

    monkeypatch.setattr(elmo, "stream", watched)
    old, new = sentences(RIVER, 200) * 2, sentences(MONEY, 200)
    found = change(iter(old), iter(new), targets=["bank", "the"], max_uses=25, model=elmo, top=0)
    assert found.words.set_index("word").loc["bank", "count_corpus 1"] == 400
    assert 50 <= len(calls[-1]) == len(set(map(tuple, calls[-1]))) < 80
    assert found.n_embedded == sum(map(len, calls[-1]))


def test_a_target_may_have_several_forms_and_words(run):
    Path("words.txt").write_text("book | wall\t0.5\n\nold king\nBANK\nbnak\n")
    outcome = run("old.txt", "new.txt", "--targets", "words.txt")
    counts = {word: entry["counts"]["old.txt"] for word, entry in words_of(outcome).items()}
    text = " ".join(OLD)
    both = text.count(" book ") + text.count(" wall ")
    assert counts == {"book": both, "old king": text.count("old king"), "BANK": 40}
    assert "1 word can't be scored: 'bnak'" in outcome.stderr
    assert "Near spellings: 'bank'" in outcome.stderr
    assert "BANK" not in words_of(
        run("old.txt", "new.txt", "--targets", "words.txt", "--match-case")
    )


def test_conllu_is_matched_by_lemma_and_gives_its_parts_of_speech(run):
    for name, (form, tag) in {"old": ("leaves", "NOUN"), "new": ("left", "VERB")}.items():
        with Path(f"{name}.conllu").open("w") as file:
            for text in sentences([f"said {form}"], 30) + sentences(ORDINARY, 60):
                for number, word in enumerate(text.split(), start=1):
                    cells = (word, "leave", tag) if word == form else (word, word, "X")
                    print(number, *cells, *"______", sep="\t", file=file)
                print(file=file)
    Path("words.txt").write_text("leave\n")
    start = "old.conllu", "new.conllu", "--targets", "words.txt"
    entry = words_of(run(*start, "--match-lemma"))["leave"]
    assert entry["counts"] == {"old.conllu": 30, "new.conllu": 30}
    assert (entry["kind"], entry["detail"][:4]) == ("part of speech", "NOUN")
    run(*start).assert_error("'leave'", "can't be scored")


def test_a_table_may_give_each_uses_word_and_span(run):
    rows = [
        (
            "bank_nn",
            era,
            f"{text.index('bank') + 10}:{text.index('bank') + 14}",
            f"A “bank”! {text}",
        )
        for era, deeds in [(2, MONEY), (1, RIVER)]
        for text in sentences(deeds, 12)
    ]
    table = pd.DataFrame(rows, columns=["lemma", "era", "span", "context"])
    table.to_csv("uses.tsv", sep="\t", index=False)
    flags = ["--by", "era", "--column", "context", "-o", "out.html"]
    flags += ["--word-column", "lemma", "--span-column", "span"]
    assert words_of(run("uses.tsv", *flags))["bank_nn"]["counts"] == {"1": 12, "2": 12}
    page = Path("out.html").read_text("utf-8")
    assert page.count("<mark>bank</mark>") == page.count("A “bank”!") == 24
    for span, phrase in ("3-7", "such as 27:36"), ("400:404", "covers no word"):
        table.loc[5, "span"] = span
        table.to_csv("uses.tsv", sep="\t", index=False)
        run("uses.tsv", *flags).assert_error("uses.tsv:7", phrase)


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx", "in.parquet", "in.jsonl"])
def test_any_table_gives_what_two_text_files_give(run, name):
    table = pd.DataFrame({"era": [1850] * len(OLD) + [1990] * len(NEW), "body": OLD + NEW})
    if name == "in.jsonl":
        table.to_json(name, orient="records", lines=True)
    else:
        getattr(table, f"to_{name[3:].replace('xlsx', 'excel')}")(name, index=False)
    flags = "--targets", "words.txt", "--top", 0
    expected = words_of(run("old.txt", "new.txt", *flags))
    for word, entry in words_of(run(name, "--by", "era", "--column", "body", *flags)).items():
        assert list(entry["counts"]) == ["1850", "1990"]
        assert entry["score"] == pytest.approx(expected[word]["score"])


def test_a_corpus_may_be_a_folder_or_stdin(run, monkeypatch):
    Path("old").mkdir()
    for at in range(2):
        Path("old", f"{at}.txt").write_text("\n".join(OLD[at::2]))
    with Path("new.txt").open() as file:
        monkeypatch.setattr("sys.stdin", file)
        outcome = run("old", "-", "--targets", "words.txt")
    assert words_of(outcome)["bank"]["counts"] == {"old": 40, "stdin": 40}


def test_the_ranking_goes_to_a_table_that_is_safe_to_open(run):
    for name in "old.txt", "new.txt":
        Path(name).write_text(Path(name).read_text().replace("book", "@book"))
    start = "old.txt", "new.txt", "--pretokenized", "--top", 0
    words = words_of(run(*start, "-o", "out.csv", "-o", "out.html"))
    table = pd.read_csv("out.csv")
    assert table.word.tolist() == [word.replace("@", "'@") for word in words]
    assert "'@book" in table.word.tolist()
    np.testing.assert_allclose(table.p_value, [entry["p_value"] for entry in words.values()])
    assert run(*start, "-o", "out.csv").status == 0
    Path("mine.csv").write_text("a,b\n")
    run(*start, "-o", "mine.csv").assert_error("mine.csv", "--overwrite")
    assert Path("mine.csv").read_text() == "a,b\n"


@pytest.mark.parametrize(
    ("line", "phrases"),
    [
        ("old.txt", ["2 to 50 corpora", "--by"]),
        ("old.txt absent.txt", ["absent.txt"]),
        ("old.txt empty.txt", ["No word has 20 uses", "empty.txt has 0", "--min-count"]),
        ("- -", ["stdin"]),
        ("old.txt new.txt -o out.png", ["out.png", ".html"]),
        ("old.txt new.txt --min-count 2", ["--min-count"]),
        ("old.txt new.txt --max-uses 4000", ["--max-uses", "2,500"]),
        ("old.txt new.txt --targets twice.txt", ["'b' is a form of two targets"]),
        ("old.txt new.txt --match-lemma", ["old.txt:1", "CoNLL-U"]),
        ("in.csv --by decade", ["'decade'", "--by", "'year'"]),
        ("in.csv --by place", ["1 value", "two periods"]),
        ("in.csv --by year", ["over 50 values", "decades"]),
        ("in.csv --by place --word-column year", ["--word-column and --span-column"]),
        ("in.csv --by year -o in.csv", ["would replace an input"]),
    ],
)
def test_mistakes(run, line, phrases):
    Path("empty.txt").touch()
    Path("twice.txt").write_text("a | b\nb\n")
    pd.DataFrame({"year": range(60), "place": "here", "text": OLD[:60]}).to_csv("in.csv")
    run(*line.split()).assert_error(*phrases)


def test_rows_with_no_period_are_counted(elmo):
    table = pd.DataFrame({"era": ["then"] * 160 + ["now"] * 158 + [None] * 2, "text": OLD + NEW})
    with pytest.warns(polyseme.PolysemeWarning, match="left out 2 rows with no 'era'"):
        assert change(table, by="era", model=elmo, top=0).periods == ["then", "now"]
