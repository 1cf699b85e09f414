"""A table in a file as a model's features."""

from collections.abc import Iterator, Sequence
from os import PathLike

from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.inputs.arrow import read_columns
from scorestream.scoring.inputs.records import Features
from scorestream.tables import InputTable, Rows, TableOptions, read_table


def open_table(
    engine: CompiledModel, path: str | PathLike[str], reading: TableOptions
) -> InputTable:
    """Return a file's table, if it has the fields that the model uses."""
    table = read_table(path, expected=list(engine.field_index), **reading)
    required = required_columns(engine)
    if not (table.is_json and any(map(table.find, required))):
        for name in required:
            table.require(name)
    return table


def read_features(
    engine: CompiledModel, table: InputTable, numbers: Sequence[str] = (), texts: Sequence[str] = ()
) -> Iterator[tuple[Features, Rows]]:
    """Yield a table's features, beside rows that also have these other columns."""
    present = [item for item in engine.inputs if table.find(item.name)]
    positions = {item.name: position for position, item in enumerate(present)}
    numeric = [*(item.name for item in present if item.numeric), *numbers]
    wanted = list(dict.fromkeys([*positions, *numbers, *texts]))
    for rows in table.rows(wanted, numeric, inputs=present, skip_captions=True):
        features = read_columns(engine.reader, rows.data, positions)
        features.errors |= rows.faults
        yield features, rows


def required_columns(engine: CompiledModel) -> list[str]:
    """Return the inputs that a table must have. It need not have those of knock-out rules."""
    return [name for name in engine.field_index if name in engine.used]
