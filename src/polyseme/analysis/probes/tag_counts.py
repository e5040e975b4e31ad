"""How often training gives each word each tag: the baseline, and the checks of a tag set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from polyseme.data.annotations.tagged import Tagged, TaggedFile
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn

_MOST_TAGS = 1000


def all_tags(sentences: Iterable[Tagged]) -> list[str]:
    return [tag for sentence in sentences for tag in sentence.tags]


class TagCounts:
    """The tags that training has given each word."""

    def __init__(self, file: TaggedFile) -> None:
        self._where = f"{file.name}: {file.column}"
        self.tags: Counter[str] = Counter()
        self.words: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, sentences: Sequence[Tagged]) -> list[str]:
        """Count these sentences' tags, and return them."""
        for words, tags, _ in sentences:
            for word, tag in zip(words, tags, strict=True):
                self.words[word][tag] += 1
        self.tags.update(tags := all_tags(sentences))
        if len(self.tags) > _MOST_TAGS:
            raise DataError(
                f"{self._where} has over {_MOST_TAGS:,} distinct values, which is too many for "
                f"tags. Check {argument('target')}."
            )
        return tags

    def check_test(self, tests: Sequence[Tagged], name: str) -> None:
        if len(self.tags) == 1:
            raise DataError(
                f"{self._where} has only the tag {min(self.tags)!r}, and a probe needs two or "
                f"more. Check {argument('target')}."
            )
        gold = all_tags(tests)
        if new := Counter(tag for tag in gold if tag not in self.tags):
            listed = ", ".join(repr(tag) for tag, _ in new.most_common(5))
            if new.total() == len(gold):
                raise DataError(
                    f"{name} has only tags that training never saw ({listed}). Both files need "
                    "the same columns."
                )
            warn(
                f"{new.total():,} of the tokens in {name} have tags that training never saw "
                f"({listed}), and count as wrong."
            )

    def most_frequent(self, words: Iterable[str]) -> list[str]:
        """An unseen word gets the most frequent tag of all."""
        return [self.words.get(word, self.tags).most_common(1)[0][0] for word in words]
