"""Joining columns of values into the bytes of each row, in machine code.

JSON results and the audit log's rows are both made this way, for a batch of any size. The code is
compiled once, serves every layout, and is only told the `Form` in which to write each column.
"""

from scorestream.joining.columns import Choices, Column, Plain
from scorestream.joining.fields import fields_by_column
from scorestream.joining.rows import Form, Piece, join_rows

__all__ = ["Choices", "Column", "Form", "Piece", "Plain", "fields_by_column", "join_rows"]
