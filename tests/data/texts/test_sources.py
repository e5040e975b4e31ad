"""The passages that files, folders and DataFrames give."""

import gzip
import textwrap
from pathlib import Path

import pandas as pd
import pytest
from xopen import xopen

from polyseme import DataError, PolysemeWarning
from polyseme.data.options import ReadOptions
from polyseme.data.texts.source import Source

PARAGRAPH = (
    "The river had risen in the night, and by morning the lower field was under water. Nobody in "
    "the village could remember such a spring. The miller walked along the bank with his two dogs "
    "and counted the fence posts that still showed, and then he went home to write to the council."
)


def texts(source, **options):
    return [passage.content for passage in Source(source, ReadOptions(**options))]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet", "parts", "in.jsonl", "in.csv", None])
def test_every_table_gives_the_same_passages(name):
    frame = pd.DataFrame({"key": ["007", None, "b"], "Message": ["Hello, you", None, "Bye"]})
    frame.to_excel("in.xlsx", index=False)
    frame.to_parquet("in.parquet")
    frame.to_json("in.jsonl", orient="records", lines=True)
    frame.to_csv("in.csv", index=False)
    write("parts/0.parquet", frame[:2].to_parquet())
    write("parts/1.parquet", frame[2:].to_parquet())
    source = Source(name or frame, ReadOptions(text=("Message",), id_column="key"))
    assert [(one.id, one.content) for one in source] == [
        ("007", "Hello, you"),
        (None, ""),
        ("b", "Bye"),
    ]


def test_embed_reads_a_workbook(command, tiny):
    pd.DataFrame({"Message": ["Which one?", "a b"]}).to_excel("in.xlsx", index=False)
    flags = ["--column", "Message", "--sheet", "0", "--skip-rows", "1"]
    assert command("embed", "in.xlsx", "--model", tiny, *flags).tokens == [["a", "b"]]


def test_excels_unicode_text_is_a_table():
    write("in.txt", "id\ttext\r\n007\tCafé au lait\r\n".encode("utf-16"))
    with pytest.warns(PolysemeWarning, match="utf-16"):
        assert list(Source("in.txt", ReadOptions())) == [("Café au lait", 2, "007")]


@pytest.mark.filterwarnings("ignore:.*taking this as")
def test_cells_between_tabs_are_not_embedded_as_lines():
    write("in.txt", "ham\tSee you at six.\nspam\tWin a prize now!\n")
    with pytest.raises(DataError, match=r"is a table .* `column`, .* format='text'"):
        texts("in.txt")
    assert texts("in.txt", format="text")[0] == "ham\tSee you at six."


@pytest.mark.parametrize(
    "content",
    [
        "\tIndented.\n\tAgain.\n",
        "Ends in a tab.\t\nAgain.\t\n",
        "text\nriver\n",
        "Read the first part, text, and more\nof it\n",
        "text, image, sound\nare the three kinds\n",
        "One\ttab\nand none\n",
    ],
)
def test_prose_is_not_taken_for_a_table(content):
    assert texts(write("in.txt", content)) == content.splitlines()


def test_several_files_and_a_folder():
    write("books/b.txt", "three\n")
    write("books/a/1.txt.gz", gzip.compress(b"one\ntwo\n"))
    write("books/.hidden.txt", "no\n")
    write("books/index.csv", "text\nno\n")
    with pytest.warns(PolysemeWarning, match="2 text files, .* 1 other file, such as index.csv"):
        source = Source(["books", write("more.csv", "id,text\n1,four\n")], ReadOptions())
    found = [(Path(source.current_name).name, one.line, one.content) for one in source]
    assert found == [
        ("1.txt.gz", 1, "one"),
        ("1.txt.gz", 2, "two"),
        ("b.txt", 1, "three"),
        ("more.csv", 2, "four"),
    ]
    assert (len(source.paths), source.fraction_read()) == (3, 1)


def test_a_folder_of_files_without_suffixes():
    write("wiki/AA/wiki_00", "one\n")
    write("wiki/news.en-00001-of-00100", "two\n")
    assert texts("wiki") == ["one", "two"]


def test_a_missing_file_is_reported_before_any_is_read():
    with pytest.raises(DataError, match=r"Can't read b.txt: No such file"):
        Source([write("a.txt", "one\n"), "b.txt"], ReadOptions())


def test_proteins_and_prose_are_not_mixed():
    with pytest.raises(DataError, match=r"Only one of a.txt and b.fa is FASTA"):
        texts([write("a.txt", "one\n"), write("b.fa", ">a\nMK\n")])


def test_zstd():
    with xopen("in.csv.zst", "w", threads=0) as file:
        file.write("id,text\n1,one\n")
    assert texts("in.csv.zst") == ["one"]
    write("cut.zst", Path("in.csv.zst").read_bytes()[:-4])
    with pytest.raises(DataError, match="cut short"):
        texts("cut.zst")


@pytest.mark.parametrize(("between", "indent"), [("\n\n", ""), ("\n \n\n", "  "), ("\n", "   ")])
def test_wrapped_prose_is_read_by_paragraphs(between, indent):
    wrapped = textwrap.fill(PARAGRAPH, 70, initial_indent=indent)
    write("in.txt", between.join([wrapped] * 3))
    assert texts("in.txt", paragraphs=True) == [PARAGRAPH] * 3
    assert len(texts("in.txt")) > 12
    with pytest.warns(PolysemeWarning, match="paragraphs=False"):
        found = list(Source("in.txt", ReadOptions(), finds_paragraphs=True))
    assert found[1][:2] == (PARAGRAPH, 1 + (wrapped + between).count("\n"))


@pytest.mark.parametrize(
    "line",
    [
        "She sat on the bank of the river on day {} and fished.",
        "she sat on the bank of the river on day {} and fished",
        PARAGRAPH + " {}",
    ],
)
def test_a_text_on_each_line_is_not_wrapped_prose(line):
    write("in.txt", "\n".join(map(line.format, range(30))))
    assert len(list(Source("in.txt", ReadOptions(), finds_paragraphs=True))) == 30


def test_an_a3m_alignment_gives_its_proteins():
    write("in.a3m", "#8\t1\n>ss_pred\nCCHHHHCC\n>ss_conf\n97889986\n>a\nMKTAYIAK\n>b\nMK-AYiIAK\n")
    assert list(Source("in.a3m", ReadOptions())) == [("MKTAYIAK", 6, "a"), ("MKAYIIAK", 8, "b")]


def test_treebank_escapes_are_undone_in_tokens():
    escaped, plain = ["``", "-LRB-", "1\\/2", "/."], ['"', "(", "1/2", "."]
    frame = pd.DataFrame({"tokens": [escaped]})
    rows = (f"{at}\t{word}" + "\t_" * 8 + "\r\r\n" for at, word in enumerate(escaped, 1))
    write("in.conllu", "".join(rows))
    write("in.jsonl", frame.to_json(orient="records", lines=True))
    write("in.parquet", frame.to_parquet())
    assert texts(["in.conllu", "in.jsonl", "in.parquet"]) == [plain] * 3
