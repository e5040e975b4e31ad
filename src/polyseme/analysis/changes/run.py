"""`change`: its arguments, and their checks."""

import os
from collections.abc import Iterable, Sequence

from polyseme.analysis.changes.periods import MOST_PERIODS, PeriodReader, UseColumns
from polyseme.analysis.changes.ranking import FEWEST_SENTENCES, Ranker
from polyseme.analysis.changes.results import Changes
from polyseme.analysis.changes.store import WordFinder, open_store
from polyseme.analysis.corpus import Corpus
from polyseme.data.options import ReadOptions, TextFormat, as_column
from polyseme.data.texts.word_list import read_word_list
from polyseme.embedder import Embedder, as_embedder
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_number
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress

_MIN_COUNT, _MIN_COUNT_LISTED = 20, 5
_MOST_USES = 5000  # in all the periods: the products of all pairs must fit in memory


def change(
    *corpora: Corpus,
    by: str | int | None = None,
    targets: StrPath | Iterable[str | Sequence[str]] | None = None,
    model: Embedder | StrPath | None = None,
    top: int = 20,
    min_count: int | None = None,
    max_uses: int | None = None,
    match_case: bool = False,
    match_lemma: bool = False,
    language: str = "en",
    column: str | int | None = None,
    word_column: str | int | None = None,
    span_column: str | int | None = None,
    paragraphs: bool | None = None,
    format: TextFormat | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    progress: OnProgress = ignore_progress,
) -> Changes:
    """Rank words by how much their use differs between periods, and show what changed.

    The periods may as well be genres or communities. Each corpus is read once.

    Args:
        *corpora: a corpus for each period, the earliest first; or tables, with `by`. A corpus is
            a file that `polyseme embed` reads, a folder or list of such files, a DataFrame, or
            sentences as for `Embedder.embed`.
        by: the tables' column of periods. Years, dates and numbers are sorted, and other values
            stay in the order in which they first appear.
        targets: the words to score, or a file with one on each line. A word with several forms is
            a list, or is written `plane | planes`. By default, all that are frequent enough.
        model: what `polyseme.load` takes or returns.
        top: for how many of the most changed words to group the uses.
        min_count: the uses that a word needs in a period. By default 20, or 5 for listed words.
        max_uses: the size of a word's sample in each period. By default 400 are shared among the
            periods, with at least 30 for each.
        match_case: tell "Bank" from "bank".
        match_lemma: find words by the lemmas of CoNLL-U files.
        language: the code of the corpora's language, for splitting sentences.
        column: a table's column of text: a name, or an index from 0.
        word_column: in a table with a row for each use, the column of its word.
        span_column: that table's column of the use's place in the text, as `start:end`.
        paragraphs: join the lines of a text file up to each blank line. By default, this is
            done for prose that is wrapped at a fixed width.
        format: the files' format. It and the next four are detected by default.
        encoding: the files' encoding.
        delimiter: what separates a table's cells.
        header: whether a table has a header.
        quoting: whether quotation marks enclose a table's cells.
        sheet: a workbook's sheet. By default the first.
        skip_rows: the number of rows to skip at the top of each file, not counting its header.
        progress: called as the work goes on.

    Returns:
        The DataFrames `words`, `groups` and `uses`. It prints as a summary, and shows its report
        in a notebook.

    Examples:
        >>> found = change("old.txt", "new.txt", targets=["plane | planes", "tape"])
        >>> found.words[["word", "score", "p_value"]]
        >>> found.save_report("change.html")
    """
    reading = ReadOptions.of(locals())
    columns = UseColumns(
        by=as_column(by), word_column=as_column(word_column), span_column=as_column(span_column)
    )
    if not corpora or (by is None and not 2 <= len(corpora) <= MOST_PERIODS):
        raise UsageError(
            f"Give 2 to {MOST_PERIODS} corpora, or a table with {argument('by')} to name its "
            "column of periods."
        )
    if [corpus for corpus in (*corpora, targets) if isinstance(corpus, str)].count("-") > 1:
        raise UsageError("Only one input can be stdin.")
    check_number(argument("top"), top, least=0, whole=True)
    for name, value in {"min_count": min_count, "max_uses": max_uses}.items():
        if value is not None:
            check_number(argument(name), value, least=FEWEST_SENTENCES + 2, whole=True)
    forms = {} if targets is None else _read_targets(targets)
    is_listed = targets is not None or word_column is not None

    elmo = as_embedder(model)
    find = WordFinder(forms, elmo, match_case=match_case)
    reader = PeriodReader(
        reading,
        columns,
        elmo._tokenizer,
        match_lemma=match_lemma,
        language=language,
        progress=progress,
    )
    with open_store(find) as store:
        store.add(reader.read(corpora))
        if max_uses and max_uses > (most := _MOST_USES // len(reader.names)):
            raise UsageError(
                f"With {len(reader.names)} periods, {argument('max_uses')} can be at most {most:,}."
            )
        ranker = Ranker(
            store=store,
            find=find,
            elmo=elmo,
            names=reader.names,
            order=reader.order(),
            is_listed=is_listed,
            min_count=min_count or (_MIN_COUNT_LISTED if is_listed else _MIN_COUNT),
            progress=progress,
        )
        return ranker.run(top=top, max_uses=max_uses)


def _read_targets(targets: StrPath | Iterable[str | Sequence[str]]) -> dict[str, str]:
    """The word that each form stands for, which is its first form."""
    listed = read_word_list(targets) if isinstance(targets, str | os.PathLike) else targets
    words: dict[str, str] = {}
    for target in listed:
        given = target.split("|") if isinstance(target, str) else target
        if not isinstance(given, Iterable) or not all(isinstance(form, str) for form in given):
            raise UsageError(f"A target is a word or a list of its forms; got {target!r}.")
        forms = list(filter(None, map(str.strip, given)))
        for form in forms:
            if words.setdefault(form, forms[0]) != forms[0]:
                raise UsageError(
                    f"{form!r} is a form of two targets, {words[form]!r} and {forms[0]!r}. List it "
                    "once."
                )
    if not words:
        raise UsageError(f"There are no words in {argument('targets')}.")
    return words
