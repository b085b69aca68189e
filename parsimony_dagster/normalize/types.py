"""The column types that can be stored, by their DuckDB and Arrow names, and how they widen."""

import re
from collections.abc import Iterable

import pyarrow as pa

TEXT = pa.large_string()
JSON = pa.json_(TEXT)
BLOB = pa.large_binary()
TIMESTAMP = pa.timestamp("us")
TIMESTAMP_NS = pa.timestamp("ns")
TIMESTAMPTZ = pa.timestamp("us", "UTC")
INTERVAL = pa.duration("us")
MAX_DIGITS = 38
ROW_GROUP = 122_880  # the rows that DuckDB stores together

_BY_NAME = {
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "UBIGINT": pa.uint64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "VARCHAR": TEXT,
    "JSON": JSON,
    "BLOB": BLOB,
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIMESTAMP": TIMESTAMP,
    "TIMESTAMP_NS": TIMESTAMP_NS,
    "TIMESTAMPTZ": TIMESTAMPTZ,
    "INTERVAL": INTERVAL,
}
_ALIASES = {
    "BOOL": "BOOLEAN",
    "INT": "INTEGER",
    "REAL": "FLOAT",
    "DOUBLE PRECISION": "DOUBLE",
    "TEXT": "VARCHAR",
    "STRING": "VARCHAR",
    "DATETIME": "TIMESTAMP",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ",
}
_DECIMAL = re.compile(r"(?:DECIMAL|NUMERIC) ?\( ?(\d+) ?(?:, ?(\d+) ?)?\)")


def arrow_type(name: str) -> pa.DataType:
    """The Arrow type behind a DuckDB type name."""
    spelling = " ".join(name.upper().split())
    if decimal := _DECIMAL.fullmatch(spelling):
        precision, scale = int(decimal[1]), int(decimal[2] or 0)
        if max(scale, 1) <= precision <= MAX_DIGITS:
            return pa.decimal128(precision, scale)
    elif (known := _BY_NAME.get(_ALIASES.get(spelling, spelling))) is not None:
        return known
    raise ValueError(
        f"{name!r} is not a supported type; use {', '.join(_BY_NAME)} "
        f"or DECIMAL(p,s) with up to {MAX_DIGITS} digits"
    )


def sql_type(kind: pa.DataType) -> str:
    """The DuckDB name of a type. A column with no values yet is VARCHAR until it gets some."""
    if pa.types.is_decimal(kind):
        return f"DECIMAL({kind.precision},{kind.scale})"
    if pa.types.is_null(kind):
        return "VARCHAR"
    return next((name for name, known in _BY_NAME.items() if known == kind), str(kind))


def decimals(scale: int) -> list[pa.DataType]:
    """Decimals of this scale: first the one that DuckDB keeps in 64 bits, then the widest."""
    return [pa.decimal128(digits, scale) for digits in (18, MAX_DIGITS) if scale <= digits]


def is_wall_clock(kind: pa.DataType) -> bool:
    return kind in (pa.date32(), TIMESTAMP, TIMESTAMP_NS)


def common_types(kinds: Iterable[pa.DataType]) -> list[pa.DataType]:
    """Types that might hold values of all these types, best first. Only the values can tell."""
    distinct = list(dict.fromkeys(kinds))
    if len(distinct) == 1:
        return distinct
    if all(map(is_wall_clock, distinct)):
        return [TIMESTAMP, TIMESTAMP_NS]
    fractional = [kind for kind in distinct if not pa.types.is_integer(kind)]
    if not fractional:
        return [pa.int64(), *decimals(0)]
    if all(map(pa.types.is_floating, fractional)):
        return [pa.float64(), pa.int64()]
    if all(map(pa.types.is_decimal, fractional)):
        return decimals(max(kind.scale for kind in fractional))
    return []
