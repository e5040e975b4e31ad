"""`fit_classifier`, the Python form of `polyseme classify fit`."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import pandas as pd

from polyseme.cluster import Sharding
from polyseme.data.options import ReadOptions, as_column, as_columns
from polyseme.embedder import ModelSpec, Precision, RuntimeOptions
from polyseme.embedder.layers import Layers, Pool
from polyseme.errors import UsageError
from polyseme.files import REPORT, StrPath, guard_outputs
from polyseme.pipelines.tabular.classifier import LabelMap, TableClassifier, label_entries
from polyseme.pipelines.tabular.fitted import CLASSIFIER
from polyseme.pipelines.tabular.options import FeatureChoice, FitOptions, MethodName
from polyseme.pipelines.tabular.partial import PARTIAL_FIT
from polyseme.pipelines.tabular.training import FitJob
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import TokenizerName

Columns = str | int | Iterable[str | int] | None


def fit_classifier(
    data: StrPath | pd.DataFrame,
    target: str | int,
    *,
    output: StrPath | None = None,
    report: StrPath | None = None,
    overwrite: bool = False,
    method: MethodName = "auto",
    features: FeatureChoice = "auto",
    only: Columns = None,
    text: Columns = None,
    categorical: Columns = None,
    numeric: Columns = None,
    drop: Columns = None,
    label_map: LabelMap = (),
    vectors: StrPath | None = None,
    id_column: str | int | None = None,
    alpha: float | None = None,
    prior_alpha: float | None = None,
    shrinkage: float | Literal["auto"] | None = None,
    model: StrPath | None = None,
    options: StrPath | None = None,
    tokenizer: TokenizerName | None = None,
    warm_up: StrPath | None = None,
    layers: Layers | None = None,
    pool: Pool | None = None,
    precision: Precision = "float32",
    device: str = "cpu",
    threads: int | None = None,
    format: Literal["csv", "tsv", "xlsx", "parquet", "jsonl", "fasttext"] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    decimal: Literal[".", ","] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    progress: OnProgress = ignore_progress,
    on_message: Callable[[str], None] = lambda message: None,
) -> TableClassifier:
    """Fit a classifier to a table, cross-validate it, and calibrate its probabilities.

    A column is a name, or an index from 0. Rows with no label are left out.

    Args:
        data: the path of a table, or a DataFrame.
        target: the labels' column.
        output: where to save the classifier, if anywhere.
        report: where to write an HTML report on the cross-validation, if anywhere.
        overwrite: allow `output` and `report` to replace files of another kind.
        method: "auto" takes linear discriminant analysis (LDA) for vectors and numbers, and naive
            Bayes for words, categories and missing cells.
        features: whether a text becomes counts of its "words", a biLM's vector ("elmo") or "both".
            "auto" chooses by cross-validation, unless `method` or one of its settings is given.
        only: the columns to learn from. By default, all that look useful.
        text: columns to read as text. Any column that isn't named is judged by its cells.
        categorical: columns to read as categories. In these, `NA` is a category too.
        numeric: columns to read as numbers.
        drop: columns to leave out.
        label_map: labels to rename or join, as a dict or as entries `OLD=NEW`.
        vectors: a file of the rows' vectors, which `embed` wrote with pooling.
        id_column: the ids that join the rows to `vectors`. With none, they are joined in order.
        alpha: naive Bayes adds this to each count. By default 1.
        prior_alpha: naive Bayes adds this to each class's number of rows. By default 0.
        shrinkage: how far LDA moves the covariance towards its diagonal, from 0 to 1, or "auto".
        model: the biLM that makes the vectors, as for `polyseme.load`.
        options: its options file, if that isn't beside the weights.
        tokenizer: "words", "whitespace", "chars" or "zh". By default the biLM's own.
        warm_up: "auto", or a file of text that the biLM reads before each text.
        layers: which layers to pool. By default the biLM's sentence vector and its top layer, or
            all layers joined for a biLM that has no sentence map.
        pool: "mean" (the default) or "max", over a text's tokens.
        precision: how to run the biLM, as for `polyseme.load`.
        device: where to run it, as for `polyseme.load`.
        threads: by default, as many as the process has CPUs to use.
        format: the file's format. This and the next seven are detected by default.
        encoding: the file's encoding, such as "cp1251".
        delimiter: what separates the cells.
        header: whether the table has a header.
        quoting: whether quotation marks enclose cells.
        sheet: a workbook's sheet.
        skip_rows: how many rows to skip at the top of the table.
        decimal: the decimal mark.
        workers: share the work among this many processes, with Dask. A script must then make this
            call under `if __name__ == "__main__"`.
        scheduler: the address of a running Dask cluster, whose workers to use.
        resume: go on from the work that a stopped fit kept beside `output`.
        progress: called as the rows are read.
        on_message: called with how each column is read, and with other news.

    Returns:
        The classifier. Its `cross_validation` says how well it did.

    Examples:
        >>> classifier = fit_classifier("tickets.csv", "label")
        >>> classifier.cross_validation.accuracy
        >>> classifier.predict(["My card hasn't arrived."])
    """
    check_table(data)
    if resume and output is None:
        raise UsageError("`resume` needs the `output` of the fit that was stopped.")
    job = FitJob(
        reading=ReadOptions(
            format=format,
            encoding=encoding,
            delimiter=delimiter,
            header=header,
            quoting=quoting,
            sheet=sheet,
            skip_rows=skip_rows,
            decimal=decimal,
        ),
        options=FitOptions(
            target=str(target),
            only=as_columns(only),
            text=as_columns(text),
            categorical=as_columns(categorical),
            numeric=as_columns(numeric),
            drop=as_columns(drop),
            id_column=as_column(id_column),
            label_map=label_entries(label_map),
            method=method,
            features=features,
            alpha=alpha,
            prior_alpha=prior_alpha,
            shrinkage=shrinkage,
        ),
        vectors=vectors,
        spec=ModelSpec(
            model=model,
            options=options,
            tokenizer=tokenizer,
            warm_up=warm_up if warm_up is None or warm_up == "auto" else Path(warm_up),
            layers=layers,
            pool=pool or "mean",
        ),
        runtime=RuntimeOptions(
            precision=precision, device=device, threads=threads, progress=progress
        ),
        sharding=Sharding(workers=workers, scheduler=scheduler, resume=resume),
        output=output,
        on_message=on_message,
    )
    guard_outputs(
        (output, CLASSIFIER),
        (report, REPORT),
        (f"{output}.partial" if output and job.sharding.is_wanted else None, PARTIAL_FIT),
        inputs=[None if isinstance(data, pd.DataFrame) else data, vectors, *job.spec.files],
        overwrite=overwrite,
    )
    fitted, plan, cross_validation, _, encoder = job.run(data)
    classifier = TableClassifier(fitted, job.spec, job.runtime, output, encoder)
    classifier.cross_validation = cross_validation
    classifier.column_roles = {column.name: column.role for column in plan.columns}
    if report:
        classifier.report(report, overwrite=overwrite)
    return classifier


def check_table(data: object) -> None:
    if not isinstance(data, str | os.PathLike | pd.DataFrame):
        raise UsageError(f"`data` must be a path or a DataFrame; got {type(data).__name__}.")
