"""Tables as people save them: one reader and one writer for every command."""

from scorestream.tables.numbers import as_numbers
from scorestream.tables.private_file import private_output
from scorestream.tables.rows import Rows
from scorestream.tables.table import InputTable, TableOptions, read_sheets, read_table
from scorestream.tables.times import parse_time
from scorestream.tables.writer import TableWriter, output_format, write_table

__all__ = [
    "InputTable",
    "Rows",
    "TableOptions",
    "TableWriter",
    "as_numbers",
    "output_format",
    "parse_time",
    "private_output",
    "read_sheets",
    "read_table",
    "write_table",
]
