"""Sense-labelled text in the XML and key files of Raganato et al. 2017, and WordNet's index."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from polyseme.errors import DataError, UsageError
from polyseme.files import StrPath, TextFile
from polyseme.files.limits import DEEPEST_NESTING, too_deep
from polyseme.text.escapes import unescape

Lemma = tuple[str, str]  # and its part of speech

_DATA_SUFFIX = re.compile(r"(\.data)?\.xml(\.(gz|xz|bz2))?$", re.IGNORECASE)
_INDEX_LINE = re.compile(r"((\S+)%([1-5]):\S+)\s+[0-9]+\s+([0-9]{1,9})(\s+[0-9]+)?")
_PARTS_OF_SPEECH = dict(zip("12345", ("NOUN", "VERB", "ADJ", "ADV", "ADJ"), strict=True))
_SHORT_FORMS = {"N": "NOUN", "V": "VERB", "A": "ADJ", "J": "ADJ", "S": "ADJ", "R": "ADV"}


class Instance(NamedTuple):
    lemma: Lemma
    senses: list[str]  # any of which is right
    start: int  # its words in the sentence: "took place" is one instance
    stop: int


class SenseSentence(NamedTuple):
    words: list[str]
    instances: list[Instance]
    part: str  # the test set that it came from


def read_senses(path: StrPath, *, encoding: str | None = None) -> list[SenseSentence]:
    """The sentences of `X.data.xml` that have instances, with senses from `X.gold.key.txt`."""
    keys = find_keys(path)
    reader = _Reader(str(path), _stem(path), _read_keys(keys, encoding), str(keys))
    for line in TextFile(path, encoding=encoding):
        reader.feed(line)
    reader.feed("", is_last=True)
    if not reader.sentences:
        raise DataError(f"{path} has no <instance> elements in <sentence> elements.")
    return reader.sentences


def find_keys(path: StrPath) -> Path:
    if not _DATA_SUFFIX.search(str(path)):
        raise UsageError(f"Expected a file named X.data.xml, plain or compressed; got {path}.")
    if not Path(path).exists():
        raise DataError(f"There is no file called {path}.")
    plain = Path(path).with_name(f"{_stem(path)}.gold.key.txt")
    for suffix in ("", ".gz", ".xz", ".bz2"):
        if (found := Path(f"{plain}{suffix}")).exists():
            return found
    raise DataError(f"The senses of {path} belong in {plain}, and there is no such file.")


def read_first_senses(path: StrPath) -> dict[Lemma, str]:
    """From WordNet's `index.sense`: a key, a synset, a sense number and a count on each line."""
    index, ranked = TextFile(path), dict[Lemma, tuple[int, str]]()
    for number, line in enumerate(index, start=1):
        if match := _INDEX_LINE.fullmatch(line.strip()):
            lemma, sense = (match[2].lower(), _PARTS_OF_SPEECH[match[3]]), (int(match[4]), match[1])
            ranked[lemma] = min(ranked.get(lemma, sense), sense)
        elif line.strip():
            raise DataError(
                f"{index.name}:{number}: expected a sense key and three numbers, found "
                f"{line.strip()[:40]!r}. Give WordNet's file index.sense."
            )
    if not ranked:
        raise DataError(f"{index.name} has no senses. Give WordNet's file index.sense.")
    return {lemma: key for lemma, (_, key) in ranked.items()}


def _stem(path: StrPath) -> str:
    return _DATA_SUFFIX.sub("", Path(path).name)


def _read_keys(path: Path, encoding: str | None) -> dict[str, list[str]]:
    senses: dict[str, list[str]] = {}
    for number, line in enumerate(TextFile(path, encoding=encoding), start=1):
        match line.split():
            case [only]:
                raise DataError(
                    f"{path}:{number}: expected an instance's id and its senses, found only "
                    f"{only[:40]!r}."
                )
            case [instance_id, *keys]:
                senses[instance_id] = list(dict.fromkeys(senses.get(instance_id, []) + keys))
    return senses


class _Reader:
    """Expat, because it knows which line it is on."""

    def __init__(self, name: str, stem: str, senses: dict[str, list[str]], keys: str) -> None:
        self.sentences: list[SenseSentence] = []
        self._name, self._stem, self._senses, self._keys = name, stem, senses, keys
        self._sentence: SenseSentence | None = None
        self._part, self._ids = stem, set[str]()
        self._attributes: dict[str, str] = {}
        self._depth = 0
        self._text: list[str] = []
        self._parser = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._open, self._close
        parser.CharacterDataHandler = self._text.append

    def feed(self, text: str, *, is_last: bool = False) -> None:
        try:
            self._parser.Parse(text, is_last)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            raise DataError(f"{self._name}:{error.lineno}: this isn't XML ({reason}).") from None

    def _open(self, element: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise too_deep(f"{self._name}:{self._parser.CurrentLineNumber}")
        if element == "text":  # joined sets have ids such as senseval2.d000
            match = re.fullmatch(r"(.+)\.d[0-9]+", attributes.get("id", ""))
            self._part = match[1] if match else self._stem
        elif element == "sentence":
            self._sentence = SenseSentence([], [], self._part)
        elif element in ("wf", "instance"):
            self._attributes = attributes
            self._text.clear()

    def _close(self, element: str) -> None:
        self._depth -= 1
        if element == "sentence":
            if self._sentence and self._sentence.instances:
                self.sentences.append(self._sentence)
            self._sentence = None
        elif element in ("wf", "instance"):
            if self._sentence is None:
                raise self._fault(f"this <{element}> is outside any <sentence>")
            words, instances, _ = self._sentence
            start = len(words)
            words += map(unescape, "".join(self._text).split())
            if element == "instance":
                instances.append(self._instance(start, len(words)))

    def _instance(self, start: int, stop: int) -> Instance:
        found = self._attributes
        if missing := [name for name in ("id", "lemma", "pos") if not found.get(name)]:
            raise self._fault(f"this <instance> has no {' or '.join(missing)}")
        if start == stop:
            raise self._fault("this <instance> has no word in it")
        if found["id"] not in self._senses:
            raise self._fault(f"the instance {found['id']} has no line in {self._keys}")
        if found["id"] in self._ids:
            raise self._fault(f"an earlier instance has the id {found['id']} too")
        self._ids.add(found["id"])
        pos = _SHORT_FORMS.get(found["pos"].upper(), found["pos"].upper())
        lemma = found["lemma"].lower().replace(" ", "_"), pos
        return Instance(lemma, self._senses[found["id"]], start, stop)

    def _fault(self, what: str) -> DataError:
        return DataError(f"{self._name}:{self._parser.CurrentLineNumber}: {what}.")
