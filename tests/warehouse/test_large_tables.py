"""What only large tables meet: being renamed for undo, light columns, and rows regrouped for DuckDB."""

import random
import time

import duckdb
import numpy as np
import pandas as pd
import pytest

from parsimony_dagster import Page, Pages, publish_snapshot
from parsimony_dagster.model.errors import WarehouseError
from parsimony_dagster.normalize.types import ROW_GROUP
from parsimony_dagster.warehouse import keeping
from tests.helpers import asset, frame, loaded, python
from tests.warehouse.test_sharing import analyst, duckdb_1_4  # noqa: F401
from tests.warehouse.test_undo import undo

RENAMED = f"SELECT table_name FROM duckdb_tables() WHERE starts_with(table_name, '{keeping.RENAMED}')"
REPLACE_FOREVER = """
import sys, itertools, numpy as np, pandas as pd
from parsimony_dagster.warehouse import keeping
from tests.warehouse.store import store, table
keeping.SMALLEST_RENAMED_BYTES = 0
for n in itertools.count(int(sys.argv[2])):
    store(sys.argv[1], pd.DataFrame({"k": np.arange(int(sys.argv[3])), "n": n}), table(mode="replace"))
    print(n, flush=True)
"""


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(keeping, "SMALLEST_RENAMED_BYTES", 0)


def test_a_large_table_is_kept_without_a_copy_and_comes_back(warehouse):
    rows = keeping.SMALLEST_RENAMED_BYTES // 16
    for value in (1, 2):
        warehouse.materialize(asset(frame(k=np.arange(rows), v=value), key="s/t"))
    ((name,),) = warehouse.rows(RENAMED)
    assert warehouse.rows(f"SELECT count(*), max(v) FROM s.{name}") == [(rows, 1)]
    undo(warehouse)
    assert warehouse.rows("SELECT count(DISTINCT k), max(v) FROM s.t") == [(rows, 1)]
    assert warehouse.rows(RENAMED) == []


@pytest.mark.parametrize("key", ["s/t", "warehouse/t", "order/select"])
def test_renamed_tables_are_undone_in_turn_and_only_the_last_are_kept(warehouse, all_are_large, key):
    home = "warehouse." + ".".join('"' + part.replace('"', '""') + '"' for part in key.split("/"))
    for value in (1, 2, 3.5, 4):
        warehouse.materialize(asset(frame(v=[value]), key=key.split("/"), undo_runs=2))
    assert len(warehouse.rows(RENAMED)) == 2
    for value in (3.5, 2):
        undo(warehouse)
        assert warehouse.rows(f"SELECT v FROM {home}") == [(value,)]


def test_views_comments_and_spelling_outlive_the_rename(warehouse, all_are_large, duckdb_1_4, tmp_path):  # noqa: F811
    warehouse.materialize(asset(frame(v=[1]), key="s/Prices"))
    warehouse.rows("""
        CREATE VIEW mine AS SELECT v FROM s.prices;
        COMMENT ON TABLE s.prices IS 'It''s mine.'; COMMENT ON COLUMN s.prices.v IS 'In euros.'
    """)
    warehouse.materialize(asset(frame(v=[2]), key="s/prices"))
    assert len(warehouse.rows(RENAMED)) == 1
    with analyst(publish_snapshot(warehouse.path, publish_to=tmp_path), executable=duckdb_1_4) as ask:
        assert ask("FROM mine") == "[(2,)]"
        assert (
            ask("SELECT comment FROM duckdb_tables() WHERE table_name = 'Prices'") == """[("It's mine.",)]"""
        )
        assert "In euros." in ask("SELECT comment FROM duckdb_columns() WHERE table_name = 'Prices'")
    assert [file.name for file in tmp_path.glob("*/*.parquet")] == ["Prices.parquet"]


@pytest.mark.parametrize(
    "own",
    [
        "CREATE INDEX by_v ON t (v)",
        "ALTER TABLE t ADD PRIMARY KEY (v)",
        "ALTER TABLE t ALTER v SET NOT NULL",
        "ALTER TABLE t ADD note VARCHAR DEFAULT 'none'",
        "SET enable_view_dependencies = true; CREATE VIEW mine AS FROM t",
    ],
)
def test_a_table_with_more_than_comments_is_copied_and_keeps_it_all(warehouse, all_are_large, own):
    definitions = "SELECT sql, index_count FROM duckdb_tables() WHERE table_name = 't'"
    warehouse.materialize(asset(frame(v=[1])))
    warehouse.rows(own)
    before = warehouse.rows(definitions)
    warehouse.materialize(asset(frame(v=[2])))
    assert (warehouse.rows("SELECT v FROM t"), warehouse.rows(definitions)) == ([(2,)], before)
    undo(warehouse)
    assert warehouse.rows("SELECT v FROM t") == [(1,)]


def test_an_index_stays_with_the_table_when_its_column_widens(warehouse, all_are_large):
    warehouse.materialize(asset(frame(v=[1])))
    warehouse.rows("CREATE INDEX by_v ON t (v)")
    warehouse.materialize(asset(frame(v=[2.5])))
    assert warehouse.rows("SELECT table_name FROM duckdb_indexes()") == [("t",)]
    assert warehouse.rows("SELECT v FROM t WHERE v = 2.5") == [(2.5,)]


@pytest.mark.parametrize("tidying", ["DROP TABLE {}", "DELETE FROM {} WHERE v = 1"])
def test_undo_refuses_if_someone_has_tidied_the_kept_rows_away(warehouse, all_are_large, tidying):
    for values in ([1, 2], [3, 4]):
        warehouse.materialize(asset(frame(v=values)))
    warehouse.rows(tidying.format(*warehouse.rows(RENAMED)[0]))
    with pytest.raises(WarehouseError, match="dropped or deleted the rows that were kept"):
        undo(warehouse)
    assert warehouse.rows("SELECT v FROM t ORDER BY v") == [(3,), (4,)]


@pytest.mark.parametrize("rows", [100, 150_000], ids=["through the log", "straight to the file"])
def test_kill_9_around_a_rename_leaves_one_whole_load(tmp_path, rows):
    path, moments = tmp_path / "w.duckdb", random.Random(17)
    for round_ in range(3):
        with python(REPLACE_FOREVER, path, round_ * 1000, rows) as writer:
            acknowledged = [int(writer.stdout.readline()) for _ in range(2)]
            time.sleep(moments.uniform(0, 0.2))
            writer.kill()
            acknowledged += map(int, writer.stdout)
        with duckdb.connect(path) as connection:
            ((stored, count),) = connection.execute("SELECT n, count(*) FROM t GROUP BY n").fetchall()
        assert count == rows
        assert stored - acknowledged[-1] in (0, 1)


@pytest.mark.parametrize(
    ("ids", "bodies", "unchanged"),
    [([1, 2], "ab", 2), ([2, 1], "ba", 2), ([1, 2], "ax", 1), ([1, 2], "xy", 0), ([3, 4], "ab", 0)],
)
def test_long_rows_are_told_apart_by_any_column(warehouse, ids, bodies, unchanged):
    def rows(ids, bodies):
        return frame(id=ids, body=[letter * 1000 for letter in bodies])

    warehouse.materialize(asset(rows([1, 2], "ab")))
    assert loaded(warehouse.materialize(asset(rows(ids, bodies))))["rows_unchanged"] == unchanged
    assert warehouse.rows("SELECT id, body[1] FROM t ORDER BY id") == sorted(zip(ids, bodies, strict=True))


def test_pages_of_any_size_keep_their_rows_order_and_loads(warehouse):
    sizes = [1, ROW_GROUP - 1, 2 * ROW_GROUP + 5, 7, ROW_GROUP]
    starts = np.cumsum([0, *sizes])

    def page(at=0):
        numbers = np.arange(starts[at], starts[at + 1])
        rows = pd.DataFrame({"k": numbers, "text": numbers.astype(str).astype(object)})
        return Page(rows, next=at + 1 if at + 1 < len(sizes) else None)

    warehouse.materialize(asset(page, pages=Pages("at")))
    assert warehouse.rows("SELECT count(*) FROM t WHERE k = rowid AND text = k::VARCHAR") == [(sum(sizes),)]
    assert warehouse.rows("SELECT count(*) FROM t GROUP BY _load_id ORDER BY _load_id") == [
        (n,) for n in sizes
    ]
