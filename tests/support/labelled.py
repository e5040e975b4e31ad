"""Small seeded texts with tags or senses, model-labelled by the rules that made them."""

from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

NOUNS = ("play", "plant", "watch", "book", "file", "mark")  # each is a verb too
_RIVER = (
    "They camped on the {} bank of the {}.",
    ("north", "south", "left", "east"),
    ("river", "stream", "Danube"),
)
_MONEY = (
    "The {} bank raised its interest {}.",
    ("central", "largest", "federal", "private"),
    ("rates", "charges", "payments"),
)
BANKS = [
    [pattern.format(a, b) for a in firsts for b in seconds]
    for pattern, firsts, seconds in (_RIVER, _MONEY)
]


def tagged(n_sentences, seed=0):
    """Only the context tells a noun from a verb."""
    rng = np.random.default_rng(seed)
    tags = ["PRON", "AUX", "VERB", "DET", "NOUN", "PUNCT"]
    return [
        list(zip(["They", "will", verb, "the", noun, "."], tags, strict=True))
        for verb, noun in rng.choice(NOUNS, (n_sentences, 2)).tolist()
    ]


def as_conllu(sentences):
    return "".join(
        "".join(
            f"{number}\t{word}\t_\t{tag}\t{tag[0]}\t_\t0\tdep\t_\t_\n"
            for number, (word, tag) in enumerate(pairs, start=1)
        )
        + "\n"
        for pairs in sentences
    )


def as_columns(sentences, row="{word} {tag}", end="\n"):
    return "".join(
        "".join(
            f"{row.format(at=at, word=word, tag=tag)}\n" for at, (word, tag) in enumerate(pairs)
        )
        + end
        for pairs in sentences
    )


def write_senses(stem, texts):
    """`texts` maps a text's id to (sentence, word, senses), where `word` is also its lemma."""
    lines, keys = ['<?xml version="1.0" encoding="UTF-8" ?>', "<corpus>"], []
    for name, examples in texts.items():
        lines.append(f'<text id="{name}">')
        for number, (sentence, word, senses) in enumerate(examples):
            before, _, after = sentence.replace(".", " .").partition(word)
            attributes = f'id="{name}.s{number}" lemma="{word.replace(" ", "_")}" pos="NOUN"'
            lines += ["<sentence>", *(f"<wf>{escape(token)}</wf>" for token in before.split())]
            lines.append(f"<instance {attributes}>{word}</instance>")
            lines += [*(f"<wf>{escape(token)}</wf>" for token in after.split()), "</sentence>"]
            keys.append(f"{name}.s{number} {senses}\n")
        lines.append("</text>")
    Path(f"{stem}.gold.key.txt").write_text("".join(keys), "utf-8")
    Path(f"{stem}.data.xml").write_text("\n".join([*lines, "</corpus>\n"]), "utf-8")
    return f"{stem}.data.xml"


def bank_senses(river="bank%1:17:01::", money="bank%1:14:00::"):
    """Training has more of money than of rivers."""
    examples = [(text, "bank", river) for text in BANKS[0][:8]]
    return examples + [(text, "bank", money) for text in BANKS[1][:9]]
