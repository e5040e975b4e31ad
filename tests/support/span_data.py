"""Tiny seeded sets for questions, roles and coreference, model-labelled by their own rules."""

import json
from pathlib import Path

import numpy as np

WOMEN, MEN = ("Ada", "Grace Hopper", "Mary"), ("Alan", "John Backus", "Niklaus")
PLACES = ("Paris", "New York", "Oslo")


def _choices(n_rows, seed, *pools):
    rng = np.random.default_rng(seed)
    return zip(*(rng.choice(pool, n_rows).tolist() for pool in pools), strict=True)


def paragraphs(n_rows=12, seed=0):
    found = []
    for row, (woman, man, place) in enumerate(_choices(n_rows, seed, WOMEN, MEN, PLACES)):
        context = f"{woman} lives in  {place}. She met {man} in {1900 + row}."
        asked = {
            "Who lives there?": woman,
            "Where does she live?": place,
            "Whom did she meet?": man,
        }
        qas = [
            {
                "id": f"q{row}-{number}",
                "question": question,
                "answers": [{"text": answer, "answer_start": context.index(answer)}],
            }
            for number, (question, answer) in enumerate(asked.items())
        ]
        found.append({"context": context, "qas": qas})
    return found


def as_squad(found, **options):
    return json.dumps({"version": "1.1", "data": [{"title": "t", "paragraphs": found}]}, **options)


def sentences(n_rows=24, seed=0):
    """Each is a list of phrases, with each phrase's role in each frame."""
    found = []
    for row, (woman, man, place) in enumerate(_choices(n_rows, seed, WOMEN, MEN, PLACES)):
        shapes = [
            [(woman, "ARG0"), ("met", "V"), (man, "ARG1"), (f"in {place}", "ARGM-LOC"), (".", "")],
            [
                (man, "ARG0", ""),
                ("saw", "V", ""),
                (woman, "ARG1", "ARG0"),
                ("sing", "", "V"),
                (".", "", ""),
            ],
            [("Hello",), (",",), (woman,), (".",)],
        ]
        found.append(shapes[row % 3])
    return found


def described(phrases):
    """As `description` has each frame."""
    return [
        " ".join(f"[{phrase[at]}: {phrase[0]}]" for phrase in phrases if phrase[at])
        for at in range(1, len(phrases[0]))
    ]


def as_propbank(found, before=("NN", "*", "-", "-"), after=()):
    lines = []
    for number, phrases in enumerate(found):
        rows = []
        for phrase, *roles in phrases:
            words = phrase.split()
            for at, word in enumerate(words):
                opens, closes = at == 0, at == len(words) - 1
                cells = [
                    f"({r}" * (opens and r != "") + "*" + ")" * (closes and r != "") for r in roles
                ]
                rows.append([word, *before, *cells, *after])
        lines += ["  ".join(["doc", str(number), str(at), *row]) for at, row in enumerate(rows)]
        lines.append("")
    return "\n".join(lines) + "\n"


def stories(n_rows=8, seed=0):
    """Each is a list of sentences, whose phrases are text or (text, cluster)."""
    return [
        [
            [(woman, 1), "met", (man, 2), "in", (place, 3), "."],
            *[[("She", 1), "sang to", ("him", 2), "."], [("He", 2), "thanked", (woman, 1), "."]][
                :: 1 - row % 2 * 2
            ],
        ]
        for row, (woman, man, place) in enumerate(_choices(n_rows, seed, WOMEN, MEN, PLACES))
    ]


def _phrases(story):
    return [p if isinstance(p, tuple) else (p, None) for sentence in story for p in sentence]


def clusters_in(story):
    return [[text for text, own in _phrases(story) if own == number] for number in (1, 2, 3)]


def as_documents(found, blank="-", singletons=True):
    lines = []
    for number, story in enumerate(found):
        lines.append(f"#begin document (story{number}); part 000")
        for sentence in story:
            rows = []
            for phrase, cluster in _phrases([sentence]):
                words = phrase.split()
                edges = [f"({cluster})"] if len(words) == 1 else [f"({cluster}", f"{cluster})"]
                is_marked = cluster and (singletons or cluster != 3)
                rows += zip(words, edges if is_marked else [blank] * len(words), strict=True)
            lines += [f"story{number}\t0\t{at}\t{w}\tNN\t{e}" for at, (w, e) in enumerate(rows)]
            lines.append("")
        lines.append("#end document")
    return "\n".join(lines) + "\n"


def write_span_task(task, folder=Path()):
    """As `write_task`."""
    if task == "qa":
        (path := folder / "qa.json").write_text(as_squad(found := paragraphs()))
        asked = [(p["context"], qa) for p in found for qa in p["qas"]]
        inputs = [(context, qa["question"]) for context, qa in asked]
        return path, inputs, [qa["answers"][0]["text"] for _, qa in asked]
    if task == "srl":
        (path := folder / "srl.gold_conll").write_text(as_propbank(found := sentences()))
        return path, [" ".join(p[0] for p in own) for own in found], list(map(described, found))
    (path := folder / "coref.conll").write_text(as_documents(found := stories()))
    texts = [" ".join(text for text, _ in _phrases(story)) for story in found]
    return path, texts, list(map(clusters_in, found))
