"""The one table reader: CSV and its kin, workbooks, Parquet and JSON Lines, as rows of text."""

from polyseme.data.table.formats import TableOptions, is_prose, open_table, table_format
from polyseme.data.table.header import Hints
from polyseme.data.table.table import Row, Table

__all__ = ["Hints", "Row", "Table", "TableOptions", "is_prose", "open_table", "table_format"]
