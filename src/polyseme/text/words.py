"""The `words` tokeniser: Penn Treebank conventions, with quotes and brackets left plain."""

import re
import unicodedata
from collections.abc import Iterator

import regex

from polyseme.text.escapes import SIGNS
from polyseme.text.token import Token

# Scripts that put no spaces between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

_ABBREVIATIONS = """
    Mr Mrs Ms Messrs Mme Mlle Dr Prof Rev Fr Hon Jr Sr Esq St Ste Mt Ft Gov Sen Rep Pres Gen Adm
    Col Maj Capt Cmdr Lt Sgt Cpl Pvt Inc Ltd Co Corp Bros Dept Univ Ave Blvd Rd Ph.D Calif Fla
    Jan Feb Aug Sept Oct Nov Dec etc vs v al cf approx viz lb lbs
"""
# These are also words, or end sentences, so they need a number after them.
_BEFORE_NUMBERS = "No Nos no nos Vol vol Fig Figs fig Op Art Mar Apr Jun Jul Sep p pp c ca b d r fl"

_RUN = r"[\p{L}\p{N}_] [\p{L}\p{N}\p{M}_\u00ad\u200c\u200d]*+"
_EDGE = r"(?! [\p{L}\p{N}\p{M}_] )"
# What keeps two runs in one token: well-known, AT&T, km/h, O'Neill, 1,000.5, 10:30, example.com.
_LINK = rf"""(?:
    [-\u2010\u2011'\u2019\u02bc\u00b4&/] | (?<=\d) [,:] (?=\d) | \. (?=[\p{{Ll}}\d])
    | (?<=\p{{L}}) [`\u2018] (?= (?i: t | s | re | ve | ll | d | m ) {_EDGE} )
)"""

_TOKEN = regex.compile(
    rf"""
      (?<! \S ) \L<escapes> (?! \S )
    | (?: https?:// | www\. ) [^\s\p{{Cc}}<>"\u201c\u201d]* [\w/=]
    | \w [\w.+-]{{0,63}}+ @ {_RUN} (?: [.-] {_RUN} )++
    | (?: \p{{L}} \. ){{2,12}}+ (?: - {_RUN} )* {_EDGE}               # U.S., e.g., U.S.-led
    | \L<abbreviations> \. (?! \.\. | [\p{{Ll}}\d] )
    | \L<before_numbers> \. (?= \s? \d )
    | (?: (?! I ) | (?<= \p{{Lu}} \. \s ) ) \p{{Lu}} \. (?= \s+ \S | \p{{Lu}} )     # an initial
    | (?: US | [ACS] | HK | NZ ) \$ | C \+\+ | [CF] \#
    | (?<! [\p{{L}}\p{{N}}.] ) \. \d++                              # .45
    | ['\u2019\u00b4] (?i: s | re | ve | ll | d | m | em | til | \d0s ) (?! - ) {_EDGE}
    | {_RUN} (?: {_LINK} {_RUN} )*+
    | \.{{3,}} | -{{2,}}
    | (?P<colour> \x1b \[ [0-9;]{{0,30}} m )                          # for a terminal; not read
    | (?! [\s\p{{Cc}}\p{{Cf}}] ) \X                                   # a sign, or a whole emoji
    """,
    regex.VERBOSE,
    escapes=list(SIGNS),
    abbreviations=_ABBREVIATIONS.split(),
    before_numbers=_BEFORE_NUMBERS.split(),
)
# Most text between spaces is a word or a number with a few signs, which `_PLAIN` splits as `_TOKEN`
# would. A full stop after a letter or a digit is never that simple.
_PLAIN = re.compile(r"[A-Za-z0-9]++|\S")
_NOT_PLAIN = re.compile(
    r"""(?<!\S) (?! ["(]*+ (?![Cc]annot) [A-Za-z0-9]*+ [,;:?!")]*+ (?!\S) | \.(?!\S) ) \S++""",
    re.VERBOSE,
)
_CANNOT = ("cannot", "Cannot")
_CLITIC = re.compile(r"(?i)(?:n't|'(?:s|re|ve|ll|d|m))$")
# Keyboards make it easy to type an accent for an apostrophe.
_APOSTROPHES = str.maketrans(dict.fromkeys("\u2019\u02bc\u00b4\u2018`", "'"))
PLAIN_SIGNS = {
    **str.maketrans("\u2018\u2019\u02bc\u00b4", "''''"),
    **str.maketrans("\u201c\u201d\u2010\u2011", '""--'),
    0x2026: "...",
    0x00AD: None,  # a soft hyphen
}


def tokenize_words(text: str) -> list[Token]:
    tokens = []
    for start, end, others in _plain_spans(text):
        tokens += [Token(match[0], *match.span()) for match in _PLAIN.finditer(text, start, end)]
        tokens += others
    return tokens


def split_words(text: str) -> list[str]:
    """The same tokens without their offsets, in half the time."""
    words = []
    for start, end, others in _plain_spans(text):
        words += _PLAIN.findall(text, start, end)
        words += [token.text for token in others]
    return words


def _plain_spans(text: str) -> Iterator[tuple[int, int, list[Token]]]:
    """The bounds of each span of plain text, and the tokens between it and the next."""
    done = 0
    for chunk in _NOT_PLAIN.finditer(text):
        start, end = chunk.span()
        tokens = []
        while start < end:
            if (match := _TOKEN.match(text, start)) and not match["colour"]:
                tokens += _split_and_normalise(match[0], start)
            start = match.end() if match else start + 1  # an invisible character is skipped
        yield done, chunk.start(), tokens
        done = end
    yield done, len(text), []


def _split_and_normalise(word: str, start: int) -> list[Token]:
    if word.isascii() and "'" not in word and "`" not in word and word not in _CANNOT:
        return [Token(SIGNS.get(word, word), start, start + len(word))]
    straight = word if word[0] == "`" else word.translate(_APOSTROPHES)
    cuts = [len(word)]
    if word in _CANNOT:
        cuts.append(len("can"))
    while clitic := _CLITIC.search(straight, max(cuts[-1] - 3, 1), cuts[-1]):  # should n't 've
        cuts.append(clitic.start())
    ends = cuts[::-1]
    return [
        Token(
            unicodedata.normalize("NFC", straight[a:b].translate(PLAIN_SIGNS)), start + a, start + b
        )
        for a, b in zip([0, *ends], ends, strict=False)
    ]
