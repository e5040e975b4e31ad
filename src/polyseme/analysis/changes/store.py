"""The corpora's sentences, which wait on disk while the words in them are counted."""

import hashlib
import pickle
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import median_low

from polyseme.analysis.changes.periods import PeriodSentence
from polyseme.analysis.senses.search import Match, WordSearch
from polyseme.embedder import Embedder
from polyseme.errors import OutputError

_N_BACKGROUND = 600  # sentences of each period, for two periods
_FEWEST_DOCUMENTS = 15  # in the median period, for files or rows to count as documents


class WordFinder:
    """Finds the targets in a sentence, or every word if there are none.

    Args:
        targets: the word that each form stands for.
    """

    def __init__(self, targets: Mapping[str, str], elmo: Embedder, *, match_case: bool) -> None:
        self.targets, self._fold = targets, str if match_case else str.casefold
        self.search = WordSearch(list(targets), elmo, match_case=match_case, split_language=None)

    def __call__(self, sentence: PeriodSentence) -> tuple[list[str], list[Match] | None]:
        """The word of each use, and the uses themselves unless they are simply the tokens."""
        tokens, marked = sentence.lemmas or sentence.tokens, sentence.marked
        if not self.targets:
            return ([marked.word], [marked]) if marked else (list(map(self._fold, tokens)), None)
        matches = [marked] if marked else self.search.match(tokens)
        uses = {(self.targets[w], start): stop for w, start, stop in matches if w in self.targets}
        return [word for word, _ in uses], [Match(*key, stop) for key, stop in uses.items()]


class SentenceStore:
    """A temporary database. Each sentence's hash is its place in a random order."""

    def __init__(self, database: sqlite3.Connection, find: WordFinder) -> None:
        self._database, self._find = database, find
        self._database.execute("CREATE TABLE sentences (hash, period, file, passage, content)")
        self.counts: defaultdict[int, Counter[str]] = defaultdict(Counter)  # by period
        self.n_tokens: Counter[int] = Counter()
        self._n_documents = {"file": Counter[int](), "passage": Counter[int]()}
        self._background: defaultdict[int, dict[int, PeriodSentence]] = defaultdict(dict)

    def add(self, sentences: Iterable[PeriodSentence]) -> None:
        insert = "INSERT INTO sentences VALUES (?, ?, ?, ?, ?)"
        self._database.executemany(insert, self._count(sentences))

    def shuffled(self) -> Iterator[tuple[int, int, PeriodSentence]]:
        """Each period's distinct sentences, with their ids and their documents' numbers.

        A document is a file if the periods have many, or else a line, row or paragraph if they
        have many, or else a sentence.
        """
        kinds = (
            kind
            for kind, counts in self._n_documents.items()
            if median_low(counts.values() or [0]) >= _FEWEST_DOCUMENTS
        )
        query = (
            f"SELECT min(rowid), {next(kinds, 'rowid')}, content FROM sentences "
            "GROUP BY hash, period ORDER BY hash, period"
        )
        for number, document, content in self._database.execute(query):
            yield number, document, PeriodSentence(*pickle.loads(content))

    def __getitem__(self, number: int) -> PeriodSentence:
        found = self._database.execute("SELECT content FROM sentences WHERE rowid = ?", [number])
        return PeriodSentence(*pickle.loads(found.fetchone()[0]))

    def background(self) -> Sequence[PeriodSentence]:
        """A sample of each period's sentences, whatever words they have. They are the last in the
        random order, and words are sampled from its start."""
        size = max(2 * _N_BACKGROUND // max(len(self._background), 2), _N_BACKGROUND // 6)
        return [own[key] for own in self._background.values() for key in sorted(own)[-size:]]

    def _count(self, sentences: Iterable[PeriodSentence]) -> Iterator[tuple[object, ...]]:
        files, passages = self._n_documents.values()
        last = -1, "", -1
        for sentence in sentences:
            period, place = sentence.period, sentence[:3]
            files[period] += place[:2] != last[:2] and bool(sentence.file)
            passages[period] += place != last
            last = place
            content = f"{sentence.marked} {' '.join(sentence.tokens)}".encode(errors="replace")
            key = int.from_bytes(hashlib.blake2b(content, digest_size=7).digest())
            (sample := self._background[period])[key] = sentence
            if len(sample) > 4 * _N_BACKGROUND:
                self._background[period] = dict(sorted(sample.items())[-_N_BACKGROUND:])
            self.n_tokens[period] += len(sentence.tokens)
            if words := self._find(sentence)[0]:
                self.counts[period].update(words)
                yield key, period, files[period], passages[period], pickle.dumps(tuple(sentence))


@contextmanager
def open_store(find: WordFinder) -> Iterator[SentenceStore]:
    database = sqlite3.connect("")  # a file with no name, which ends with the process
    try:
        yield SentenceStore(database, find)
    except sqlite3.OperationalError as error:
        raise OutputError(
            f"Can't keep the sentences in a temporary file: {error}. Set TMPDIR to a folder with "
            "more room."
        ) from error
    finally:
        database.close()
