"""Convert whole columns exactly: in Arrow where that is provably safe, else value by value."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from types import NoneType
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from parsimony_dagster.normalize import types
from parsimony_dagster.normalize.cells import (
    NUMBER,
    WHOLE_FLOATS_BELOW,
    InexactError,
    RoundedError,
    exactly,
    keeps_every_digit,
)


def convert(values: pa.Array, target: pa.DataType, null_values: Sequence[str] = ()) -> pa.Array:
    """`values` as `target`, or InexactError with the first value that would change."""
    if values.type == types.JSON and target != types.JSON:
        values = values.cast(types.TEXT)
    values = without_marks(values, null_values)
    if values.type == target:
        if target == types.TIMESTAMP_NS:
            _refuse_infinite(values)
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), target)
    if pa.types.is_floating(values.type) and keeps_every_digit(target):
        _refuse_rounded(values)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if (cast := _safe_cast(values, target)) is not None:
            return cast
    distinct = pc.unique(values)
    return convert_cells(distinct.to_pylist(), target).take(pc.index_in(values, distinct))


def without_marks(values: pa.Array, null_values: Sequence[str]) -> pa.Array:
    """Marks of "missing" become null. One such as "-999" counts whether it comes as text or as a number."""
    kind, numbers = values.type, numeric_marks(null_values)
    if null_values and kind == types.TEXT:
        missing = pc.is_in(pc.utf8_trim_whitespace(values), pa.array(null_values, types.TEXT))
    elif numbers and (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        missing = pc.is_in(values.cast(types.TEXT).cast(pa.float64()), pa.array(numbers))
    else:
        return values
    return pc.if_else(missing, None, values)


def numeric_marks(null_values: Sequence[str]) -> list[float]:
    return [float(mark) for mark in null_values if NUMBER.fullmatch(mark)]


def convert_cells(cells: Sequence[Any], target: pa.DataType) -> pa.Array:
    # Whatever Arrow cannot vouch for is judged value by value.
    with suppress(pa.ArrowException, TypeError, OverflowError, InexactError):
        if (read := _read_at_once(cells, target)) is not None:
            return read
    exact = [exactly(cell, target) for cell in cells]
    if target == types.JSON:
        return pa.array(exact, types.TEXT).cast(target)
    return pa.array(exact, target)


def _read_at_once(cells: Sequence[Any], target: pa.DataType) -> pa.Array | None:
    """For the classes that Arrow either stores unchanged or refuses. Their subclasses may be neither."""
    classes = set(map(type, cells)) - {NoneType}
    if pa.types.is_integer(target):
        is_safe = classes == {int}
    elif target == pa.float64():
        is_safe = classes <= {int, float}
    elif target == pa.bool_():
        is_safe = classes == {bool}
    elif target in (types.TIMESTAMP, types.TIMESTAMPTZ):
        zoned = {cell.tzinfo is not None for cell in cells if cell} if classes == {datetime} else None
        is_safe = zoned == {target == types.TIMESTAMPTZ}
    elif pa.types.is_decimal(target) and classes <= {int, float, Decimal}:
        if float in classes:
            _refuse_rounded(pa.array(cells, pa.float64()))
        return _parse(pa.array([None if cell is None else str(cell) for cell in cells], types.TEXT), target)
    else:
        is_safe = False
    return pa.array(cells, target) if is_safe else None


def _safe_cast(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    source = values.type
    if source == types.TEXT:
        return _parse(values, target)
    if pa.types.is_integer(source) and pa.types.is_decimal(target):
        return _safe_cast(values.cast(pa.decimal128(20, 0)), target)
    if _same_kind_of_time(source, target):
        return values.cast(target)  # Arrow refuses to truncate or overflow
    if not types.common_types([source, target]):
        is_number = pa.types.is_floating(source) or pa.types.is_decimal(source)
        fractional = pa.types.is_floating(target) or pa.types.is_decimal(target)
        return _parse(values.cast(types.TEXT), target) if is_number and fractional else None
    cast = values.cast(target)
    cast.validate(full=True)
    return cast if cast.cast(source).equals(values) else None


def _same_kind_of_time(source: pa.DataType, target: pa.DataType) -> bool:
    """Whether only the unit or the display zone differs."""
    if pa.types.is_timestamp(source) and pa.types.is_timestamp(target):
        return (source.tz is None) == (target.tz is None)
    return bool(pa.types.is_duration(source) and pa.types.is_duration(target))


def _refuse_rounded(floats: pa.Array) -> None:
    is_large = pc.and_(pc.greater_equal(pc.abs(floats), float(WHOLE_FLOATS_BELOW)), pc.is_finite(floats))
    if pc.any(is_large).as_py():
        raise RoundedError(floats.filter(is_large)[0].as_py())


def _refuse_infinite(nanoseconds: pa.Array) -> None:
    """DuckDB reads the two extreme nanosecond times as infinity."""
    for extreme in pc.min_max(nanoseconds).as_py().values():
        if extreme in (pd.Timestamp.min, pd.Timestamp.max):
            raise InexactError(extreme)


def _parse(text: pa.Array, target: pa.DataType) -> pa.Array | None:
    if target in (pa.date32(), types.TIMESTAMP, types.TIMESTAMPTZ):
        return text.cast(target)  # strict ISO 8601; refuses a wrong kind of zone and excess digits
    if target == pa.float64():
        return _parse_doubles(text)
    if pa.types.is_integer(target):
        plain = r"^-?\d{1,18}$"
    elif pa.types.is_decimal(target) and target.precision > target.scale > 0:
        plain = rf"^-?\d{{1,{target.precision - target.scale}}}(\.\d{{1,{target.scale}}})?$"
    else:
        return None
    return text.cast(target) if pc.all(pc.match_substring_regex(text, plain)).as_py() else None


def _parse_doubles(text: pa.Array) -> pa.Array:
    doubles = text.cast(pa.float64())
    # Up to 15 digits always survive, unless the exponent runs out of range.
    size = pc.abs(doubles)
    in_range = pc.and_(pc.greater(size, 1e-300), pc.less(size, 1e300))
    doubtful = pc.invert(pc.and_(pc.less_equal(pc.binary_length(text), 15), in_range))
    if pc.any(doubtful).as_py():
        given = text.filter(doubtful)
        reprinted = doubles.filter(doubtful).cast(types.TEXT)
        convert_cells(pc.unique(given.filter(pc.not_equal(given, reprinted))).to_pylist(), pa.float64())
    return doubles
