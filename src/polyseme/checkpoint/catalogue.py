"""The bundled models, and published ones, whose publishers' addresses are all untested."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Mirror:
    url: str  # an archive, or a weights file
    options_url: str | None = None


@dataclass(frozen=True)
class SoftmaxMirror:
    url: str
    vocabulary_url: str


@dataclass(frozen=True)
class Entry:
    name: str
    language: str
    mirrors: tuple[Mirror, ...]
    description: str = ""
    megabytes: int | None = None
    licence: str | None = None
    # As "algorithm:hex", and of the files themselves, not of an archive around them.
    weights_checksum: str | None = None
    options_checksum: str | None = None
    fingerprint: str | None = None  # of a bundled model, which then isn't hashed at each loading
    tokenizer: str | None = None
    softmax: tuple[SoftmaxMirror, ...] = ()
    weights_of: str | None = None  # the name under which its weights are cached, if not its own
    expects: Literal["words", "lemmas", "probably lemmas", "residues"] = "words"

    @property
    def bundled(self) -> Path | None:
        """The file of a model that comes with polyseme, which has no mirrors."""
        return None if self.mirrors else _BUNDLED / f"{self.name}.safetensors"


_BUNDLED = Path(__file__).parent / "bundled"
FIRST_DEFAULT = "mini"  # what files saved by release 0.1 mean when they name no model

_BASE = Entry(
    "base",
    "English",
    mirrors=(),
    description="bundled",
    megabytes=55,
    licence="CC BY-SA 4.0",
    weights_checksum="sha256:15a22e82d1d4a9a335185e1059641672f9f720ee51b5701c5500246624fab41c",
    fingerprint="0e2dacca92c80fcb3ac899a63ebf342eeae6ae9877421b286fe7aa2133d71d8c",
)
_MINI = Entry(
    "mini",
    "English",
    mirrors=(),
    description="bundled",
    megabytes=21,
    licence="CC BY-SA 4.0",
    weights_checksum="sha256:70cbd3a699f340c19dba8ca2fcbfe86fb4f5d22813dc864bf5dd4d8f17884c9b",
    fingerprint="cfe79d50def8b2f3dc16f3a37b5e77dff4fb23bb8762f580b44ad62390e53907",
)


_ALLENAI = "https://s3-us-west-2.amazonaws.com/allennlp/models"
_ALLENAI_HOSTS = (f"{_ALLENAI}/elmo", "https://allennlp.s3.amazonaws.com/models/elmo")
_ORIGINAL = "2x4096_512_2048cnn_2xhighway"


def _pair(folder: str, weights: str = "weights.hdf5", options: str = "options.json") -> Mirror:
    return Mirror(f"{folder}/{weights}", f"{folder}/{options}")


def _allenai(
    name: str,
    stem: str,
    megabytes: int,
    description: str,
    checksums: tuple[str | None, str | None] = (None, None),
) -> Entry:
    files = (f"elmo_{stem}_weights.hdf5", f"elmo_{stem}_options.json")
    mirrors = tuple(_pair(f"{host}/{stem}", *files) for host in _ALLENAI_HOSTS)
    return Entry(name, "English", mirrors, description, megabytes, "unrestricted", *checksums)


def _with_softmax(entry: Entry, vocabulary: str, megabytes: int) -> tuple[Entry, Entry]:
    """A name of its own spares those who only embed a download several times the model's size."""
    mirrors = tuple(
        SoftmaxMirror(mirror.url.replace("_weights.", "_softmax_weights."), f"{host}/{vocabulary}")
        for mirror, host in zip(entry.mirrors, _ALLENAI_HOSTS, strict=True)
    )
    return entry, replace(
        entry,
        name=f"{entry.name}-softmax",
        description=f"{entry.name}, to score and suggest",
        megabytes=megabytes,
        softmax=mirrors,
        weights_of=entry.name,
    )


def _contributed(name: str, language: str, text: str, folder: str, *files: str) -> Entry:
    mirrors = tuple(_pair(f"{host}/contributed/{folder}", *files) for host in _ALLENAI_HOSTS)
    return Entry(name, language, mirrors, text)


def _wikipedia(code: str, language: str) -> Entry:
    mirror = _pair(f"{_ALLENAI}/multilingual_elmo", f"{code}_weights.hdf5", "options262.json")
    return Entry(
        f"wikipedia-{code}",
        language,
        (mirror,),
        "Schuster et al. 2019; not aligned across languages",
        weights_of=f"crosslingual-{code}",
    )


def _nlpl(number: int, language: str, description: str = "") -> Entry:
    mirror = Mirror(f"https://vectors.nlpl.eu/repository/20/{number}.zip")
    entry = Entry(f"nlpl-{number}", language, (mirror,), description, licence="CC BY")
    if number in (201, 202, 203):  # made for SemEval-2020 Task 1, whose corpora are lemmatised
        return replace(entry, expects="probably lemmas")
    return replace(entry, expects="lemmas") if number in (196, 199, 210, 212) else entry


def _many_langs(number: int, language: str) -> Entry:
    mirror = Mirror(f"https://vectors.nlpl.eu/repository/11/{number}.zip")
    tokenizer = "zh" if language.startswith("Chinese") else None
    return Entry(
        f"nlpl-{number}",
        language,
        (mirror,),
        "ELMoForManyLangs",
        licence="MIT",
        tokenizer=tokenizer,
    )


SEQVEC = Entry(
    "seqvec",
    "proteins",
    (
        _pair("https://data.bioembeddings.com/public/embeddings/embedding_models/seqvec"),
        Mirror("https://lbs.cent.uw.edu.pl/static/files/seqvec.zip"),
        Mirror(
            "https://web.archive.org/web/20220324054637/https://rostlab.org/~deepppi/seqvec.zip"
        ),
        Mirror("https://rostlab.org/~deepppi/seqvec.zip"),
    ),
    "UniRef50",
    megabytes=360,
    licence="MIT",
    weights_checksum="md5:0249d59249a50b43b79f641ff2ba7e88",
    options_checksum="md5:cede355187778de3ac302a83c761f5f9",
    tokenizer="chars",
    expects="residues",
)

_WIKIPEDIAS = {
    "en": "English",
    "de": "German",
    "es": "Spanish",
    "fr": "French",
    "it": "Italian",
    "pt": "Portuguese",
    "sv": "Swedish",
}
# In the order of their numbers, from 136.
_MANY_LANGS = (
    "Arabic, Bulgarian, Catalan, Czech, Old Church Slavonic, Danish, German, Greek, English, "
    "Spanish, Estonian, Basque, Persian, Finnish, French, Irish, Galician, Ancient Greek, Hebrew, "
    "Hindi, Croatian, Hungarian, Indonesian, Italian, Japanese, Korean, Latin, Latvian, Dutch, "
    "Norwegian Bokmål, Norwegian Nynorsk, Polish, Portuguese, Romanian, Russian, Slovak, Slovene, "
    "Swedish, Turkish, Uyghur, Ukrainian, Urdu, Vietnamese, Chinese (traditional)"
)
_GERMAN = "https://github.com/t-systems-on-site-services-gmbh/german-elmo-model/releases/download"

_ENTRIES = (
    _BASE,
    _MINI,
    _allenai("small", "2x1024_128_2048cnn_1xhighway", 54, "1 Billion Word"),
    _allenai("medium", "2x2048_256_2048cnn_1xhighway", 112, "1 Billion Word"),
    *_with_softmax(
        _allenai(
            "original",
            _ORIGINAL,
            374,
            "the paper's model",
            (
                "sha256:a6b92b9ccbb13fe489faacd2221c795d4bebe84b75f8aded9d85ea464fa5c994",
                "sha256:86cb4c1a7e2f25e3867d06810e33ae27fbbd511ac77ca377be5fb7405a7085b1",
            ),
        ),
        "vocab-2016-09-10.txt",
        2010,
    ),
    *_with_softmax(
        _allenai("5.5b", f"{_ORIGINAL}_5.5B", 374, "Wikipedia and news"),
        f"{_ORIGINAL}_5.5B/tf_checkpoint/vocab-enwiki-news-500000.txt",
        1400,
    ),
    _contributed(
        "pubmed",
        "English",
        "PubMed",
        "pubmed",
        f"elmo_{_ORIGINAL}_weights_PubMed_only.hdf5",
        f"elmo_{_ORIGINAL}_options.json",
    ),
    _contributed(
        "portuguese-wikipedia", "Portuguese", "Wikipedia", "pt/wikipedia", "elmo_pt_weights.hdf5"
    ),
    _contributed(
        "portuguese-brwac", "Portuguese", "brWaC", "pt/brwac", "elmo_pt_weights_dgx1.hdf5"
    ),
    Entry("japanese", "Japanese", (_pair("https://exawizardsallenlp.blob.core.windows.net/data"),)),
    Entry(
        "german",
        "German",
        (_pair(f"{_GERMAN}/files_1"),),
        licence="BSD-2-Clause",
        weights_checksum="sha1:9084adab3eefaed4f07da7331217fcb873417add",
        options_checksum="sha1:04afb8bc77acf5e65633ced2efc1e91d05332e89",
    ),
    Entry("basque", "Basque", (_pair("https://schweter.eu/cloud/eu-elmo"),)),
    Entry("tamil", "Tamil", (_pair("https://schweter.eu/cloud/ta-elmo"),)),
    *(_wikipedia(code, language) for code, language in _WIKIPEDIAS.items()),
    SEQVEC,
    *(_nlpl(number, "Russian") for number in (195, 196, 199, 212)),
    _nlpl(201, "German"),
    _nlpl(202, "Swedish"),
    _nlpl(203, "Latin"),
    _nlpl(209, "English"),
    *(_nlpl(number, "Norwegian", "Wikipedia") for number in (210, 211)),
    *(_nlpl(number, "Norwegian", "Wikipedia and news") for number in (217, 218)),
    *(_many_langs(*entry) for entry in enumerate(_MANY_LANGS.split(", "), start=136)),
)
CATALOGUE = {entry.name: entry for entry in _ENTRIES}
RENAMED = {f"crosslingual-{code}": f"wikipedia-{code}" for code in _WIKIPEDIAS}

# AllenAI's English models all have ReLU and clips of 3.
ALLENAI_OPTIONS = {
    str(CATALOGUE[name].mirrors[0].options_url).rpartition("/")[2]
    for name in ("small", "medium", "original", "5.5b")
}


def saved_entry(name: str) -> Entry | None:
    """The entry that a saved file means by this name, whatever lies in the working folder."""
    return CATALOGUE.get(RENAMED.get(name.lower(), name.lower()))


def checksum_matches(path: Path, checksum: str) -> bool:
    algorithm, _, expected = checksum.partition(":")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest() == expected
