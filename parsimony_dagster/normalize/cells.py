"""What it means for one value to convert exactly."""

import json
import math
import re
from datetime import date, time, timedelta
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from parsimony_dagster.normalize import types

ISO_TIME = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?(Z|[+-]\d\d(:?\d\d)?)?)?", re.ASCII
)
_COMPACT_DATE = re.compile(r"\d{8}", re.ASCII)
_CLOCK = re.compile(r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?", re.ASCII)
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,4})?|inf|infinity|nan)", re.ASCII | re.IGNORECASE)
WHOLE_FLOATS_BELOW = 2**53
_TRUTH = {"true": True, "false": False, "1": True, "0": False}


class InexactError(Exception):
    """A value would change if it were stored as the type asked for."""

    def __init__(self, value: object) -> None:
        super().__init__(repr(value))


class RoundedError(InexactError):
    """A float is too large to tell which integer it was made from."""


def exactly(value: Any, target: pa.DataType) -> Any:
    """The Python value that Arrow stores unchanged as `target`."""
    if value is None:
        return None
    if isinstance(value, float) and WHOLE_FLOATS_BELOW <= abs(value) < math.inf and keeps_every_digit(target):
        raise RoundedError(value)
    try:
        if target == types.TEXT:
            return _text(value)
        if target == types.JSON:
            return _json_text(value)
        return _typed(value.strip() if isinstance(value, str) else value, target)
    except (ValueError, TypeError, ArithmeticError, KeyError):
        raise InexactError(value) from None


def keeps_every_digit(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or kind == types.TEXT)


def to_json(value: object) -> str:
    """Keys are sorted, so that equal cells are equal text."""
    dumps = _ENCODER.encode
    if "NaN" in (text := dumps(value)):  # pandas' "missing", which JSON spells null
        return dumps(json.loads(text, parse_constant=lambda name: None if name == "NaN" else float(name)))
    return text


def _jsonable(value: object) -> object:
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64 | Decimal | UUID):
        return str(value)
    if isinstance(value, np.ndarray):
        return list(value)
    if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64 | np.longdouble):
        return value.item()
    if isinstance(value, date | time):
        return value.isoformat()
    raise TypeError(f"JSON cannot hold {value!r}")


_ENCODER = json.JSONEncoder(default=_jsonable, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _text(value: Any) -> str:
    if isinstance(value, bool | dict | list | tuple | np.ndarray):
        return to_json(value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str):
        return str.__str__(value)  # a string enum's value, not its name
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # one gap makes pandas read the code 101 as 101.0
    _require(
        isinstance(value, int | float | Decimal | date | time | timedelta | UUID | pd.Period | pd.Interval)
    )
    return str(value)


def _json_text(value: object) -> str:
    if not isinstance(value, str):
        return to_json(value)
    parsed = json.loads(value)
    if "\\u" in value:  # Python reads the escape of half a character, but DuckDB does not
        json.dumps(parsed, ensure_ascii=False).encode()
    return value


def _typed(value: Any, target: pa.DataType) -> Any:
    if pa.types.is_boolean(target):
        return _TRUTH[str(value).lower()]
    if pa.types.is_integer(target):
        return _integer(value, target)
    if pa.types.is_floating(target):
        return _float(value, target)
    if pa.types.is_decimal(target):
        _require(_number(value).is_finite())
        digits = Context(prec=target.precision, traps=[Inexact, InvalidOperation])
        return _number(value).quantize(Decimal(1).scaleb(-target.scale), context=digits)
    if pa.types.is_timestamp(target) or pa.types.is_date(target):
        return _moment(value, target)
    if pa.types.is_time(target):
        clock = time.fromisoformat(value) if isinstance(value, str) and _CLOCK.fullmatch(value) else value
        _require(isinstance(clock, time) and clock.tzinfo is None)
        return clock
    if target == types.INTERVAL:
        _require(isinstance(value, timedelta) and not getattr(value, "nanoseconds", 0))
    else:
        _require(isinstance(value, bytes))
    return value


def _number(value: object) -> Decimal:
    """A float counts as the shortest decimal that names it: 0.1 is 0.1."""
    _require(isinstance(value, str | int | float | Decimal) and NUMBER.fullmatch(str(value)))
    return Decimal(str(value))


def _integer(value: Any, target: pa.DataType) -> int:
    number = value if isinstance(value, float) else _number(value)
    limits = np.iinfo(target.to_pandas_dtype())
    _require(limits.min <= number <= limits.max and number == int(number))
    return int(number)


def _float(value: Any, target: pa.DataType) -> float:
    number = _number(value)
    with np.errstate(over="ignore"):
        nearest = target.to_pandas_dtype()(float(number))
    if isinstance(value, int):
        _require(float(nearest) == value)
    elif number.is_finite():
        # The float must print as the digits that were given, at their length or at its shortest.
        digits = len("".join(map(str, number.as_tuple().digits)).rstrip("0")) or 1
        _require(math.isfinite(nearest))
        _require(number in (Decimal(str(nearest)), Decimal(f"{float(nearest):.{digits}g}")))
    return float(nearest)


def _moment(value: Any, target: pa.DataType) -> Any:
    if isinstance(value, str):
        _require(ISO_TIME.fullmatch(value) or _COMPACT_DATE.fullmatch(value))
    else:
        _require(isinstance(value, date))
    moment = pd.Timestamp(value)
    _require((moment.tzinfo is not None) == (target == types.TIMESTAMPTZ))
    if target == types.TIMESTAMP_NS:
        _require(pd.Timestamp.min < moment < pd.Timestamp.max)  # DuckDB reads the extremes as infinity
        return moment.as_unit("ns")
    _require(not moment.nanosecond)
    if pa.types.is_date(target):
        _require(moment.time() == time())
        return moment.date()
    return moment.to_pydatetime()
