"""Labelling a half-labelled table: fitting it, scoring each row, and writing the outputs."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyseme.data.tables import Table
from polyseme.data.tables.chunks import Chunk, read_chunks
from polyseme.data.tables.output import write_table
from polyseme.data.tables.typed_output import require_parquet
from polyseme.errors.arguments import argument, check_number
from polyseme.errors.warnings import collected_warnings, without_warnings
from polyseme.files import REPORT, StrPath, guard_outputs
from polyseme.files.pipes import rereadable
from polyseme.pipelines.tabular.estimates import (
    Acceptance,
    LabelCount,
    acceptable_rows,
    count_labels,
)
from polyseme.pipelines.tabular.fitted import CLASSIFIER
from polyseme.pipelines.tabular.reading import reporting_rows
from polyseme.pipelines.tabular.review import MARKS
from polyseme.pipelines.tabular.schema import column_names, display_name
from polyseme.pipelines.tabular.scoring import RowScorer, RowScores
from polyseme.pipelines.tabular.sheet import LABELLED, added_names, refuse_losing_edits
from polyseme.pipelines.tabular.training import FitJob, FitResult, check_stamp, file_stamp
from polyseme.wording import counted

_ACCURACIES = 0.9, 0.95
Data = StrPath | pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class LabelResult:
    fit: FitResult
    rows: RowScores
    counts: dict[str, LabelCount]
    acceptable: list[Acceptance]
    table: pd.DataFrame | None = None

    def summary(self) -> dict[str, Any]:
        """As plain values."""
        marks = Counter(self.rows.marks.tolist())
        return {
            "n_labelled": sum(count.given for count in self.counts.values()),
            "n_predicted": sum(count.predicted for count in self.counts.values()),
            "features": self.fit.plan.features,
            "accuracy": self.fit.cross_validation.accuracy,
            "baseline": self.fit.cross_validation.baseline,
            "review": {mark: marks[mark] for mark in MARKS},
            "acceptable": [found._asdict() for found in self.acceptable],
            "labels": {label: count._asdict() for label, count in self.counts.items()},
        }

    def describe(self) -> str:
        found = self.summary()
        lines = [
            f"Learnt from {found['n_labelled']:,} rows, and predicted {found['n_predicted']:,}.",
            repr(self.fit.cross_validation).partition("\n")[0],
        ]
        for accuracy, n_rows, least in self.acceptable if found["n_predicted"] else ():
            which = f": the unmarked ones with a confidence of {least} or more" if n_rows else ""
            lines.append(f"At {accuracy:.0%} accuracy, accept {counted(n_rows, 'row')}{which}.")
        marks = (f"{count:,} {mark}" for mark, count in found["review"].items())
        return "\n".join([*lines, f"To review: {', '.join(marks)}."])


def label_table(
    job: FitJob,
    data: Data,
    *,
    n_next: int,
    output: StrPath | None = None,
    report: StrPath | None = None,
    save: StrPath | None = None,
    overwrite: bool = False,
    wants_table: bool = False,
) -> LabelResult:
    """Do all that `classify label` does. With `wants_table`, the result has the rows too."""
    check_number(argument("n_next", flag="--next"), n_next, least=0, whole=True)
    with ExitStack() as stack:
        path = None
        if not isinstance(data, pd.DataFrame):
            data = path = stack.enter_context(rereadable(data))
        if output and not overwrite and os.path.isfile(output):
            with _opened(job, data) as table:
                refuse_losing_edits(output, table)
        outputs = (output, LABELLED), (report, REPORT), (save, CLASSIFIER)
        guard_outputs(*outputs, inputs=[path, *job.spec.files], overwrite=overwrite)
        if (suffix := Path(output or "").suffix.lower()) == ".parquet":
            require_parquet()

        stamp, fit = file_stamp(data), job.run(data)
        read = partial(_read_chunks, job, is_slow=bool(fit.encoder))
        with _opened(job, data) as table:
            scorer = RowScorer(fit, read(table), n_next=n_next, is_for_report=bool(report))
        with _opened(job, data) as table:
            for chunk in reporting_rows(read(table), "Labelling", job.runtime.progress):
                scorer.add(chunk)
        rows = scorer.finish(table.name)
        check_stamp(data, stamp, table.name)

        kept, added = added_names(fit.plan.columns)
        names = _input_names(table, must_differ=suffix in (".jsonl", ".parquet"))
        header = [*(names[at] for at in kept), *added]

        def lines() -> Iterator[list[Any]]:
            with _opened(job, data) as again:
                found = without_warnings(map(again.whole, again))
                for row, answers in zip(found, rows.cells(), strict=False):
                    yield [*((row.values or row.cells)[at] for at in kept), *answers]
            check_stamp(data, stamp, table.name)

        if output:
            write_table(Path(output), header, lines())
        if not wants_table:
            frame = None
        elif isinstance(data, pd.DataFrame):
            answers = pd.DataFrame(rows.cells(), index=data.index, columns=added)
            frame = pd.concat([data.iloc[:, kept], answers], axis=1)
        else:
            frame = pd.DataFrame(lines(), columns=header)
    result = _estimate(fit, rows, frame)
    if save:
        fit.fitted.save(save)
    if report:
        _write_report(report, result)
    return result


@contextmanager
def _opened(job: FitJob, data: Data) -> Iterator[Table]:
    with ExitStack() as stack:
        with collected_warnings():  # the fit gives them
            table = stack.enter_context(job.open(data, keeps_empty_rows=True))
        yield table


def _read_chunks(job: FitJob, table: Table, *, is_slow: bool) -> Iterator[Chunk]:
    chunks = read_chunks(table, decimal=job.reading.decimal, is_slow=is_slow, keeps_values=True)
    return without_warnings(chunks)


def _input_names(table: Table, *, must_differ: bool) -> list[str]:
    if not table.columns:  # bare numbers wouldn't be taken for a header in the next round
        return list(map(display_name, column_names(table)))
    return column_names(table) if must_differ else table.columns


def _estimate(fit: FitResult, rows: RowScores, table: pd.DataFrame | None) -> LabelResult:
    classes = np.array(fit.fitted.model.classes, dtype=object)
    is_tested, is_new = ~np.isnan(rows.given_probability), (rows.given < 0) & (rows.predicted >= 0)
    tested = rows.confidence[is_tested], (rows.given == rows.predicted)[is_tested]
    given, predicted = classes[rows.given[rows.given >= 0]], classes[rows.predicted[is_new]]
    unmarked = rows.confidence[is_new & pd.isna(rows.marks)]
    return LabelResult(
        fit=fit,
        rows=rows,
        counts=count_labels(Counter(given), Counter(predicted), fit.cross_validation.confusion),
        acceptable=[acceptable_rows(rate, unmarked, *tested) for rate in _ACCURACIES],
        table=table,
    )


def _write_report(path: StrPath, result: LabelResult) -> None:
    from polyseme.report.labelling import write_labelling_report

    evaluation, rows = result.fit.cross_validation, result.rows
    by_period = rows.trend and rows.trend.by_period()
    write_labelling_report(
        path,
        title=f"The labels of {Path(evaluation.name).name}",
        summary=result.summary(),
        confusion=evaluation.confusion,
        typical=rows.typical,
        trend=(rows.trend.column, *by_period) if rows.trend and by_period else None,
    )
