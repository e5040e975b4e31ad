"""From a table's profile and the user's options to a method, a schema and empty estimators."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from polyseme import classify
from polyseme.data.tables.typed import cell_text
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.pipelines.tabular.columns import ColumnProfile
from polyseme.pipelines.tabular.model import FeatureModel
from polyseme.pipelines.tabular.options import METHODS, FitOptions
from polyseme.pipelines.tabular.profile import TableProfile
from polyseme.pipelines.tabular.schema import UNTICKED, Category, Column, Schema
from polyseme.pipelines.tabular.screening import unrelated_columns
from polyseme.pipelines.tabular.words import Vocabulary, bucket, count_buckets, count_words
from polyseme.report.table import format_table
from polyseme.text.privacy import is_private

_MOST_BESIDE_VECTORS = 1000  # words, or values of a category, which each become a column for LDA
_ALPHA_BESIDE_VECTORS = 0.3
_MOST_COUNTED_NUMBERS = 100  # columns of recurring numbers; a table with more goes to LDA
_LONGEST_CATEGORY = 4  # in words, of those that are stored readably
_MOST_LISTED = 6
_UNRELATED = "not used: no relation to the target"


@dataclass(frozen=True, kw_only=True)
class Plan:
    columns: list[ColumnProfile]  # all of the table's
    unused: set[str]  # those that have no relation to the target
    features: str | None  # what the texts become, if there are any
    method: str
    reason: str  # the method's settings, and why it was picked
    schema: Schema
    model: FeatureModel  # which has seen no rows

    def describe(self) -> str:
        def treatment(column: ColumnProfile) -> tuple[str, str]:
            return column.role, _UNRELATED if column.name in self.unused else column.note

        rows = []
        for (role, note), group in groupby(self.columns, treatment):
            names = [column.name for column in group]
            if len(names) > _MOST_LISTED and role != "left out":
                names = [f"{names[0]} to {names[-1]} ({len(names):,} columns)"]
            rows += [[f"  {name}", role, note] for name in names]
        return f"Columns:\n{format_table(rows, n_left=3)}\nMethod: {self.method}{self.reason}"


def make_plan(table: TableProfile, options: FitOptions, *, has_file: bool) -> Plan:
    """`has_file` says whether there is a file of vectors."""
    texts = table.with_roles("text")
    _check_has_features(table, options, has_file=has_file)
    has_words = bool(texts) and options.features != "elmo"
    has_vectors = has_file or options.features != "words"
    has_content, is_auto = has_words or has_vectors, options.method == "auto"
    unused = unrelated_columns(table, has_content=has_content) if is_auto or has_content else set()
    used = [found for found in table.with_roles("number", "category") if found.name not in unused]
    method, why = options.method, ""
    if is_auto:
        method, why = _pick_method(used, has_words=has_words, has_vectors=has_vectors)
    used = [_read_for(method, found) for found in used]
    _check_method(method, used, has_words=has_words, has_vectors=has_vectors)

    is_beside_vectors = has_vectors and METHODS[method].is_discriminant
    is_both = options.features == "both"
    most = _MOST_BESIDE_VECTORS if is_beside_vectors and not is_both else None
    features = sorted([*used, *texts], key=lambda found: found.index)
    schema = Schema(
        names=[found.name for found in table.columns],
        has_header=table.has_header,
        target=table.with_roles("target")[0].name,
        columns=[_column(found, is_beside_vectors=is_beside_vectors) for found in features],
        id=table.id if has_file else None,
        label_map=list(options.label_map),
        vocabulary=Vocabulary.of(
            [found.terms for found in texts if found.terms and has_words], most
        ),
    )
    if not (used or has_vectors or schema.vocabulary):
        raise DataError(
            f"{table.name} has no words in {texts[0].name!r}. Check {argument('text')}."
        )
    width = sum(len(column.categories) or 1 for column in schema.tabular)
    settings = options.settings_for(method)
    needs_shrinkage = is_auto or has_content or 2 * width > table.classes.total()
    if needs_shrinkage and "shrinkage" in METHODS[method].settings:
        settings.setdefault("shrinkage", "auto")
    shown = "".join(f", {name.replace('_', '-')} {value}" for name, value in settings.items())
    as_read = {found.name: found for found in used}
    model = _empty_model(method, settings, schema, sorted(table.classes))
    if is_both and schema.vocabulary:
        on_words = classify.MultinomialNB(alpha=_ALPHA_BESIDE_VECTORS, fit_prior=False)
        model = replace(model, on_words=on_words, word_weight=options.word_weight)
    return Plan(
        columns=[as_read.get(found.name, found) for found in table.columns],
        unused=unused,
        features=options.features if texts else None,
        method=method,
        reason=shown + (why and f" (picked for {why})"),
        schema=schema,
        model=model,
    )


def _check_has_features(table: TableProfile, options: FitOptions, *, has_file: bool) -> None:
    if options.features != "words" and not table.with_roles("text"):
        raise UsageError(
            f"{argument('features', options.features)} needs a column of text in {table.name}. "
            f"Name it with {argument('text')}."
        )
    if not (has_file or table.with_roles("number", "category", "text")):
        left_out = "; ".join(f"{c.name}: {c.note}" for c in table.with_roles("left out"))
        advice = f". If it has more columns, set {argument('delimiter')}."
        raise DataError(
            f"{table.name} has no column to learn from{f' ({left_out}).' if left_out else advice}"
        )


def _pick_method(
    columns: list[ColumnProfile], *, has_words: bool, has_vectors: bool
) -> tuple[str, str]:
    if has_vectors:
        return "lda", "vectors"
    if has_words:
        return (
            ("mixed-nb", "words beside other columns") if columns else ("multinomial-nb", "words")
        )
    are_many_numbers = len(columns) > _MOST_COUNTED_NUMBERS and all(c.is_numeric for c in columns)
    if not are_many_numbers and any(column.role == "category" for column in columns):
        return "mixed-nb", "categories"
    if any(column.n_missing for column in columns):
        return "mixed-nb", "missing cells"
    return "lda", "numbers"


def _read_for(method: str, column: ColumnProfile) -> ColumnProfile:
    if method == "categorical-nb":
        return replace(column, role="category")
    if column.role == "category" and column.is_numeric and not METHODS[method].takes_categories:
        return replace(column, role="number")
    return column


def _check_method(
    method: str, columns: list[ColumnProfile], *, has_words: bool, has_vectors: bool
) -> None:
    categories = [column.name for column in columns if column.role == "category"]
    if method == "gaussian-nb" and categories:
        raise UsageError(
            f"gaussian-nb takes numbers, and column {categories[0]!r} holds categories. "
            f"Use {argument('method', 'mixed-nb')}, or leave it out with {argument('drop')}."
        )
    if has_vectors and (METHODS[method].needs_counts or method == "categorical-nb"):
        raise UsageError(f"{method} can't take vectors. Use {argument('method', 'lda')}.")
    if has_words and method == "categorical-nb":
        raise UsageError(f"{method} can't take text. Use {argument('method', 'mixed-nb')}.")


def _column(found: ColumnProfile, *, is_beside_vectors: bool) -> Column:
    if found.role == "text":
        return Column(found.name, "text")
    column = Column(
        found.name,
        "number",
        has_decimal_comma=found.has_decimal_comma,
        has_percent_signs=found.has_percent_signs,
        fill=found.mean if is_beside_vectors else None,
    )
    if found.role == "number":
        return column
    counts = found.categories
    values = sorted(counts, key=lambda value: -counts[value])
    values = values[: _MOST_BESIDE_VECTORS if is_beside_vectors else None]
    hidden = {value for value in values if not is_readable(value, counts[value])}
    n_buckets = count_buckets(len(hidden))
    stored = {bucket(cell_text(v), n_buckets) if v in hidden else v for v in values}
    stored.update([UNTICKED] * found.is_tick_box)
    return replace(
        column,
        kind="category",
        categories=sorted(stored, key=lambda value: (isinstance(value, str), value)),
        n_buckets=n_buckets,
        keeps_na=found.keeps_na,
        is_ordinal=found.is_numeric and not hidden,
    )


def is_readable(category: Category, n_rows: int) -> bool:
    """Whether a saved file may spell out a category that this many rows have."""
    if isinstance(category, str):
        return (
            n_rows > 1 and not is_private(category) and count_words(category) <= _LONGEST_CATEGORY
        )
    return bool(category % 1) or not is_private(cell_text(category))


def _empty_model(
    method: str, settings: dict[str, Any], schema: Schema, classes: list[str]
) -> FeatureModel:
    estimator = getattr(classify, METHODS[method].estimator)(**settings, **METHODS[method].fixed)
    model = FeatureModel(classes=classes, columns=schema.tabular, n_words=len(schema.vocabulary))
    if not METHODS[method].takes_categories:
        return replace(model, on_matrix=estimator)
    if method == "mixed-nb":
        kinds = {"number": "gaussian", "category": "categorical"}
        distributions = {at: kinds[column.kind] for at, column in enumerate(schema.tabular)}
        estimator.set_params(distributions=distributions)
    on_words = classify.MultinomialNB(**settings) if schema.vocabulary else None
    return replace(model, on_table=estimator, on_matrix=on_words)
