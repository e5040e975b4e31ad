"""`label`, the Python form of `polyseme classify label`."""

from collections.abc import Callable
from typing import cast

import pandas as pd

from polyseme.data.options import as_columns
from polyseme.embedder import ModelSpec, Precision, RuntimeOptions
from polyseme.files import StrPath
from polyseme.pipelines.tabular.classifier import LabelMap, Reading, label_entries, read_options
from polyseme.pipelines.tabular.fit import Columns, check_table
from polyseme.pipelines.tabular.labelling import label_table
from polyseme.pipelines.tabular.options import FeatureChoice, FitOptions
from polyseme.pipelines.tabular.training import FitJob
from polyseme.progress import OnProgress, ignore_progress


def label(
    data: StrPath | pd.DataFrame,
    target: str | int,
    *,
    output: StrPath | None = None,
    n_next: int = 20,
    report: StrPath | None = None,
    save: StrPath | None = None,
    overwrite: bool = False,
    features: FeatureChoice = "auto",
    only: Columns = None,
    text: Columns = None,
    categorical: Columns = None,
    numeric: Columns = None,
    drop: Columns = None,
    label_map: LabelMap = (),
    reading: Reading = None,
    model: StrPath | None = None,
    precision: Precision = "float32",
    device: str = "cpu",
    threads: int | None = None,
    progress: OnProgress = ignore_progress,
    on_message: Callable[[str], None] = lambda message: None,
) -> pd.DataFrame:
    """Predict the labels that a table lacks, and mark the rows that deserve a look.

    Fill in some labels of the result and pass it again, to get a better one.

    Args:
        data: the path of a table, or a DataFrame, which is left as it is.
        target: the labels' column, with blanks in the rows to label.
        output: also write the result to this .xlsx, .csv, .tsv, .parquet or .jsonl file.
        n_next: how many rows to mark `label next`.
        report: also write an HTML report on the whole table. It quotes some of the texts.
        save: also save the classifier, for `load_classifier`.
        overwrite: allow those three to replace files that aren't earlier outputs.
        features: what texts become, as for `fit_classifier`.
        only: the columns to learn from. By default, all that look useful.
        text: columns to read as text.
        categorical: columns to read as categories.
        numeric: columns to read as numbers.
        drop: columns not to learn from.
        label_map: labels to rename or join, as a dict or as entries `OLD=NEW`.
        reading: any of `fit_classifier`'s options for reading a file, such as `{"sheet": "2024"}`.
        model: the biLM, as for `polyseme.load`.
        precision: how to run it, as for `polyseme.load`.
        device: where to run it, as for `polyseme.load`.
        threads: by default, as many as the process has CPUs to use.
        progress: called as the rows are read.
        on_message: called with how each column is read, and with other news.

    Returns:
        The table's rows in order, with four more columns: `prediction`, `confidence`, `review`
        (`label next`, `check label`, `unfamiliar` or missing) and `nearest_example`. Its `attrs`
        hold what `classify label --json` prints, such as the cross-validated `accuracy`.

    Examples:
        >>> sheet = label("tickets.xlsx", "Label")
        >>> sheet[sheet.review == "label next"]
    """
    check_table(data)
    job = FitJob(
        reading=read_options(reading),
        options=FitOptions(
            target=str(target),
            only=as_columns(only),
            text=as_columns(text),
            categorical=as_columns(categorical),
            numeric=as_columns(numeric),
            drop=as_columns(drop),
            label_map=label_entries(label_map),
            features=features,
            is_labelling=True,
        ),
        spec=ModelSpec(model=model, pool="mean"),
        runtime=RuntimeOptions(
            precision=precision, device=device, threads=threads, progress=progress
        ),
        on_message=on_message,
    )
    files = {"output": output, "report": report, "save": save}
    result = label_table(job, data, n_next=n_next, overwrite=overwrite, wants_table=True, **files)
    table = cast(pd.DataFrame, result.table)
    table.attrs.update(result.summary().items())
    return table
