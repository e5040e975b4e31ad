"""The files of the task `tag`."""

from pathlib import Path

import pandas as pd
import pytest
from support.task_data import as_conllu, as_jsonl, parts_of_speech

from polyseme import DataError, PolysemeWarning
from polyseme.data.annotations.records import UNKNOWN_LAYOUT
from polyseme.data.annotations.tagged import read_tagged
from polyseme.data.options import ReadOptions
from polyseme.tasks.training.data import TrainingData

TEXTS = ["Ada sings .", "It rains , we think"]
EXPECTED = [(text.split(), parts_of_speech(text)) for text in TEXTS]
OBJECTS = [{"tokens": words, "upos": tags} for words, tags in EXPECTED]
WORDS = pd.DataFrame(OBJECTS).explode(["tokens", "upos"]).rename(columns={"tokens": "word"})


def columns(template):
    return "".join("".join(map(template.format, words, tags)) + "\n" for words, tags in EXPECTED)


FILES = {
    "in.conllu": as_conllu(TEXTS).replace("1\tIt", "1-2\tItrains" + "\t_" * 8 + "\n1\tIt"),
    "conllu.txt": f"# text = Ada sings.\n{as_conllu(TEXTS)}",
    "spaces.txt": columns("{} {}\n"),
    "tabs.tsv": "word\ttag\n" + columns("{}\t{}\n"),
    "blank.conll": columns("{}\t{}\n").replace("sings", " \tSPACE\nsings"),
    "in.jsonl": as_jsonl(OBJECTS),
    "reordered.csv": WORDS.assign(sent_id=WORDS.index).iloc[:, [1, 0, 2]].to_csv(index=False),
    "quoted.tsv": '"word"\t"tag"\n' + columns('"{}"\t"{}"\n'),
    "in.csv": WORDS.to_csv(index_label="sentence_id"),
}


def read(name, content=None, *, needs_label=True, trained=UNKNOWN_LAYOUT, **options):
    if content is not None:
        Path(name).write_text(content)
    return list(read_tagged(name, ReadOptions(**options), needs_label=needs_label, trained=trained))


@pytest.mark.parametrize("name", [*FILES, "in.parquet"])
def test_every_form_gives_the_same_tags_and_can_be_predicted(name):
    pd.DataFrame(OBJECTS).to_parquet("in.parquet")
    records = read(name, FILES.get(name))
    assert [(record.texts[0], record.target) for record in records] == EXPECTED
    unlabelled = read(name, needs_label=False, trained=records[0].layout)
    assert [record.texts for record in unlabelled] == [record.texts for record in records]


def test_a_quotation_mark_is_a_word_whether_or_not_it_is_escaped():
    (record,) = read("in.tsv", '"\t"\n""""\tPUNCT\n"Ada"\tPROPN\n')
    assert (record.texts[0], record.target) == (['"', '"', '"Ada"'], ['"', "PUNCT", "PROPN"])
    assert read("in.tsv", '"a"\t"X"\n', quoting=False)[0].target == ['"X"']


def test_another_delimiter_is_asked_for_and_then_used():
    with pytest.raises(DataError, match="use `delimiter`"):
        read("in.tsv", "word;tag\nAda;N\nsings;V\n")
    assert read("in.tsv", delimiter=";")[0].target == ["N", "V"]


def test_the_sentences_numbers_are_never_taken_for_words():
    assert read("in.csv", "sentence_id,Wort,tag\n1,Ada,N\n")[0].texts == (["Ada"],)
    with pytest.raises(DataError, match="a word and a tag in different columns"):
        read("in.csv", "sentence_id,tag\n1,N\n1,V\n")


def test_later_files_are_read_by_the_column_of_training():
    first = read("in.conllu", as_conllu(TEXTS), target="xpos")[0]
    assert first.target == read("in.conllu", trained=first.layout)[0].target == ["PR", "X", "PU"]
    with pytest.warns(PolysemeWarning, match="taking column 1 as the tags"):
        assert read("in", columns("{} {} O\n"))[0].target == EXPECTED[0][1]
    last = read("in", target="2")[0]
    assert last.target == read("in", trained=last.layout)[0].target == ["O"] * 3


def test_a_named_column_is_found_again_by_its_name():
    first = read("a", "word\tpos\tchunk\nAda\tN\tNP\n", target="chunk")[0]
    assert read("b", "chunk\tpos\tword\nNP\tN\tAda\n", trained=first.layout)[0][:2] == first[:2]


def test_short_lines_of_prose_are_not_columns():
    trained = read("in", columns("{} {}\n"))[0].layout
    found = read("new.txt", "Ada sings\nIt rains\n", needs_label=False, trained=trained)
    assert [record.texts[0] for record in found] == ["Ada sings", "It rains"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"tokens": ["a", "b"], "tags": ["X"]}', "in:1: there are 2 tokens and 1 tags"),
        ('{"text": "a b", "tags": ["X", "Y"]}', 'in:1: expected an object with lists of "tokens"'),
        ("a X\nb X\n", "only the tag 'X'"),
        ("".join(f"a T{n}\n" for n in range(2001)), "2,001 distinct tags"),
    ],
    ids=["lengths", "fields", "one", "many"],
)
def test_a_fault_is_named(content, message):
    Path("in").write_text(content)
    with pytest.raises(DataError, match=message):
        TrainingData.read("tag", ["in"], [], ReadOptions(), "words")
