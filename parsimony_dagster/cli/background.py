"""What the daemon would do beside a run: pass on the UI's Terminate, and refresh the snapshot."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import IO, cast

import dagster as dg

from parsimony_dagster.cli.project import Project
from parsimony_dagster.orchestration.publishing import OUTSIDER_WAIT_SECONDS, REFRESH_SECONDS, Publisher
from parsimony_dagster.orchestration.threads import in_thread
from parsimony_dagster.warehouse import snapshot
from parsimony_dagster.warehouse.database import Database

QUIET_SECONDS = 5
_REST_PER_SECOND_OF_COPYING = 10
_TERMINATED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)
_PUBLISH = """
import pickle, sys
from parsimony_dagster.warehouse import snapshot
snapshot.publish(*pickle.load(sys.stdin.buffer))
"""


def obeying_terminate(instance: dg.DagsterInstance, run_id: str) -> AbstractContextManager[None]:
    """The UI can only mark a run that it did not launch, so we look for the mark."""

    def watch(done: threading.Event) -> None:
        while not done.wait(1):
            if (run := instance.get_run_by_id(run_id)) and run.status in _TERMINATED:
                os.kill(os.getpid(), signal.SIGINT)
                return

    return in_thread(watch)


@contextmanager
def publishing_meanwhile(project: Project, instance: dg.DagsterInstance) -> Iterator[None]:
    """Publish what is committed when the run goes quiet, and every few minutes if it never does."""
    with ExitStack() as threads:
        for publisher, database in project.warehouses:
            threads.enter_context(in_thread(partial(_keep_published, publisher, database, instance)))
        yield


def _keep_published(
    publisher: Publisher, database: Database, instance: dg.DagsterInstance, done: threading.Event
) -> None:
    published_at, rest = time.time(), float(QUIET_SECONDS)
    while not done.wait(rest):
        now, rest = time.time(), 1
        if not snapshot.is_stale(database):
            published_at = now
        elif now - database.path.stat().st_mtime >= QUIET_SECONDS or now - published_at >= REFRESH_SECONDS:
            if _publish_in_child(database, publisher.destination(), done):
                instance.report_runless_asset_event(publisher.refreshed(database))
            published_at = time.time()
            rest = min((published_at - now) * _REST_PER_SECOND_OF_COPYING, REFRESH_SECONDS)


def _publish_in_child(database: Database, destination: str | None, done: threading.Event) -> bool:
    """In a process of its own, since DuckDB would not keep the user's assets in this one out."""
    with subprocess.Popen([sys.executable, "-P", "-c", _PUBLISH], stdin=subprocess.PIPE) as child:
        with cast(IO[bytes], child.stdin) as arguments:
            pickle.dump((database, OUTSIDER_WAIT_SECONDS, destination), arguments)
        while child.poll() is None:
            if done.wait(0.1):
                child.send_signal(signal.SIGINT)
                child.wait()
    return child.returncode == 0
