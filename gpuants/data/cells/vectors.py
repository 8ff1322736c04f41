"""Turn a column of equally long lists of numbers, such as embeddings, into a column for each."""

import pyarrow as pa
import pyarrow.compute as pc

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def vector_widths(table: pa.Table) -> dict[int, int]:
    """Return, by position, the length of the lists in each such column."""
    widths = {}
    for position, column in enumerate(table.columns):
        if is_number_list(column.type):
            lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
            if len(lengths) == 1 and lengths[0]:
                widths[position] = lengths[0]
    return widths


def is_number_list(kind: pa.DataType) -> bool:
    if not isinstance(kind, _LISTS):
        return False
    return pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)


def spread_width(n_columns: int, widths: dict[int, int]) -> int:
    """Count the columns that `spread_vectors` gives."""
    return n_columns + sum(widths.values()) - len(widths)


def spread_vectors(table: pa.Table, widths: dict[int, int]) -> pa.Table:
    """Put NAME_1, NAME_2 and so on in place of each of these columns. A null list gives gaps."""
    if not widths:
        return table
    fields, columns = [], []
    for position, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if (width := widths.get(position)) is None:
            fields.append(field)
            columns.append(column)
            continue
        if pc.any(pc.not_equal(pc.list_value_length(column), width)).as_py():
            raise ValueError(f"column {field.name!r} has lists of {width} numbers, and others")
        kind = pa.float32() if field.type.value_type == pa.float16() else field.type.value_type
        fields += [pa.field(f"{field.name}_{place + 1}", kind) for place in range(width)]
        columns += [pc.list_element(column, place).cast(kind) for place in range(width)]
    return pa.table(columns, schema=pa.schema(fields, table.schema.metadata))
