"""What is done to a large warehouse besides loading it: publishing, undoing and migrating."""

import gzip
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import dagster as dg
import duckdb

from benchmarks import launching
from benchmarks.case import Case
from parsimony_dagster.warehouse import formats
from parsimony_dagster.warehouse.database import STORAGE_CONFIG, Database
from parsimony_dagster.warehouse.undo import undo_run
from tests.warehouse.format_1.write import FIXTURE

UNDISTURBED_LOADS = 5
PUBLISH = """
import sys
from parsimony_dagster import publish_snapshot
print(flush=True)
publish_snapshot(sys.argv[1])
"""


def ballast(case: Case):
    @dg.asset
    def noise() -> None:
        with duckdb.connect(case.database, config=STORAGE_CONFIG) as connection:
            connection.execute(f"CREATE TABLE noise AS SELECT hash(range) FROM range({case.size * 125_000})")

    return dg.Definitions([noise])


def _small_load(case: Case):
    """A function that makes two loads of 100 rows, each of which changes them all."""
    instance, jobs = dg.DagsterInstance.get(), []
    for is_other in (True, False):
        small = replace(case, builder="ours:replace", size=100, is_first_load=is_other)
        jobs.append(launching.definitions(small).resolve_job_def("all"))

    def slower_of_both() -> float:
        seconds = []
        for job in jobs:
            began = time.monotonic()
            job.execute_in_process(instance=instance)
            seconds.append(time.monotonic() - began)
        return max(seconds)

    slower_of_both()
    return slower_of_both


def loads(case: Case):
    load = _small_load(case)
    return lambda: max(load() for _ in range(UNDISTURBED_LOADS))


def loads_while_publishing(case: Case):
    load = _small_load(case)

    def run() -> float:
        with subprocess.Popen(
            [sys.executable, "-c", PUBLISH, case.database], stdout=subprocess.PIPE
        ) as other:
            other.stdout.readline()
            seconds = [load()]
            while other.poll() is None:
                seconds.append(load())
        if other.returncode:
            raise RuntimeError("Publishing failed.")
        return max(seconds)

    return run


def undo(case: Case):
    with launching.in_process(replace(case, builder="ours:replace")) as run:
        run()

    def take_back() -> None:
        with Database.at(case.database).session() as session:
            undo_run(session, "last")

    return take_back


def undo_by_command(case: Case):
    loading = replace(case, builder="ours:replace")
    os.environ |= loading.as_environment()  # the project's definitions.py builds what that names
    with launching.our_cli(loading) as run:
        run()
    return lambda: subprocess.run(
        [launching.BIN / "parsimony-dagster", "undo", "last", "--home", "home"], check=True
    )


def migration(case: Case):
    """A file that the earlier release wrote, with its ledger lengthened. Only the ledger is migrated."""
    Path(case.database).write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    with duckdb.connect(case.database) as connection:
        ((lines,),) = connection.execute("SELECT max(load_id) FROM _parsimony.loads").fetchall()
        connection.execute(f"""
            INSERT INTO _parsimony.loads
            SELECT l.* REPLACE (n AS load_id, json_object('id', n) AS params, md5(n::TEXT) AS run_id)
            FROM range({lines + 1}, {case.size + 1}) AS r(n)
            JOIN _parsimony.loads AS l ON load_id = n % {lines} + 1
        """)

    def migrate() -> None:
        with Database.at(case.database).session() as session:
            formats.bring_up_to_date(session)

    return migrate
