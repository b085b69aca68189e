"""A column that is read at once comes out as it would value by value."""

from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from parsimony_dagster.normalize.cells import InexactError, exactly
from parsimony_dagster.normalize.convert import convert_cells
from parsimony_dagster.normalize.types import arrow_type

EDGES = [2**31, 2**53, 2**53 + 1, -(2**53) - 1, 2**63, -(2**63), 2**64, 10**18, 10**38]
INTEGERS = st.integers(-300, 300) | st.sampled_from(EDGES)
FLOATS = st.floats(allow_nan=False) | st.integers(-(10**7), 10**7).map(lambda n: n / 1000)
DECIMALS = st.decimals(-1000, 1000, places=4) | st.decimals(allow_nan=False) | st.just(Decimal("1E+3"))
ZONES = st.sampled_from([UTC, ZoneInfo("Europe/Berlin"), ZoneInfo("Africa/Monrovia")])
TIMES = {"min_value": datetime(2, 1, 1), "max_value": datetime(9998, 1, 1)}
KINDS = [
    INTEGERS,
    FLOATS,
    INTEGERS | FLOATS,
    DECIMALS,
    INTEGERS | FLOATS | DECIMALS,
    st.booleans(),
    st.booleans() | INTEGERS,
    st.datetimes(**TIMES),
    st.datetimes(**TIMES, timezones=ZONES),
    st.datetimes(**TIMES, timezones=st.none() | ZONES),
]
COLUMNS = st.one_of(st.lists(st.none() | kind, min_size=1, max_size=3) for kind in KINDS)
TARGETS = (
    "BOOLEAN TINYINT BIGINT UBIGINT DOUBLE DECIMAL(6,4) DECIMAL(38,0) DECIMAL(38,20) TIMESTAMP TIMESTAMPTZ"
)


def outcome(work):
    try:
        return work()
    except InexactError as refusal:
        return repr(refusal)


@pytest.mark.parametrize("target", [arrow_type(name) for name in TARGETS.split()], ids=str)
@settings(max_examples=200)
@given(COLUMNS)
@example([2.0**53, 1])
@example([2**53 + 1, 0.5])
@example([datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))])
def test_the_same_values_or_the_same_refusal(target, cells):
    one_by_one = outcome(lambda: pa.array([exactly(cell, target) for cell in cells], target))
    assert outcome(lambda: convert_cells(cells, target)) == one_by_one
