import os
import queue
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import dagster as dg
import psutil
import pytest

from parsimony_dagster.event_log import MAX_OPEN_SHARDS, KeptOpenEventLog
from tests.helpers import ROOT, asset, frame, python

STOCK = KeptOpenEventLog.__bases__[-1]
FORKING = """
import os, dagster as dg
with dg.DagsterInstance.get() as instance:
    def report(key):
        for _ in range(20):
            instance.report_runless_asset_event(dg.AssetMaterialization(key))
    report("before")
    child = os.fork()
    report("parent" if child else "child")
    if not child:
        instance.dispose()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    report("after")
"""


@dg.asset(partitions_def=dg.StaticPartitionsDefinition(["a", "b", "c"]))
def tiny() -> None: ...


@pytest.fixture
def open_home(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))

    def instance(kept_open=True):
        if kept_open:
            shutil.copy(ROOT / "dagster.yaml", tmp_path)
        else:
            (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
        opened = dg.DagsterInstance.from_config(str(tmp_path))
        assert type(opened.event_log_storage) is (KeptOpenEventLog if kept_open else STOCK)
        return opened

    return instance


def count(instance, key):
    return len(instance.fetch_materializations(dg.AssetKey(key), limit=1000).records)


def log(instance, run_id, message):
    instance.store_event(
        dg.EventLogEntry(error_info=None, level=20, user_message=message, run_id=run_id, timestamp=0.0)
    )


def watch(instance, run_id, cursor=None):
    heard = queue.Queue()

    def listener(event, cursor):
        heard.put(event.user_message)

    instance.watch_event_logs(run_id, cursor, listener)
    return heard, listener


@pytest.mark.parametrize("kept_open", [True, False])
def test_a_watcher_hears_each_event_while_the_writer_is_still_open(open_home, kept_open):
    with open_home(kept_open) as reader, open_home(kept_open) as writer:
        log(writer, "run", "before")
        heard, _ = watch(reader, "run", reader.get_records_for_run("run").cursor)
        for message in "abc":
            log(writer, "another", "not ours")
            log(writer, "run", message)
            assert heard.get(timeout=30) == message


def test_a_watch_ends_alone_and_outlives_a_listener_that_fails(open_home):
    with open_home() as instance:
        gone, listener = watch(instance, "run")
        instance.end_watch_event_logs("run", listener)
        failures = queue.Queue()
        instance.watch_event_logs("run", None, lambda event, _: failures.put(event.user_message) or 1 / 0)
        log(instance, "run", "a")
        log(instance, "run", "b")
        assert [failures.get(timeout=30), failures.get(timeout=30)] == ["a", "b"]
        assert gone.empty()


def test_history_survives_switching_both_ways(open_home):
    events = {}
    for key, kept_open in zip("abc", [False, True, False], strict=True):
        with open_home(kept_open) as instance:
            run_id = dg.materialize([tiny], instance=instance, partition_key=key).run_id
            events[run_id] = len(instance.all_logs(run_id))
            assert {run: len(instance.all_logs(run)) for run in events} == events
            assert instance.get_materialized_partitions(tiny.key) == set("abc"[: len(events)])
    assert len(set(events.values())) == 1


def test_both_classes_write_the_same_rows(warehouse, tmp_path):
    days = dg.DailyPartitionsDefinition("2024-01-01", end_date="2024-01-04")
    span = {
        "dagster/asset_partition_range_start": "2024-01-01",
        "dagster/asset_partition_range_end": "2024-01-03",
    }

    @dg.asset(partitions_def=days, check_specs=[dg.AssetCheckSpec("fine", asset="ranged")])
    def ranged():
        yield dg.AssetObservation("elsewhere", tags={"a": "b"})
        yield dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    runs = [warehouse.materialize(ranged, tags=span), warehouse.materialize(asset(frame(v=[1])))]
    events = [event for run in runs for event in warehouse.instance.all_logs(run.run_id)]

    def rows_written(kind):
        folder, rows = tmp_path / kind.__name__, {}
        storage = kind(str(folder))
        for event in events:
            storage.store_event(event)
        storage.dispose()
        for path in folder.glob("*.db"):
            with closing(sqlite3.connect(path)) as file:
                for table in ("event_logs", "asset_keys", "asset_event_tags", "asset_check_executions"):
                    file.row_factory = sqlite3.Row
                    found = file.execute(f"SELECT * FROM {table}")
                    rows[path.name, table] = [{**row, "create_timestamp": None} for row in found]
        return rows

    ours = rows_written(KeptOpenEventLog)
    assert ours == rows_written(STOCK)
    assert all(rows for (file, _), rows in ours.items() if file == "index.db")


def test_open_files_are_bounded_and_closed(open_home, tmp_path):
    def open_files():
        return [
            file for file in psutil.Process().open_files() if str(tmp_path / "history/runs/") in file.path
        ]

    with open_home() as instance:
        for number in range(3 * MAX_OPEN_SHARDS):
            instance.all_logs(f"run-{number}")
        assert 0 < len(open_files()) <= 3 * MAX_OPEN_SHARDS
    assert not open_files()


def test_threads_share_it(open_home):
    with open_home() as instance, ThreadPoolExecutor(8) as threads:
        list(threads.map(instance.report_runless_asset_event, [dg.AssetMaterialization("x")] * 100))
        assert count(instance, "x") == 100


def test_both_sides_of_a_fork_keep_every_event(open_home):
    with open_home() as instance:
        assert python(FORKING, stdout=None, env=os.environ).wait() == 0
        assert [count(instance, key) for key in ("before", "parent", "child", "after")] == [20] * 4


def test_a_wipe_by_another_instance_is_seen(open_home):
    with open_home() as instance, open_home(kept_open=False) as other:
        run_id = dg.materialize([tiny], instance=instance, partition_key="a").run_id
        other.wipe()
        assert instance.all_logs(run_id) == []


@dg.asset(
    partitions_def=tiny.partitions_def, check_specs=[dg.AssetCheckSpec("sane", asset="checked")], pool="p"
)
def checked(context):
    context.log_event(dg.AssetObservation("checked", metadata={"seen": 1}))
    if context.partition_key == "b":
        raise dg.Failure("on purpose")
    yield dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)], tags={"kind": "test"})


def what_another_process_sees(writer, reader):
    """Each answer of the storage after each change. The reader stays open throughout, as a webserver does."""
    storage, seen, runs = reader.event_log_storage, [], []

    def look():
        pool = storage.get_concurrency_info("p")
        check = storage.get_asset_check_execution_history(dg.AssetCheckKey(checked.key, "sane"), limit=9)
        seen.append(
            {
                "events": [[event.dagster_event_type for event in reader.all_logs(run)] for run in runs],
                "steps": [[step.status for step in reader.get_run_step_stats(run)] for run in runs],
                "assets": reader.get_asset_keys(),
                "partitions": reader.get_materialized_partitions(checked.key),
                "observations": len(reader.fetch_observations(checked.key, limit=9).records),
                "failures": len(reader.fetch_run_status_changes(dg.DagsterEventType.RUN_FAILURE, 9).records),
                "checks": [execution.status for execution in check],
                "dynamic": reader.get_dynamic_partitions("ids"),
                "pool": (pool.slot_count, pool.active_slot_count),
                "schema": storage.alembic_version(),
            }
        )

    def run(key):
        runs.append(
            dg.materialize([checked], instance=writer, partition_key=key, raise_on_error=False).run_id
        )

    for change in (
        lambda: writer.event_log_storage.set_concurrency_slots("p", 1),
        lambda: run("a"),
        lambda: run("b"),
        lambda: writer.add_dynamic_partitions("ids", ["x", "y"]),
        lambda: writer.delete_dynamic_partition("ids", "x"),
        lambda: writer.event_log_storage.claim_concurrency_slot("p", runs[0], "step"),
        lambda: writer.event_log_storage.free_concurrency_slots_for_run(runs[0]),
        lambda: writer.delete_run(runs[1]),
        writer.event_log_storage.upgrade,
        lambda: writer.event_log_storage.reindex_assets(force=True),
        lambda: writer.wipe_assets([checked.key]),
        lambda: run("c"),
        lambda: (writer.wipe(), runs.clear()),
        lambda: writer.add_dynamic_partitions("ids", ["z"]),
    ):
        change()
        look()
    return seen


def test_it_answers_as_the_stock_class_does(open_home, tmp_path):
    answers = []
    for kept_open in (False, True):
        with open_home(kept_open) as writer, open_home(kept_open) as reader:
            answers.append(what_another_process_sees(writer, reader))
        shutil.rmtree(tmp_path / "history")
    assert answers[0] == answers[1]
    assert answers[1][2]["partitions"] == {"a"}


@pytest.mark.parametrize("kept_open", [True, False])
def test_a_write_that_fails_leaves_nothing_and_holds_no_lock(open_home, kept_open):
    def write_and_fail(storage):
        with storage.index_transaction() as connection:
            connection.exec_driver_sql("DELETE FROM dynamic_partitions")
            raise KeyboardInterrupt

    with open_home(kept_open) as instance, open_home(kept_open) as other:
        instance.add_dynamic_partitions("ids", ["x"])
        with pytest.raises(KeyboardInterrupt):
            write_and_fail(instance.event_log_storage)
        other.add_dynamic_partitions("ids", ["y"])
        assert instance.get_dynamic_partitions("ids") == ["x", "y"]


def test_a_runs_file_is_laid_out_as_the_stock_class_would(open_home, tmp_path):
    def layout(run_id):
        path = tmp_path / f"history/runs/{run_id}.db"
        queries = [
            "SELECT type, name, sql FROM sqlite_master",
            "SELECT * FROM alembic_version",
            "PRAGMA journal_mode",
        ]
        with closing(sqlite3.connect(path)) as database:
            return [set(database.execute(query)) for query in queries], path.stat().st_mode

    for run_id, kept_open in (("stock", False), ("ours", True)):
        with open_home(kept_open) as instance:
            log(instance, run_id, "a")
    assert layout("ours") == layout("stock")
    assert not list(tmp_path.glob("history/runs/*.new*"))


def test_a_runs_file_is_made_where_there_are_no_hard_links(open_home, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    with open_home() as instance:
        log(instance, "run", "a")
        assert [event.user_message for event in instance.all_logs("run")] == ["a"]
