"""Users' files, through `polyseme embed`."""

import gzip
import lzma
from pathlib import Path

import pytest
from support import run_process, shared

from polyseme import PolysemeWarning
from polyseme.files import text as text_files

ENGLISH = "Zoë’s café costs €5.\n\nA naïve “résumé”\n"
ENGLISH_TOKENS = [
    ["Zoë", "'s", "café", "costs", "€", "5", "."],
    [],
    ["A", "naïve", '"', "résumé", '"'],
]
CHINESE = "今天 天气 很 好 。\n我们 去 公园\n"
CONLLU = """\
# sent_id = first
# text = Can't stop
1-2\tCan't\t_\t_\t_\t_\t_\t_\t_\t_
1\tCa\tcan\tAUX\t_\t_\t3\taux\t_\t_
2\tn't\tnot\tPART\t_\t_\t3\tadvmod\t_\t_
2.1\tghost\t_\t_\t_\t_\t_\t_\t_\t_
3\tstop!\tstop\tVERB\t_\t_\t0\troot\t_\t_

1\t10 000\t10 000\tNUM\t_\t_\t0\troot\t_\t_
"""
TABLE_TOKENS = [["Good", ",", "cheap"], ["Say", '"', "no", '"']]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252", "gb18030"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends_give_the_clean_result(embed, encoding, newline):
    text = CHINESE if encoding == "gb18030" else ENGLISH
    clean = embed("clean.txt", text)
    for saved in (text, text.removesuffix("\n")):
        outcome = embed("in.txt", saved.replace("\n", newline).encode(encoding))
        assert outcome.records == clean.records
        assert ("--encoding" in outcome.stderr) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize("line", ["Müller aß Äpfel\n", "El niño pidió más años\n"])
def test_windows_1252_is_not_taken_for_another_latin_code_page(embed, line):
    assert embed("in.txt", line.encode("cp1252") * 100).tokens[-1] == line.split()


@pytest.mark.parametrize("word", ["grün", "café", "£5", "größe", "don’t", "½"])
def test_a_table_with_a_few_accents_is_not_taken_for_russian(word):
    text = "".join(f"{n * 1.37:.3f},{word if n % 3 else 'brown'},fern\n" for n in range(900))
    Path("in.csv").write_bytes(text.encode("cp1252"))
    with pytest.warns(PolysemeWarning, match="as cp1252"):
        assert text_files.TextFile("in.csv").read() == text


def test_a_longer_file_may_be_in_another_script(embed):
    text = "Вчера вечером мы долго гуляли по старому городу и говорили о книгах\n" * 10
    assert embed("in.txt", text.encode("cp1251")).tokens[0][:2] == ["Вчера", "вечером"]
    assert embed("in.txt", "да".encode("koi8-r"), "--encoding", "koi8-r").tokens == [["да"]]


def test_an_empty_line_keeps_its_place(embed):
    records = embed("in.txt", ENGLISH).records
    assert [record["tokens"] for record in records] == ENGLISH_TOKENS
    assert records[1] == {"line": 2, "tokens": [], "offsets": [], "vectors": [[], [], []]}


def test_only_line_ends_end_a_line(embed):
    text = "some words\u2028and more\x0cwords\x85here\n"
    assert len(embed("in.txt", text, "--encoding", "utf-8").records) == 1


@pytest.mark.parametrize(("suffix", "compress"), [(".gz", gzip.compress), (".XZ", lzma.compress)])
def test_compressed_files(embed, suffix, compress):
    assert embed(f"in.txt{suffix}", compress(ENGLISH.encode())).tokens == ENGLISH_TOKENS
    assert embed("unnamed", compress(ENGLISH.encode())).tokens == ENGLISH_TOKENS
    assert embed(f"in.csv{suffix}", compress(b"id,text\n1,a b\n")).tokens == [["a", "b"]]
    embed(f"cut.txt{suffix}", compress(ENGLISH.encode())[:-9]).assert_error("cut.txt", "cut short")


@pytest.mark.parametrize(
    ("content", "expected"),
    [(ENGLISH, ENGLISH_TOKENS), (">a\nMK\n", [["M", "K"]]), ('{"text": "a"}\n', [["a"]])],
)
def test_stdin(tiny, content, expected):
    outcome = run_process("embed", "-", "--model", tiny, stdin=content.encode("utf-16"))
    assert outcome.tokens == expected


def test_text_beyond_the_sample(embed, monkeypatch):
    monkeypatch.setattr(text_files, "_SAMPLE_BYTES", 64)
    start = b"plain text\n" * 2000
    assert embed("in.txt", start + "café".encode(), "--pool", "max").tokens[-1] == ["café"]
    outcome = embed("in.txt", start + "café au lait".encode("cp1252"), "-o", "out.h5")
    outcome.assert_error("in.txt:2001", "--encoding")


def test_a_byte_that_does_not_decode_is_an_error(embed):
    content = "café ok\n".encode() * 5 + b"bad \xe9 byte\n"
    embed("in.txt", content, "--encoding", "utf-8").assert_error("in.txt:6", "isn't utf-8")
    assert "Reading in.txt as cp1252" in embed("in.txt", content).stderr


def test_colour_codes_are_text(embed):
    assert embed("in.txt", "\x1b[1;31mbad error\x1b[0m.\n").tokens == [["bad", "error", "."]]


def test_files_that_are_not_text(embed, command, tiny):
    embed("in.txt", (tiny / "weights.hdf5").read_bytes()).assert_error("in.txt", "binary")
    command("embed", "nowhere.txt", "--model", tiny).assert_error("nowhere.txt", "No such file")
    Path("empty").mkdir()
    command("embed", "empty", "--model", tiny).assert_error("Can't read empty", "no files")
    embed("in.txt", "a", "--encoding", "klingon").assert_error("no text encoding")


def test_splitting_sentences(embed):
    records = embed("in.txt", "One. Dr. Lee?\n\nThree", "--split-sentences").records
    assert [(record["line"], record["tokens"]) for record in records] == [
        (1, ["One", "."]),
        (1, ["Dr.", "Lee", "?"]),
        (3, ["Three"]),
    ]
    assert records[1]["offsets"] == [[5, 8], [9, 12], [12, 13]]
    records = embed("in.csv", "id,text\na,One. Two.\nb,\n", "--split-sentences").records
    assert [record["id"] for record in records] == ["a", "a", "b"]


def test_pretokenized(embed):
    assert embed("in.txt", "don't  “stop”\n", "--pretokenized").tokens == [["don't", "“stop”"]]
    embed("in.txt", "a", "--pretokenized", "--tokenizer", "chars").assert_error("contradict")


def test_json_lines(embed):
    lines = (
        '{"id": 7, "text": "a, b"}\n\n{"tokens": ["a,", "\\ud83d"]}\n"c"\n["d e"]\n{"text": null}'
    )
    outcome = embed("in.jsonl", lines)
    assert outcome.tokens == [["a", ",", "b"], ["a,", "\ud83d"], ["c"], ["d e"], []]
    assert outcome.records[0]["id"] == "7"
    (record,) = embed("in.jsonl", '{"k": "x", "q": "y"}', "--column", "q", "--id", "k").records
    assert (record["id"], record["tokens"]) == ("x", ["y"])


@pytest.mark.parametrize(
    ("name", "content", "phrases"),
    [
        ("in.jsonl", '{"text": "a"}\n{"text": \n', ["in.jsonl:2", "isn't JSON"]),
        ("in.jsonl", '{"body": "a"}\n', ["in.jsonl:1", "'body'", "--column"]),
        ("in.jsonl", '{"text": 5}\n', ["in.jsonl:1", "found 5"]),
        ("in.jsonl", '[\n{"text": "a"}\n]', ["in.jsonl:1", "one JSON array"]),
        ("in.json", '["One text.", "Another."]', ["one JSON array"]),
        ("in.csv", "id,body\n1,a\n", ["no column 'text'", "'id', 'body'", "--column"]),
        ("in.csv", "id,text\n1,a\n2,b, c\n", ["in.csv:3", "3 cells"]),
        ("in.csv", "id,text\n1,a\n2\n", ["in.csv:3", "only 1"]),
        ("in.csv", 'id,text\n1,"a\n2,b\n', ["in.csv:2", "--no-quoting"]),
        ("in.csv", "text,text\na,b\n", ["several columns"]),
        ("in.conllu", "1 The the DET\n", ["in.conllu:1", "tabs"]),
        ("in.fasta", "MKT\n", ["in.fasta:1", "header"]),
        ("in.fasta", ">a\nMK1T\n", ["in.fasta:2", "'1' is not a residue"]),
    ],
)
def test_malformed_files(embed, name, content, phrases):
    embed(name, content, "--tokenizer", "chars").assert_error(*phrases)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", 'key,review\n007,"Good, cheap"\nNA,"Say ""no"""\n'),
        ("in.csv", 'key;review\r\n007;Good, cheap\r\nNA;"Say ""no"""'),
        ("in.csv", 'sep=;\nkey;review\n007;Good, cheap\nNA;"Say ""no"""'),
        ("in.csv", 'Reviews, 2020,\n\n Key , Review \n007, "Good,\ncheap"\n\nNA,Say "no",\n'),
        ("in.tsv", 'key\treview\n007\tGood, cheap\nNA\tSay "no"\n'),
        ("in.tsv", 'key\treview\n007\tGood, cheap\nNA\t"Say ""no"""\n'),
        ("in.tsv", 'key;review\n007;Good, cheap\nNA;Say "no"\n'),
        ("in.txt", 'review|key\nGood, cheap|007\nSay "no"|NA\n'),
    ],
)
def test_tables_as_people_save_them(embed, name, content):
    outcome = embed(name, content, "--column", "review", "--id", "key")
    assert outcome.tokens == TABLE_TOKENS
    assert [record["id"] for record in outcome.records] == ["007", "NA"]


@pytest.mark.parametrize(
    "content", ['text\n"Good, cheap"\n"Say ""no"""\n', 'text\nGood, cheap\nSay "no"\n']
)
def test_a_table_of_one_column(embed, content):
    assert embed("in.csv", content).tokens == TABLE_TOKENS


def test_quotes_in_an_unquoted_tsv_are_text(embed):
    rows = 'ham\t"Hello there\nspam\tWin now\nham\t"Fine" she said\nham\tso long"\n'
    outcome = embed("in.tsv", rows, "--column", "1")
    assert [tokens[0] for tokens in outcome.tokens] == ['"', "Win", '"', "so"]


def test_columns_by_index_with_and_without_a_header(embed):
    rows = "ham,Fine\nspam,Win\nham,Bye\n"
    assert embed("in.csv", rows, "--column", "-1").tokens == [["Fine"], ["Win"], ["Bye"]]
    assert len(embed("in.csv", rows, "--column", "1", "--header").records) == 2
    outcome = embed("in.csv", f"label,message\n{rows}", "--column", "1")
    assert len(outcome.records) == 3
    assert "--no-header" in outcome.stderr
    assert (
        len(embed("in.csv", f"label,message\n{rows}", "--column", "1", "--no-header").records) == 4
    )
    embed("in.csv", rows, "--column", "2").assert_error("no column '2'", "0 to 1")


def test_no_data_row_is_taken_for_a_title(embed):
    embed("in.csv", "id,body,type\n1,a,photo\n2,b,text\n3,c,photo\n").assert_error(
        "no column 'text'"
    )
    assert embed("in.csv", "word\napple\ntext\nriver\n").tokens == [["apple"], ["text"], ["river"]]
    reviews = "review\nGood film\nAwful\nNice acting, weak plot\nOk\n"
    for flags in ([], ["--column", "0", "--header"]):
        assert len(embed("in.csv", reviews, *flags).records) == 4
    outcome = embed("in.csv", "Survey,\n\nid,text\n1,a\n  \n2,b\n")
    assert outcome.tokens == [["a"], ["b"]]
    assert "above the header, which is on line 3" in outcome.stderr


def test_an_empty_cell_keeps_its_place_in_a_lone_column(embed):
    assert embed("in.csv", 'text\na\n\nb\n""\n\n').tokens == [["a"], [], ["b"], []]


def test_tabs_are_quoted_only_on_evidence(embed):
    plain = "id\ttext\n1\ta\n2\tb\n"
    assert embed("in.tsv", plain + '3\t"c"\n').tokens[-1] == ['"', "c", '"']
    assert embed("in.tsv", '"id"\t"text"\n3\t"c"\n').tokens == [["c"]]
    assert embed("in.tsv", plain + '3\t"c\nd"\n').tokens[-1] == ["c", "d"]
    late = embed("in.tsv", plain + "3\tc\n" * 2000 + '4\t"a ""b"""\n', "-o", "out.npz")
    assert "in.tsv:2004: quotes are being read as text" in late.stderr


def test_a_delimiter_that_never_occurs_is_pointed_out(embed):
    assert "whole lines" in embed("in.csv", "id,text\n1,a\n", "--delimiter", "tab").stderr


def test_a_very_long_cell(embed):
    assert embed("in.csv", f"id,text\n1,{'x' * 200_000}\n").tokens == [["x" * 200_000]]


def test_conllu_is_never_tokenised_again(embed):
    outcome = embed("in.conllu", CONLLU, "--split-sentences")
    assert outcome.tokens == [["Ca", "n't", "stop!"], ["10 000"]]
    assert [(record.get("id"), record["line"]) for record in outcome.records] == [
        ("first", 1),
        (None, 9),
    ]
    assert embed("in.txt", CONLLU, "--column", "lemma").tokens[0] == ["can", "not", "stop"]
    embed("in.conllu", CONLLU, "--column", "word").assert_error("no column 'word'", "form, lemma")


def test_fasta(embed):
    fasta = ">sp|P1|A_HUMAN first protein\nmk\nT V\n\n>sp|P2|B\n>tr|P3|C\nAA"
    outcome = embed("in.fa", fasta, "--tokenizer", "chars")
    assert outcome.tokens == [list("MKTV"), [], list("AA")]
    assert outcome.records[0]["id"] == "sp|P1|A_HUMAN"
    assert outcome.stderr == ""
    outcome = embed("in.fa", fasta, "--id-field", "1")
    assert [record["id"] for record in outcome.records] == ["P1", "P2", "P3"]
    assert outcome.tokens[0] == list("MKTV")
    assert "isn't known to be a protein model" in outcome.stderr
    embed("in.fa", fasta, "--id-field", "3").assert_error("in.fa:1", "field 3")


def test_a_quotation_is_not_taken_for_fasta(embed):
    assert embed("in.txt", "> quoted\nreply\n").tokens == [[">", "quoted"], ["reply"]]


def test_an_option_that_does_not_apply(embed):
    embed("in.txt", "a\n", "--id", "key").assert_error("--id doesn't apply", "--format")


@pytest.mark.parametrize(
    ("name", "flags", "n_records"),
    [
        ("sms_spam/SMSSpamCollection.gz", ["--column", "1"], 5574),
        ("sick/SICK_trial.txt", ["--column", "sentence_A", "--id", "pair_ID"], 500),
        ("ud_english_ewt/en_ewt-ud-test.conllu.gz", [], 2077),
    ],
)
def test_public_data_as_it_lies(command, tiny, name, flags, n_records):
    outcome = command("embed", shared(f"data/{name}"), "--model", tiny, "--pool", "max", *flags)
    assert len(outcome.records) == n_records
