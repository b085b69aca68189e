"""Short ways to build assets and read what a run reported."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import pandas as pd

from parsimony import Column, ColumnRole, OutputSpec, connector
from parsimony.transport import HttpClient
from parsimony.transport.helpers import fetch_text
from parsimony_dagster import connector_asset
from parsimony_dagster.testing import scripted_connector

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
QUICK_RETRIES = dg.RetryPolicy(max_retries=2, delay=0.01)
SPEC = OutputSpec(
    columns=[
        Column(name="id", role=ColumnRole.KEY, description="Which series."),
        Column(name="value", description="Its level."),
    ]
)


@connector(output=SPEC, secrets=("key",))
def series(url: str, id: str = "a", key: str = "") -> pd.DataFrame:
    """Levels of a series, over HTTP."""
    http = HttpClient(url, provider="loopback", query_params={"k": key})
    text = fetch_text(http, path="series", params={"id": id}, op_name="series")
    return pd.DataFrame(json.loads(text or "[]"))


def frame(**columns):
    return pd.DataFrame(columns)


def objects(*cells):
    return pd.Series(cells, dtype=object)


def asset(*answers, calls=None, output=None, **options):
    """An asset for the table `t`, whose connector gives these answers."""
    options = {"key": "t", "retry_policy": QUICK_RETRIES, **options}
    return connector_asset(scripted_connector(*answers, calls=calls, output=output), **options)


def values(metadata):
    return {name: entry.value for name, entry in metadata.items()}


def loaded(result):
    """The metadata of the last materialization."""
    return values(result.get_asset_materialization_events()[-1].materialization.metadata)


def by_partition(result):
    events = result.get_asset_materialization_events()
    return {event.partition: values(event.materialization.metadata) for event in events}


def observed(result):
    (event,) = result.get_asset_observation_events()
    return values(event.asset_observation_data.asset_observation.metadata)


def version(result):
    return result.get_asset_materialization_events()[-1].materialization.tags["dagster/data_version"]


def retries(result):
    return [event.event_specific_data for event in result.all_events if event.is_step_up_for_retry]


def failure(result):
    (event,) = result.get_step_failure_events()
    return event.event_specific_data.error.message


def fails(warehouse, *assets, **options):
    """The message of a run that must fail."""
    return failure(warehouse.materialize(*assets, raise_on_error=False, **options))


def python(code, *arguments, executable=sys.executable, **options):
    """Start `code` in a process of its own, with its output in a pipe."""
    options = {"stdout": subprocess.PIPE, "text": True, "cwd": ROOT, **options}
    return subprocess.Popen([executable, "-c", code, *map(str, arguments)], **options)


def command(name, *arguments, cwd, **environment):
    return subprocess.run(
        [BIN / name, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=240):
    """The first true result of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result
