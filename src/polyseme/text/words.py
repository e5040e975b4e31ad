"""The `words` tokeniser: Penn Treebank conventions, with quotes and brackets left plain."""

import unicodedata

import regex

from polyseme.text.token import Token

_ABBREVIATIONS = """
    Mr Mrs Ms Messrs Mme Mlle Dr Prof Rev Fr Hon Jr Sr Esq St Ste Mt Ft Gov Sen Rep Pres Gen Adm
    Col Maj Capt Cmdr Lt Sgt Cpl Pvt Inc Ltd Co Corp Bros Dept Univ Ave Blvd Rd Ph.D Calif Fla
    Jan Feb Aug Sept Oct Nov Dec etc vs v al cf approx viz lb lbs
"""
# These are also words, or end sentences, so they need a number after them.
_BEFORE_NUMBERS = "No Nos no nos Vol vol Fig Figs fig Op Art Mar Apr Jun Jul Sep p pp c ca b d r fl"

_PATTERN = regex.compile(
    r"""
    (?(DEFINE)
        (?<alnum> [\p{L}\p{N}_] [\p{L}\p{N}\p{M}_\u00ad\u200c\u200d]*+ )
        (?<edge> (?! [\p{L}\p{N}\p{M}_] ) )
        # What keeps two runs of letters or digits in one token: well-known, AT&T, km/h, O'Neill,
        # 1,000.5, 10:30, example.com.
        (?<link> [-\u2010\u2011'\u2019\u02bc&/] | (?<=\d) [,:] (?=\d) | \. (?=[\p{Ll}\d]) )
    )
    (?: [A-Za-z]++ (?= [\s,] | $ )                                  # most tokens
      | (?: https?:// | www\. ) [^\s<>"\u201c\u201d]* [\w/=]
      | \w [\w.+-]{0,63}+ @ (?&alnum) (?: [.-] (?&alnum) )++
      | (?: \p{L} \. ){2,12}+ (?: - (?&alnum) )* (?&edge)           # U.S., e.g., U.S.-led
      | \L<abbreviations> \. (?! \.\. | [\p{Ll}\d] )
      | \L<before_numbers> \. (?= \s? \d )
      | (?! I \. (?<! \p{Lu} \. \s? I \. ) ) \p{Lu} \. (?= \s* \p{L} ) (?! \p{Ll} )  # an initial
      | (?: US | [ACS] | HK | NZ ) \$ | C \+\+ | [CF] \#
      | (?<! [\p{L}\p{N}.] ) \. \d++                                # .45
      | ['\u2019] (?i: s | re | ve | ll | d | m | em | til | \d0s ) (?&edge)
      | (?&alnum) (?: (?&link) (?&alnum) )*+
      | \.{3,} | -{2,}
      | (?! [\s\p{Cc}\p{Cf}] ) \X                                   # a sign, or a whole emoji
    )
    """,
    regex.VERBOSE,
    abbreviations=_ABBREVIATIONS.split(),
    before_numbers=_BEFORE_NUMBERS.split(),
)
_CLITIC = regex.compile(r"(?ir)(?<=.)(?:n't|'(?:s|re|ve|ll|d|m))$")
_APOSTROPHES = str.maketrans("\u2019\u02bc", "''")
_PLAIN = {
    **_APOSTROPHES,
    **str.maketrans("\u2018\u201c\u201d\u2010\u2011", '\'""--'),
    0x2026: "...",
    0x00AD: None,  # a soft hyphen
}


def tokenize_words(text: str) -> list[Token]:
    tokens = []
    for match in _PATTERN.finditer(text):
        word = match[0]
        if word.isascii() and "'" not in word and word not in ("cannot", "Cannot"):
            tokens.append(Token(word, *match.span()))
        else:
            tokens += _split_and_normalise(word, match.start())
    return tokens


def _split_and_normalise(word: str, start: int) -> list[Token]:
    straight = word.translate(_APOSTROPHES)
    cuts = [len(word)]
    if word in ("cannot", "Cannot"):
        cuts.append(len("can"))
    while clitic := _CLITIC.match(straight, endpos=cuts[-1]):  # should n't 've
        cuts.append(clitic.start())
    ends = cuts[::-1]
    return [
        Token(unicodedata.normalize("NFC", word[a:b].translate(_PLAIN)), start + a, start + b)
        for a, b in zip([0, *ends], ends, strict=False)
    ]
