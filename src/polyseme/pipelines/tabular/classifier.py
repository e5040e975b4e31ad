"""A fitted classifier, for Python and for the command line."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array
from polyseme.data.options import ReadOptions, as_column, as_columns
from polyseme.embedder import ModelSpec, Precision, RuntimeOptions, load_saved
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument, check_choice, check_number, uses_flags
from polyseme.errors.warnings import collected_warnings
from polyseme.files import REPORT, OutputKind, StrPath, guard_outputs
from polyseme.pipelines.tabular.encoding import TextEncoder
from polyseme.pipelines.tabular.evaluation import Evaluation, evaluate_rows
from polyseme.pipelines.tabular.explain import (
    Reason,
    RowExplanation,
    explain_row,
    nearest_examples,
    telling_features,
)
from polyseme.pipelines.tabular.fitted import CLASSIFIER, FittedClassifier
from polyseme.pipelines.tabular.prediction import PREDICTIONS, predict_rows, write_predictions
from polyseme.pipelines.tabular.reading import NewRows
from polyseme.progress import ignore_progress

Data = StrPath | pd.DataFrame | Mapping[str, Any] | Iterable[Any]
Vectors = StrPath | Array | None
Reading = Mapping[str, Any] | None
LabelMap = Mapping[str, str] | Iterable[str]

_READING = ("format", "encoding", "delimiter", "header", "quoting", "sheet", "skip_rows", "decimal")


def load_classifier(
    path: StrPath,
    *,
    model: StrPath | None = None,
    options: StrPath | None = None,
    precision: Precision = "float32",
    device: str = "cpu",
    threads: int | None = None,
) -> "TableClassifier":
    """Read a classifier that `fit_classifier` or `polyseme classify fit` saved.

    Args:
        path: the saved file.
        model: where its biLM is now, if it has one and that has moved. A biLM at an address that
            isn't in the catalogue is downloaded only if the address is given here.
        options: that biLM's options file, if it isn't beside the weights.
        precision: how to run the biLM, as for `polyseme.load`.
        device: where to run it, as for `polyseme.load`.
        threads: by default, as many as the process has CPUs to use.

    Returns:
        The classifier, with its biLM loaded.
    """
    spec = ModelSpec(model=model, options=options)
    runtime = RuntimeOptions(precision=precision, device=device, threads=threads)
    classifier = TableClassifier(FittedClassifier.load(path), spec, runtime, path)
    classifier._load_encoder()
    return classifier


class TableClassifier:
    """Labels rows as `polyseme classify` does. Make one with `fit_classifier` or `load_classifier`.

    Its methods share these arguments:

    - `data` is the path of a table, or a DataFrame, whose columns are matched by name. It may also
      be a list of rows, with the columns in the order of training, or a list of texts for a
      classifier of one column.
    - `vectors` is for a classifier that was fitted with vectors: a file that `embed` wrote, or an
      array with a row for each row. `id_column` names the ids that join the rows to that file, if
      they aren't called as in training.
    - `reading` holds any of `fit_classifier`'s options for reading a file, such as
      `{"sheet": "2024"}`.

    Attributes:
        cross_validation: how well it did in training. None for one that was loaded.
        column_roles: how each column of the training table was read. Empty for one that was loaded.
    """

    def __init__(
        self,
        fitted: FittedClassifier,
        spec: ModelSpec,
        runtime: RuntimeOptions,
        path: StrPath | None = None,
        encoder: TextEncoder | None = None,
    ) -> None:
        self._fitted, self._spec, self._runtime, self._path = fitted, spec, runtime, path
        self._encoder = encoder
        self.cross_validation: Evaluation | None = None
        self.column_roles: dict[str, str] = {}

    @property
    def classes_(self) -> Array:
        """The labels, as the training file spelt them, in the order of `predict_proba`."""
        return np.array(self._fitted.model.classes, dtype=object)

    @property
    def method(self) -> str:
        """The method that was asked for or picked, such as "lda"."""
        return self._fitted.method

    @property
    def features(self) -> str | None:
        """What texts become: "words", "elmo" or "both". None if it reads no texts."""
        if not self._fitted.bilm:
            return "words" if self._fitted.schema.texts else None
        return "both" if self._fitted.schema.vocabulary else "elmo"

    @property
    def used_columns(self) -> list[str]:
        """The columns that predictions are made from."""
        return [column.name for column in self._fitted.schema.columns]

    def predict(
        self,
        data: Data,
        *,
        min_probability: float = 0,
        vectors: Vectors = None,
        reading: Reading = None,
    ) -> Array:
        """Label each row.

        Args:
            data: the rows.
            min_probability: a row whose best class is less likely than this gets None.
            vectors: their vectors, if training had any.
            reading: how to read a file.

        Returns:
            A string for each row.
        """
        self._check_probability(min_probability)
        parts = [self.classes_[:0]]
        for codes, logs in predict_rows(self._fitted, self._rows(data, vectors, None, reading)):
            parts.append(labels := self.classes_[codes])
            labels[np.exp(logs.max(axis=1)) < min_probability] = None
        return np.concatenate(parts)

    def predict_proba(
        self, data: Data, *, vectors: Vectors = None, reading: Reading = None
    ) -> Doubles:
        """Give each class's probability, calibrated by cross-validation.

        Args:
            data: the rows. One with nothing to go on, such as an empty text, gets the priors.
            vectors: their vectors, if training had any.
            reading: how to read a file.

        Returns:
            (n_rows, n_classes), in the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(data, vectors=vectors, reading=reading))

    def predict_log_proba(
        self, data: Data, *, vectors: Vectors = None, reading: Reading = None
    ) -> Doubles:
        """Give the natural logarithms of `predict_proba`.

        Args:
            data: the rows.
            vectors: their vectors, if training had any.
            reading: how to read a file.

        Returns:
            (n_rows, n_classes), in the order of `classes_`.
        """
        self._fitted.require_probabilities()
        found = predict_rows(self._fitted, self._rows(data, vectors, None, reading))
        return np.vstack([np.empty((0, len(self.classes_))), *(logs for _, logs in found)])

    def write_predictions(
        self,
        data: Data,
        output: StrPath | None,
        *,
        proba: bool = False,
        min_probability: float = 0,
        vectors: Vectors = None,
        id_column: str | int | None = None,
        reading: Reading = None,
        overwrite: bool = False,
    ) -> int:
        """Write each row as it came, with a column `prediction`, a chunk at a time.

        Args:
            data: the rows.
            output: an .xlsx, .csv, .tsv, .parquet or .jsonl file. None writes CSV to stdout.
            proba: add a column `probability_LABEL` for each class.
            min_probability: leave the prediction blank where it is less likely than this.
            vectors: the rows' vectors, if training had any.
            id_column: the ids that join the rows to those.
            reading: how to read a file.
            overwrite: allow replacing a file that isn't an earlier table of predictions.

        Returns:
            The number of rows.
        """
        self._check_probability(min_probability)
        self._guard(output, PREDICTIONS, data, vectors, overwrite=overwrite)
        rows = self._rows(data, vectors, id_column, reading)
        path = None if output is None else Path(output)
        return write_predictions(
            self._fitted, rows, path, with_proba=proba, min_probability=min_probability
        )

    def evaluate(
        self,
        data: Data,
        *,
        target: str | int | None = None,
        label_map: LabelMap = (),
        vectors: Vectors = None,
        id_column: str | int | None = None,
        reading: Reading = None,
    ) -> Evaluation:
        """Score the classifier on rows that have labels. Rows with no label are left out.

        Args:
            data: the rows.
            target: the labels' column, if it isn't called as in training.
            label_map: labels to rename, besides those that training renamed.
            vectors: the rows' vectors, if training had any.
            id_column: the ids that join the rows to those.
            reading: how to read a file.

        Returns:
            The accuracy, the majority baseline and each class's scores.
        """
        rows = self._rows(data, vectors, id_column, reading)
        entries = label_entries(label_map)
        return evaluate_rows(self._fitted, rows, target=as_column(target), label_map=entries)

    def explain(
        self,
        data: Data | None = None,
        *,
        text: str | None = None,
        row: int | None = None,
        examples: StrPath | pd.DataFrame | None = None,
        top: int = 10,
        vectors: Vectors = None,
        id_column: str | int | None = None,
        reading: Reading = None,
    ) -> dict[str, list[Reason]] | RowExplanation:
        """List each class's telling features or, given a text or rows, the reasons for one label.

        Args:
            data: the rows, if one is to be explained.
            text: a text to explain in place of a row. Any other columns count as missing.
            row: which of the rows, from 1. By default the first.
            examples: a table with labels, in which to find the nearest texts. A saved classifier
                holds none. By default `data`, if that has labels.
            top: how many features to list.
            vectors: the rows' vectors, if training had any.
            id_column: the ids that join the rows to those.
            reading: how to read a file.

        Returns:
            With no rows, each label's reasons, which have a `feature` and a `weight` in log-odds.
            For a row, its `prediction`, `probability` and `runner_up`, the `margin` between those
            two in log-odds, the `reasons` that add up to it, and the nearest `examples`, which have
            a `text`, a `label` and a `similarity`.
        """
        check_number(argument("top"), top, whole=True)
        fitted, schema = self._fitted, self._fitted.schema
        if (text is not None or examples is not None) and not schema.texts:
            raise UsageError("This classifier reads no text, so give it a table with the row.")
        if text is not None and data is not None:
            raise UsageError(f"Give a table or {argument('text')}, and not both.")
        if data is None and row is not None:
            raise UsageError(f"{argument('row')} needs a table to take the row from.")
        if text is not None:
            cells = dict.fromkeys(self.used_columns) | {schema.texts[0].name: text}
            rows = self._rows(cells, vectors, id_column, None)
        elif data is not None:
            rows = self._rows(data, vectors, id_column, reading)
        elif examples is None:
            return telling_features(fitted, top)
        else:
            raise UsageError(f"{argument('examples')} needs a text or a row to compare them with.")
        check_number(argument("row"), number := 1 if row is None else row, whole=True)
        found, features = explain_row(fitted, rows, number, top)
        if examples is not None:
            table = self._rows(examples, None, None, reading if text is not None else None)
            found = replace(found, examples=nearest_examples(fitted, table, features))
        elif schema.texts and (isinstance(data, pd.DataFrame) or os.path.isfile(str(rows.data))):
            with suppress(DataError), collected_warnings():  # such as that it has no labels
                found = replace(found, examples=nearest_examples(fitted, rows, features))
        return found if text is None else replace(found, where="the text")

    def report(
        self,
        output: StrPath,
        data: Data | None = None,
        *,
        target: str | int | None = None,
        label_map: LabelMap = (),
        vectors: Vectors = None,
        id_column: str | int | None = None,
        reading: Reading = None,
        overwrite: bool = False,
    ) -> Evaluation:
        """Write one HTML file with the confusion matrix, a projection and each feature's spread.

        Args:
            output: an .html file.
            data: rows with labels to evaluate on. By default the report is of `cross_validation`.
            target: as for `evaluate`.
            label_map: as for `evaluate`.
            vectors: the rows' vectors, if training had any.
            id_column: the ids that join the rows to those.
            reading: how to read a file.
            overwrite: allow replacing a file that isn't an earlier report.

        Returns:
            The evaluation that the report shows.
        """
        from polyseme.pipelines.tabular.report import write_report

        self._guard(output, REPORT, data, vectors, overwrite=overwrite)
        if data is not None:
            rows = self._rows(data, vectors, id_column, reading)
            entries, column = label_entries(label_map), as_column(target)
            evaluation = evaluate_rows(self._fitted, rows, target=column, label_map=entries)
        elif self.cross_validation is None:
            raise UsageError("A saved classifier keeps no rows, so give `data` to report on.")
        else:
            evaluation = self.cross_validation
        write_report(output, self._fitted, evaluation)
        return evaluation

    def save(self, output: StrPath, *, overwrite: bool = False) -> None:
        """Write the classifier, for `load_classifier` and the command line.

        Args:
            output: a file, usually named .safetensors.
            overwrite: allow replacing a file that isn't a classifier.
        """
        guard_outputs((output, CLASSIFIER), inputs=self._spec.files, overwrite=overwrite)
        self._fitted.save(output)

    def __repr__(self) -> str:
        return f"<TableClassifier: {self.method} for {self._fitted.schema.target!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        runtime = replace(self._runtime, progress=ignore_progress)
        return type(self), (self._fitted, self._spec, runtime)

    def _load_encoder(self) -> TextEncoder | None:
        fitted = self._fitted
        if fitted.bilm is None and self._spec.model is not None:
            raise UsageError(f"This classifier uses no biLM, so leave out {argument('model')}.")
        if fitted.bilm and not self._encoder:
            elmo = load_saved(fitted.bilm, self._spec, self._runtime)
            self._encoder = TextEncoder(elmo, elmo.spec, has_top_layer=fitted.has_top_layer)
        return self._encoder

    def _check_probability(self, least: float) -> None:
        check_number(argument("min_probability"), least, least=0, below=1)
        if least:
            self._fitted.require_probabilities()

    def _guard(
        self, output: StrPath | None, kind: OutputKind, *inputs: object, overwrite: bool
    ) -> None:
        paths = [path for path in inputs if isinstance(path, str | os.PathLike)]
        taken = [self._path, *paths, *self._spec.files]
        guard_outputs((output, kind), inputs=taken, overwrite=overwrite)

    def _rows(
        self, data: Any, vectors: Any, id_column: str | int | None, reading: Reading
    ) -> NewRows:
        if vectors is None and not self.used_columns and isinstance(data, np.ndarray):
            data, vectors = pd.DataFrame({"row": range(len(data))}), data
        if not isinstance(vectors, str | os.PathLike | None):
            if (vectors := np.asarray(vectors, dtype=np.float32)).ndim < 2:
                raise UsageError(f"`vectors` needs a row for each row; got shape {vectors.shape}.")
            vectors = vectors.reshape(len(vectors), int(np.prod(vectors.shape[1:])))
        table, has_names = _as_table(data)
        return NewRows(
            data=table,
            has_names=has_names,
            reading=read_options(reading),
            vectors=vectors,
            id_column=as_column(id_column),
            encoder=self._load_encoder(),
            progress=self._runtime.progress,
        )


def read_options(reading: Reading) -> ReadOptions:
    for option in reading or ():
        check_choice("Each key of `reading`", option, _READING)
    return ReadOptions(**(reading or {}))


def label_entries(label_map: LabelMap) -> tuple[str, ...]:
    """As `OLD=NEW`."""
    if isinstance(label_map, Mapping):
        return tuple(f"{old}={new}" for old, new in label_map.items())
    return as_columns(label_map)


def _as_table(data: Any) -> tuple[StrPath | pd.DataFrame, bool]:
    """A path or a DataFrame, and whether its columns can have names."""
    is_text = isinstance(data, str) and not (uses_flags() or data == "-" or os.path.exists(data))
    if is_text or isinstance(data, bytes) or not isinstance(data, Iterable | os.PathLike):
        raise UsageError(
            f"Expected a file, a DataFrame or a list of texts or rows. There is no file "
            f"{data!r:.60}; for one text, write [{data!r:.40}]."
        )
    if isinstance(data, str | os.PathLike | pd.DataFrame):
        return data, True
    if isinstance(data, Mapping):
        is_one_row = all(map(pd.api.types.is_scalar, data.values()))
        return pd.DataFrame([data] if is_one_row else dict(data)), True
    rows = data if isinstance(data, np.ndarray) else list(data)
    return pd.DataFrame(rows), bool(len(rows)) and isinstance(rows[0], Mapping)
