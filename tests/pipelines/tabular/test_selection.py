"""`--features auto` and `--only`, and explaining a text."""

import json

import numpy as np
import pandas as pd
import pytest
from support.tables import notes, plants

import polyseme
from polyseme.pipelines import fit_classifier
from polyseme.pipelines.tabular.encoding import TextEncoder


def chinese():
    texts = [f"{n}号房间很{'干净舒服' if n % 2 else '吵闹肮脏'}" for n in range(40)]
    return pd.DataFrame({"kind": ["bad", "good"] * 20, "text": texts})


@pytest.mark.parametrize(
    ("table", "reason"), [(chinese(), "is for English"), (notes(200), "make no mistake")]
)
def test_no_bilm_is_loaded_where_vectors_cant_help(monkeypatch, table, reason):
    monkeypatch.setattr(TextEncoder, "load", lambda *_: pytest.fail("a biLM was loaded"))
    messages = []
    assert fit_classifier(table, "kind", on_message=messages.append).features == "words"
    assert reason in messages[0]


def test_vectors_are_used_where_only_the_order_of_the_words_tells():
    rng = np.random.default_rng(0)
    things = [f"{rng.choice(['red', 'old', 'big'])} {n}" for n in range(40)]
    texts = [form.format(thing) for thing in things for form in ("is it {} .", "it is {} .")]
    table = pd.DataFrame({"kind": ["question", "statement"] * 40, "text": texts})
    classifier = fit_classifier(table, "kind")
    assert classifier.features != "words"
    assert classifier.cross_validation.accuracy > 0.9


def test_words_are_used_where_the_vectors_are_noise(monkeypatch):
    noise = np.random.default_rng(0).normal
    monkeypatch.setattr(TextEncoder, "encode", lambda _, texts: noise(size=(len(texts), 60)))
    table = notes(200)
    table.loc[:9, "kind"] = "praise"
    assert fit_classifier(table, "kind").cross_validation.accuracy > 0.93


def test_only_names_the_columns_to_learn_from(fit):
    table = plants().assign(plant_id=range(90))
    found = json.loads(fit(table, "--only", "colour", "--only", "plant_id", "--json").stdout)
    assert found["used_columns"] == ["colour", "plant_id"]
    fit(table, "--only", "color", fails=True).assert_error("no column 'color'", "--only")
    with pytest.raises(polyseme.UsageError, match="both `only` and `drop`"):
        fit_classifier(table, "kind", only="colour", drop="colour")


@pytest.mark.parametrize("features", ["words", "elmo", "both"])
def test_a_text_is_explained_by_its_words_whatever_stands_beside_it(fit, command, features):
    table = notes().assign(channel=["web", "app", "web", "web"] * 15)
    fit(table, "--features", features, "--categorical", "channel")
    explain = "classify", "explain", "saved"
    found = json.loads(
        command(*explain, "it was broken", "--examples", "train.csv", "--json").stdout
    )
    assert (found["prediction"], found["reasons"][0]["feature"]) == ("complaint", '"broken"')
    assert sum(reason["weight"] for reason in found["reasons"]) == pytest.approx(found["margin"])
    assert [near["label"] for near in found["examples"]][:1] == ["complaint"]
    shown = command(*explain, "train.csv", "--row", 2).stdout
    assert '"lovely"' in shown
    assert "nearest labelled texts" in shown
    assert "the vector" not in shown
    assert table.text[1] not in shown
    assert ("the vector" in command(*explain).stdout) == (features == "elmo")
    command(*explain, "my trian.csv").assert_error("trian.csv")
    for text in "", "broken, from shop.com":
        assert command(*explain, text).stdout.startswith("The text is")
