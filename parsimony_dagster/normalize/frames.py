"""Turn a pandas frame into Arrow columns of storable types, and back, changing no value."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from parsimony_dagster.model.errors import RowsRefusedError
from parsimony_dagster.model.table import RESERVED_COLUMNS, Table
from parsimony_dagster.normalize import types
from parsimony_dagster.normalize.cells import InexactError, RoundedError, to_json
from parsimony_dagster.normalize.convert import convert, convert_cells, numeric_marks, without_marks

_NOT_IN_A_NAME = re.compile(r"[\0\ud800-\udfff]")
_FISCAL = re.compile(r"\d*[QY]-(?!DEC)\w+")
_READ_BY_ARROW = {date: pa.date32(), int: pa.int64(), float: pa.float64()}
_NESTED = (dict, list, tuple, np.ndarray)
# Subclasses come before their parents: a bool is an int, and a datetime is a date.
_CELL_TYPES: list[tuple[Any, pa.DataType]] = [
    (bool, pa.bool_()),
    (int, pa.int64()),
    (float, pa.float64()),
    ((str, UUID, pd.Period, pd.Interval), types.TEXT),
    (bytes, types.BLOB),
    (date, pa.date32()),
    (time, pa.time64("us")),
    (timedelta, types.INTERVAL),
]


def to_arrow(frame: pd.DataFrame, table: Table, constants: Mapping[str, object]) -> pa.Table:
    """The frame's columns, then one column for each of `constants`."""
    check_names([*map(str, frame.columns), *constants])
    columns = {}
    for label, series in frame.items():
        columns[str(label)] = _column(str(label), series, table)
    for name, value in constants.items():
        columns[name] = pa.repeat(_column(name, pd.Series([value], dtype=object), table)[0], len(frame))
    return pa.table(columns)


def to_frame(rows: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = rows.to_pandas(integer_object_nulls=True)  # floats would round a long id
    return frame


def check_names(names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name or _NOT_IN_A_NAME.search(name):
            raise RowsRefusedError(f"{name!r} cannot name a column. Rename it in the connector.")
        if name.lower() in RESERVED_COLUMNS:
            raise RowsRefusedError(f"The column name {name!r} is reserved. Rename it in the connector.")
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise RowsRefusedError(
                f"The columns {twin!r} and {name!r} differ only by case, which DuckDB ignores. "
                "Rename one in the connector."
            )


def _column(name: str, series: "pd.Series[Any]", table: Table) -> pa.Array:
    declared = table.column_types.get(name)
    if name == table.time_column:
        _refuse_fiscal_periods(name, series)
    try:
        values = _native(series)
        if declared is None:
            return _infer_cells(_cells(series)) if values is None else _infer(values)
        marks = table.null_values
        if values is None:
            cells = _cells(series)
            values = convert_cells(list(_unmarked(cells, marks)) if marks else cells, declared)
        elif declared == types.TEXT and series.dtype != object:
            _refuse_lost_spelling(name, without_marks(values, marks), series.dtype)
        return without_marks(convert(values, declared, marks), marks)
    except RoundedError as value:
        raise RowsRefusedError(
            f"Column {name!r} holds the float {value}, which does not convert exactly to "
            f"{types.sql_type(declared)}: beyond 2^53, a float has lost its last digits. "
            "pandas makes floats of integers beside a gap, so build the frame with dtype=object; "
            "or declare the column DOUBLE."
        ) from None
    except RecursionError:
        raise RowsRefusedError(
            f"Column {name!r} holds a value that is nested too deeply to store. "
            "Flatten or drop it in the connector."
        ) from None
    except UnicodeEncodeError as fault:
        raise RowsRefusedError(
            f"Column {name!r} holds {fault.object[fault.start]!r}, half of a character, which is not text. "
            "Mend or drop it in the connector."
        ) from None
    except InexactError as value:
        raise RowsRefusedError(
            f"Column {name!r} holds {value}, which does not convert exactly to {types.sql_type(declared)}. "
            "If it means 'missing', add it to null_values; otherwise change column_types."
        ) from None
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as cause:
        raise RowsRefusedError(
            f"Column {name!r} cannot be stored exactly: {cause}. "
            f"Set column_types={{{name!r}: ...}} to a type that holds every value, such as VARCHAR."
        ) from None


def _refuse_lost_spelling(name: str, values: pa.Array, dtype: object) -> None:
    """The float 1.1 does not say whether 1.10 was sent, nor a boolean whether it was TRUE or true."""
    if pa.types.is_floating(values.type):
        if isinstance(dtype, np.dtype):  # NumPy's integers have no gaps, so one gap makes 101 the float 101.0
            values = values.filter(pc.not_equal(values, pc.floor(values)))
        loss, own_type = "1.10 would be stored as 1.1", "DOUBLE"
    elif pa.types.is_boolean(values.type):
        loss, own_type = "TRUE would be stored as true", "BOOLEAN"
    else:
        return
    if values.null_count < len(values):
        raise RowsRefusedError(
            f"Column {name!r} is declared VARCHAR, but the connector gave it as {own_type}, so {loss}. "
            f"Keep it as text in the connector, as with fetch_csv(..., dtype={{{name!r}: str}}); "
            f"or declare it {own_type}."
        )


def _refuse_fiscal_periods(name: str, series: "pd.Series[Any]") -> None:
    """A period is stored as its text, and 2024Q1 does not say that its year ends in March."""
    if series.dtype == object and pd.api.types.infer_dtype(series) != "period":
        return
    if series.dtype == object or isinstance(series.dtype, pd.PeriodDtype | pd.CategoricalDtype):
        for period in series.unique():
            if isinstance(period, pd.Period) and _FISCAL.fullmatch(period.freqstr):
                raise RowsRefusedError(
                    f"The window column {name!r} holds {period!r}, which would be read as a calendar period. "
                    "Convert it with .dt.start_time in the connector."
                )


def _unmarked(cells: list[Any], marks: Sequence[str]) -> Iterator[Any]:
    numbers = numeric_marks(marks)
    for cell in cells:
        is_mark = cell.strip() in marks if isinstance(cell, str) else _is_number(cell) and cell in numbers
        yield None if is_mark else cell


def _is_number(cell: Any) -> bool:
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def _native(series: "pd.Series[Any]") -> pa.Array | None:
    """The column as Arrow reads it, unless Arrow would have to guess at Python objects."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _native(pd.Series(dtype.categories))
        codes = series.cat.codes.to_numpy()
        return None if categories is None else categories.take(pa.array(codes, mask=codes < 0))
    if isinstance(dtype, pd.PeriodDtype):
        codes, distinct = series.factorize()
        return pa.array(list(map(str, distinct)), types.TEXT).take(pa.array(codes, mask=codes < 0))
    if isinstance(dtype, pd.IntervalDtype | pd.SparseDtype):
        return None
    if dtype == np.dtype(object):
        return _of_one_class(series.to_numpy())
    values = pa.array(series.to_numpy() if isinstance(dtype, np.dtype) else series.array, from_pandas=True)
    if isinstance(values, pa.ChunkedArray) and values.type != types.TEXT:
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_string(values.type) or pa.types.is_string_view(values.type):
        return values.cast(types.TEXT)
    if pa.types.is_floating(values.type):
        return values.cast(pa.float64())
    if values.type == types.TEXT or (
        pa.types.is_primitive(values.type) and not pa.types.is_time(values.type)
    ):
        return values
    return None


def _of_one_class(cells: NDArray[np.object_]) -> pa.Array | None:
    if pd.api.types.infer_dtype(cells) == "string":
        return _text(cells)
    classes = set(map(type, cells)) - {type(None)}
    for own, kind in _READ_BY_ARROW.items():
        if classes <= {own}:
            with suppress(OverflowError):  # an integer beyond 64 bits
                return pa.array(cells, kind, from_pandas=True)
    return None


def _text(cells: NDArray[np.object_]) -> pa.Array:
    """In pieces, since Arrow doubles its buffer as it goes, and would need thrice a long column's size."""
    if len(cells) <= types.ROW_GROUP:
        return pa.array(cells, types.TEXT, from_pandas=True)
    starts = range(0, len(cells), types.ROW_GROUP)
    return pa.chunked_array([_text(cells[start : start + types.ROW_GROUP]) for start in starts])


def _cells(series: "pd.Series[Any]") -> list[Any]:
    if isinstance(series.dtype, pd.ArrowDtype):
        return list(pa.array(series.array).to_pylist())
    objects = series.astype(object).to_numpy(copy=True)
    objects[pd.isna(objects)] = None
    cells: list[Any] = objects.tolist()
    has_numpy_scalars = any(issubclass(kind, np.generic) for kind in set(map(type, cells)))
    return list(map(_plain, cells)) if has_numpy_scalars else cells


def _plain(cell: Any) -> Any:
    if not isinstance(cell, np.generic):
        return cell
    if isinstance(cell, np.datetime64):
        return pd.Timestamp(cell)
    return pd.Timedelta(cell) if isinstance(cell, np.timedelta64) else cell.item()


def _infer(values: pa.Array) -> pa.Array:
    kind = values.type
    if values.null_count == len(values):
        return pa.nulls(len(values))
    if pa.types.is_integer(kind):
        candidates = [pa.int64(), *types.decimals(0)]
    elif pa.types.is_timestamp(kind):
        candidates = [types.TIMESTAMPTZ] if kind.tz else [types.TIMESTAMP, types.TIMESTAMP_NS]
    elif pa.types.is_duration(kind):
        candidates = [types.INTERVAL]
    elif pa.types.is_date(kind):
        candidates = [pa.date32()]
    else:
        return values
    return _first_exact(candidates, lambda target: convert(values, target))


def _infer_cells(cells: list[Any]) -> pa.Array:
    present = [cell for cell in cells if cell is not None]
    if not present:
        return pa.nulls(len(cells))
    by_shape: dict[object, Any] = dict(zip(map(type, present), present, strict=True))
    if any(isinstance(cell, _NESTED) for cell in by_shape.values()):
        return pa.array([None if c is None else to_json(c) for c in cells], types.TEXT).cast(types.JSON)
    if any(isinstance(cell, Decimal | datetime) for cell in by_shape.values()):
        by_shape = {_shape(cell): cell for cell in present}
    examples = {_cell_type(cell): cell for cell in by_shape.values()}
    kinds = list(examples)
    if kinds == [pa.int64()]:
        kinds.append(pa.uint64())  # offers the wider integer types
    elif kinds == [types.TIMESTAMP]:
        kinds.append(types.TIMESTAMP_NS)
    elif len(kinds) == 1 and pa.types.is_decimal(kinds[0]):
        kinds.append(pa.int64())
    if not (candidates := types.common_types(kinds)):
        mix = " and ".join(f"{cell!r} ({types.sql_type(kind)})" for kind, cell in examples.items())
        raise TypeError(f"it mixes {mix}")
    return _first_exact(candidates, lambda target: convert_cells(cells, target))


def _shape(cell: Any) -> object:
    """Cells of one shape have one type."""
    if isinstance(cell, Decimal):
        return cell.as_tuple().exponent
    return (datetime, cell.tzinfo is None) if isinstance(cell, datetime) else type(cell)


def _cell_type(cell: Any) -> pa.DataType:
    if isinstance(cell, Decimal) and cell.is_finite():
        return pa.decimal128(types.MAX_DIGITS, min(types.MAX_DIGITS, max(0, -int(cell.as_tuple().exponent))))
    if isinstance(cell, datetime):
        return types.TIMESTAMP if cell.tzinfo is None else types.TIMESTAMPTZ
    for classes, kind in _CELL_TYPES:
        if isinstance(cell, classes):
            return kind
    raise TypeError(f"DuckDB has no type for {cell!r}")


def _first_exact(candidates: Sequence[pa.DataType], attempt: Callable[[pa.DataType], pa.Array]) -> pa.Array:
    faults = []
    for target in candidates:
        try:
            return attempt(target)
        except InexactError as value:
            faults.append(f"{value} does not fit {types.sql_type(target)}")
    raise ValueError(", and ".join(faults))
