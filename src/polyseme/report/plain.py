"""Until every module imports these from their own modules."""

from polyseme.report.table import TableResult as Tabular
from polyseme.report.table import format_table as aligned
from polyseme.wording import counted, percent, printable

__all__ = ["Tabular", "aligned", "counted", "percent", "printable"]
