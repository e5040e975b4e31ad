"""Tiny seeded sets for each task, model-labelled by the rules that made them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.span_data import write_span_task
from support.tables import notes

NAMES = ["ner", "tag", "sentiment", "entailment", "qa", "srl", "coref"]
# Training that is enough to learn each set.
LEARNING = {
    **{name: {"max_steps": n} for name, n in zip(NAMES, (120, 60, 80, 120, 50, 60), strict=False)},
    "coref": {"max_steps": 100, "batch_size": 2, "dropout": 0, "elmo_dropout": 0},
}
PEOPLE = ("Ada", "Grace Hopper", "Alan", "Mary Ann Evans")
PLACES = ("Paris", "New York", "Oslo")
FRAMES = ("{PER} went to {LOC} .", "In {LOC} , we met {PER} today .", "{PER} sings .", "It rains .")


def entities(n_rows=40, seed=0):
    """Objects with a text and its entities."""
    rng, rows = np.random.default_rng(seed), []
    for frame in np.resize(FRAMES, n_rows).tolist():
        names = {"PER": str(rng.choice(PEOPLE)), "LOC": str(rng.choice(PLACES))}
        text = frame.format(**names)
        found = [
            {"start": (at := text.index(name)), "end": at + len(name), "label": label, "text": name}
            for label, name in names.items()
            if name in text
        ]
        rows.append({"text": text, "entities": sorted(found, key=lambda entity: entity["start"])})
    return rows


def tags_in(row, scheme="IOB2"):
    tags = ["O"] * len(row["text"].split())
    for entity in row["entities"]:
        n = len(entity["text"].split())
        prefixes = {
            "IOB1": "I" * n,
            "IOB2": "B" + "I" * (n - 1),
            "BIOUL": f"B{'I' * (n - 2)}L" if n > 1 else "U",
            "BIOES": f"B{'I' * (n - 2)}E" if n > 1 else "S",
        }[scheme]
        start = len(row["text"][: entity["start"]].split())
        tags[start : start + n] = (f"{prefix}-{entity['label']}" for prefix in prefixes)
    return tags


def as_conll(rows, scheme="IOB2"):
    return "".join(
        "".join(
            f"{w} NN {t}\n" for w, t in zip(row["text"].split(), tags_in(row, scheme), strict=True)
        )
        + "\n"
        for row in rows
    )


def parts_of_speech(text):
    others = {".": "PUNCT", ",": "PUNCT", "In": "ADP", "to": "ADP", "we": "PRON", "It": "PRON"}
    return [others.get(word, "PROPN" if word.istitle() else "X") for word in text.split()]


def as_conllu(texts):
    """XPOS is each part of speech's first two letters."""
    return "".join(
        "".join(
            f"{at}\t{word}\t_\t{tag}\t{tag[:2]}\t_\t_\t_\t_\t_\n"
            for at, (word, tag) in enumerate(
                zip(text.split(), parts_of_speech(text), strict=True), 1
            )
        )
        + "\n"
        for text in texts
    )


def as_jsonl(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def pairs(n_rows=60, seed=0):
    """The label depends on both texts."""
    rng = np.random.default_rng(seed)
    first, second = rng.choice(["cat", "dog", "owl"], (2, n_rows))
    return pd.DataFrame(
        {
            "premise": [f"A {animal} sleeps in the sun ." for animal in first],
            "hypothesis": [f"The {animal} sleeps ." for animal in second],
            "label": np.where(first == second, "yes", "no"),
        }
    )


def main_field(answers):
    def of(answer):
        if "frames" in answer:
            return [frame["description"] for frame in answer["frames"]]
        if "clusters" in answer:
            return [[mention["text"] for mention in cluster] for cluster in answer["clusters"]]
        if "entities" in answer:
            return [{k: v for k, v in e.items() if k != "probability"} for e in answer["entities"]]
        return next(answer[key] for key in ("tags", "label", "answer") if key in answer)

    return list(map(of, answers))


def nearly(value):
    """Probabilities are rounded to four places, and CPUs and runtimes may round them apart."""
    if isinstance(value, dict):
        return {key: nearly(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(nearly, value))
    return pytest.approx(value, abs=2e-4) if isinstance(value, float) else value


def write_task(task, folder=Path()):
    """The training file, some inputs for `predict`, and the right answers' main field."""
    if task in NAMES[4:]:
        return write_span_task(task, folder)
    if task == "tag":
        texts = [row["text"] for row in entities()]
        (path := folder / "tag.conllu").write_text(as_conllu(texts))
        return path, texts, list(map(parts_of_speech, texts))
    if task == "ner":
        (path := folder / "ner.conll").write_text(as_conll(rows := entities()))
        return path, [row["text"] for row in rows], [row["entities"] for row in rows]
    table = pairs() if task == "entailment" else notes().rename(columns={"kind": "label"})
    table.to_csv(path := folder / f"{task}.csv", index=False)
    texts = table.drop(columns="label").to_numpy().squeeze().tolist()
    return path, texts, table.label.tolist()
