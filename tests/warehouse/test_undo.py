"""Undo gives back the rows from before, or says why it cannot."""

import dagster as dg
import duckdb
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parsimony import ProviderError
from parsimony_dagster import Window
from parsimony_dagster.ingest import load
from parsimony_dagster.model.errors import WarehouseError
from parsimony_dagster.warehouse.database import Database, Session
from parsimony_dagster.warehouse.undo import undo_run
from tests.helpers import asset, frame, version
from tests.warehouse.store import table, write

MODES = {
    "replace": {},
    "replace by key": {"primary_key": ["k"]},
    "append": {"mode": "append"},
    "merge": {"mode": "merge", "primary_key": ["k"]},
    "history": {"mode": "history", "primary_key": ["k"]},
    "history with deletes": {"mode": "history", "primary_key": ["k"], "delete_missing": True},
}
WINDOW = Window("date", start="start")


def undo(warehouse, run="last", **options):
    with Database.at(warehouse.path).session() as session:
        return undo_run(session, getattr(run, "run_id", run), **options)


def days(first, last, value=1):
    return frame(date=pd.date_range(f"2024-01-{first}", f"2024-01-{last}").date, v=value)


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=6)
@given(
    st.lists(
        st.dictionaries(st.integers(1, 4), st.sampled_from([1, 2.5, None]), min_size=1),
        min_size=2,
        max_size=3,
    )
)
def test_runs_are_undone_one_by_one_back_to_the_first(mode, answers):
    target, states = table(**{"mode": "replace", **MODES[mode]}), []
    with duckdb.connect() as connection:
        session = Session(connection)

        def state():
            names = ["t", "t_history"] if target.has_history else ["t"]
            return [session.arrow(f"FROM {name} ORDER BY ALL").to_pylist() for name in names]

        for rows in answers:
            write(session, frame(k=list(rows), v=pd.Series(list(rows.values()), dtype=object)), target)
            if state() not in states[-1:]:
                states.append(state())
        for before in reversed(states[:-1]):
            undo_run(session, "last")
            assert state() == before


def test_a_run_of_several_commits_and_tables_goes_back_as_one(warehouse, monkeypatch):
    monkeypatch.setattr(load, "BATCH_CALLS", 1)

    def both(value):
        members = asset(frame(v=[value]), for_each={"id": list("abc")})
        return warehouse.materialize(members, asset(frame(v=[value], new=[value]), key="u"))

    both(1)
    bad = both(2)
    trial = undo(warehouse, bad.run_id[:6], dry_run=True)
    assert [(t.table, t.rows_removed, t.rows_restored) for t in trial] == [("main.t", 3, 3), ("main.u", 1, 1)]
    assert warehouse.rows("SELECT DISTINCT v FROM t") == [(2,)]
    assert undo(warehouse, bad) == trial
    assert warehouse.rows("SELECT v FROM t UNION SELECT v FROM u") == [(1,)]
    assert warehouse.rows("SELECT rows_deleted FROM _parsimony.loads WHERE outcome = 'undone'") == [
        (3,),
        (1,),
    ]
    with pytest.raises(WarehouseError, match="was undone already"):
        undo(warehouse, bad)


def test_the_incremental_start_and_the_data_version_go_back_too(warehouse):
    calls = []
    growing = asset(days(1, 10), days(6, 20), days(6, 10), calls=calls, window=WINDOW)
    runs = [warehouse.materialize(growing) for _ in range(2)]
    undo(warehouse)
    after = warehouse.materialize(growing)
    assert [call.get("start") for call in calls] == [None, "2024-01-06", "2024-01-06"]
    assert warehouse.rows("SELECT count(*) FROM t") == [(10,)]
    assert version(after) != version(runs[1])


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "append"])
def test_a_later_change_to_the_same_rows_is_named(warehouse, mode):
    runs = [warehouse.materialize(asset(frame(k=[1], v=[v]), **MODES[mode])) for v in range(3)]
    with pytest.raises(WarehouseError, match=f"a later run changed the same rows.*{runs[2].run_id}"):
        undo(warehouse, runs[1])
    assert warehouse.rows("SELECT v FROM t") == [(2,)]


@pytest.mark.parametrize("mode", ["replace", "replace by key", "history with deletes"])
def test_a_removed_row_that_a_later_run_brought_back_is_not_doubled(warehouse, mode):
    runs = [warehouse.materialize(asset(frame(k=keys), **MODES[mode])) for keys in ([1, 2], [1], [1, 2])]
    with pytest.raises(WarehouseError, match="a later run changed the same rows"):
        undo(warehouse, runs[1])


def test_later_changes_to_other_rows_stay_and_the_hole_is_fetched_again(warehouse):
    published, calls = {"last": 10}, []

    def answer(start="2024-01-01"):
        return days(int(start[-2:]), published["last"])

    growing, runs = asset(answer, calls=calls, window=WINDOW), []
    for published["last"] in (10, 15, 25):
        runs.append(warehouse.materialize(growing))
    undo(warehouse, runs[1])
    assert warehouse.rows("SELECT count(*) FROM t") == [(20,)]
    healed = warehouse.materialize(growing)
    assert (calls[-1], warehouse.rows("SELECT count(*) FROM t")) == ({}, [(25,)])
    assert all(check.passed for check in healed.get_asset_check_evaluations())


@pytest.mark.parametrize("mode", ["replace", "merge", "history"])
@pytest.mark.parametrize("later_rows", [0, 1], ids=["a quiet night", "a new row"])
def test_revisions_that_a_later_run_relied_on_are_fetched_again(warehouse, mode, later_rows):
    published = days(1, 20)

    def answer(start, end):
        return published[published["date"].astype(str).between(start, end)]

    options = {"mode": mode, "primary_key": "date", "window": Window("date", start="start", end="end")}
    daily = asset(answer, partitions_def=dg.DailyPartitionsDefinition("2024-01-01"), **options)
    tick = {"partition_key": "2024-01-21", "tags": {"dagster/schedule_name": "s"}}
    warehouse.materialize(daily, partition_range=("2024-01-01", "2024-01-20"))
    published = pd.concat([days(1, 5, 2), days(6, 20 + later_rows)], ignore_index=True)
    backfill = warehouse.materialize(daily, partition_range=("2024-01-01", "2024-01-05"))
    warehouse.materialize(daily, **tick)
    undo(warehouse, backfill)
    assert warehouse.rows("SELECT max(v) FROM t") == [(1,)]
    warehouse.materialize(daily, **tick)
    assert warehouse.rows("SELECT count(*) FROM t WHERE v = 2") == [(5,)]


def test_only_the_last_changing_runs_are_kept(warehouse):
    runs = [warehouse.materialize(asset(frame(v=[v]), undo_runs=2)) for v in (1, 2, 3, 4, 4)]
    assert len(warehouse.rows("FROM duckdb_tables() WHERE table_name LIKE 'removed%'")) == 2
    for run, reason in ((runs[1], "undo_runs"), (runs[4], "changed no rows"), ("zz", "No run's id starts")):
        with pytest.raises(WarehouseError, match=reason):
            undo(warehouse, run)
    undo(warehouse)
    undo(warehouse)
    assert warehouse.rows("SELECT v FROM t") == [(2,)]


def test_a_failed_runs_commits_can_be_undone(warehouse):
    members = {"for_each": {"id": ["a", "b"]}, "max_concurrency": 1}
    warehouse.materialize(asset(frame(v=[1]), **members))
    warehouse.materialize(asset(frame(v=[2]), ProviderError("p", 404), **members), raise_on_error=False)
    undo(warehouse)
    assert warehouse.rows("SELECT v FROM t") == [(1,), (1,)]


def test_a_value_that_the_column_can_no_longer_hold_is_not_rounded(warehouse):
    warehouse.materialize(asset(frame(v=[1.5])))
    bad = warehouse.materialize(asset(frame(v=[2.0])))
    warehouse.materialize(asset(frame(v=[2]), column_types={"v": "BIGINT"}))
    with pytest.raises(WarehouseError, match=r"'v' is now BIGINT, which cannot hold 1\.5"):
        undo(warehouse, bad)


def test_a_table_made_afresh_gets_nothing_of_the_dropped_one(warehouse):
    runs = [warehouse.materialize(asset(frame(v=[v]))) for v in (1, 2)]
    warehouse.rows("DROP TABLE t")
    warehouse.materialize(asset(frame(v=[3])))
    with pytest.raises(WarehouseError, match="cannot be undone"):
        undo(warehouse, runs[1])


def test_an_undone_partition_is_caught_up_by_the_next_tick(warehouse):
    def answer(start, end):
        return days(int(start[-2:]), int(end[-2:]))

    window = Window("date", start="start", end="end")
    daily = asset(
        answer, window=window, mode="append", partitions_def=dg.DailyPartitionsDefinition("2024-01-01")
    )
    runs = [warehouse.materialize(daily, partition_key=f"2024-01-0{day}") for day in (1, 2, 3)]
    undo(warehouse, runs[1])
    warehouse.materialize(daily, partition_key="2024-01-04", tags={"dagster/schedule_name": "s"})
    assert warehouse.rows("SELECT day(date) FROM t ORDER BY 1") == [(1,), (2,), (3,), (4,)]
