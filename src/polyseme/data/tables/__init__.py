"""The one reader of tables, whatever their format."""

from polyseme.data.tables.header import Hints
from polyseme.data.tables.opening import open_table
from polyseme.data.tables.table import Row, Table

__all__ = ["Hints", "Row", "Table", "open_table"]
