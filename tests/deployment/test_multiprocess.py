"""Real step processes, a persistent instance and a real HTTP server."""

import os
import shutil
from types import SimpleNamespace

import dagster as dg
import pytest

from parsimony_dagster import connector_asset, ingestion_definitions
from tests.helpers import QUICK_RETRIES, ROOT, failure, observed, python, retries, series
from tests.provider import Reply, too_many
from tests.warehouse.store import read

SECRET = "very/secret+key"
EXECUTE = """
import sys, dagster as dg
from tests.deployment import test_multiprocess as jobs
with dg.DagsterInstance.get() as instance:
    again = dg.ReexecutionOptions.from_failure(sys.argv[2], instance) if sys.argv[2] else None
    dg.execute_job(dg.reconstructable(getattr(jobs, sys.argv[1])), instance, reexecution_options=again)
"""


@dg.asset
def second_step() -> None: ...


def definitions(**options):
    keyed = series.bind(url=os.environ["PROVIDER_URL"], key=dg.EnvVar("THE_KEY"))
    loader = connector_asset(keyed, retry_policy=QUICK_RETRIES, max_concurrency=1, **options)
    jobs = dg.Definitions(jobs=[dg.define_asset_job("everything")])
    return ingestion_definitions([loader, second_step, jobs], database=os.environ["WAREHOUSE"])


def one_call():
    return definitions().resolve_job_def("everything")


def three_calls():
    return definitions(for_each={"id": list("abc")}, mode="append").resolve_job_def("everything")


@pytest.fixture
def instance(tmp_path, provider, monkeypatch):
    settings = {"DAGSTER_HOME": tmp_path, "PROVIDER_URL": provider.url, "WAREHOUSE": tmp_path / "w.duckdb"}
    for name, value in {**settings, "THE_KEY": SECRET}.items():
        monkeypatch.setenv(name, str(value))
    shutil.copy(ROOT / "dagster.yaml", tmp_path)
    with dg.DagsterInstance.get() as opened:
        yield opened
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        assert b"secret+key" not in path.read_bytes()
        assert b"secret%2Bkey" not in path.read_bytes()


def execute(instance, job, *, in_process=False, after=None):
    """The events of one run; `after` is a run to re-execute from its failure."""
    if in_process:
        job().execute_in_process(instance=instance, raise_on_error=False)
    else:
        # A fork server outlives its run and keeps the environment, so each run gets its own process.
        assert python(EXECUTE, job.__name__, after or "", stdout=None).wait() == 0
    run_id = instance.get_runs(limit=1)[0].run_id
    events = [entry.dagster_event for entry in instance.all_logs(run_id) if entry.dagster_event]
    is_one_process = in_process or after is not None  # a re-execution has one step left
    assert is_one_process != any("in subprocess" in str(event.message) for event in events)
    return SimpleNamespace(
        run_id=run_id,
        all_events=events,
        get_step_failure_events=lambda: [event for event in events if event.is_step_failure],
        get_asset_observation_events=lambda: [event for event in events if event.is_asset_observation],
    )


@pytest.mark.parametrize("in_process", [True, pytest.param(False, marks=pytest.mark.deployment)])
def test_each_answer_of_a_real_server(instance, provider, tmp_path, in_process):
    def run(*replies):
        provider.script.extend(replies)
        return execute(instance, one_call, in_process=in_process)

    # The transport itself tries a 503 three times.
    assert [retry.seconds_to_wait for retry in retries(run(too_many(1), *[Reply(503)] * 3))] == [1, 0.01]
    assert provider.requests[1].at - provider.requests[0].at >= 1
    assert "refused them" in failure(run(Reply(401)))
    assert "no rows" in observed(run(Reply(200)))["skip_reason"]
    assert "'value' is missing (did you mean 'val'?)" in failure(run(Reply(body=[{"id": "a", "val": 2}])))
    assert (len(provider.requests), provider.requests[0].query["k"]) == (8, SECRET)
    assert read(tmp_path / "w.duckdb", "SELECT id, value FROM series") == [("a", 1.5)]


@pytest.mark.deployment
def test_re_execution_from_failure_fetches_what_is_left_and_a_new_run_everything(
    instance, provider, tmp_path
):
    provider.script.extend([None, Reply(404)])
    failed = execute(instance, three_calls)
    execute(instance, three_calls, after=failed.run_id)
    assert read(tmp_path / "w.duckdb", "SELECT id FROM series ORDER BY id") == [("a",), ("b",), ("c",)]
    execute(instance, three_calls, in_process=True)
    assert "".join(request.query["id"] for request in provider.requests) == "abc" + "b" + "abc"
