"""The ways to start a run. Each sets up what is not timed, and yields the function that is."""

import pkgutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import httpx

from benchmarks.case import Case

BIN = Path(sys.executable).parent
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
LAUNCH = """mutation($tags: [ExecutionTag!]) { launchRun(executionParams: {
    selector: {repositoryLocationName: "definitions.py", repositoryName: "__repository__", jobName: "all"},
    executionMetadata: {tags: $tags}}) { ... on LaunchRunSuccess { run { id } } } }"""


def build(case: Case):
    return pkgutil.resolve_name(f"benchmarks.contestants.{case.builder}")(case)


def definitions(case: Case) -> dg.Definitions:
    return dg.Definitions.merge(build(case), dg.Definitions(jobs=[dg.define_asset_job("all")]))


def current_job() -> dg.JobDefinition:
    return definitions(Case.current()).resolve_job_def("all")


def _every_partition(job: dg.JobDefinition) -> dict[str, str]:
    keys = job.partitions_def.get_partition_keys() if job.partitions_def else []
    return dict(zip(RANGE_TAGS, keys[:1] + keys[-1:], strict=False))


@contextmanager
def call(case: Case):
    yield build(case)


@contextmanager
def in_process(case: Case):
    job = definitions(case).resolve_job_def("all")
    with dg.DagsterInstance.get() as instance:
        if job.partitions_def and job.backfill_policy.max_partitions_per_run is not None:
            keys = job.partitions_def.get_partition_keys()
            yield lambda: [job.execute_in_process(instance=instance, partition_key=key) for key in keys]
        else:
            yield lambda: job.execute_in_process(instance=instance, tags=_every_partition(job))


@contextmanager
def multiprocess(case: Case):
    with dg.DagsterInstance.get() as instance:
        yield lambda: dg.execute_job(dg.reconstructable(current_job), instance, raise_on_error=True)


def _write_project(case: Case) -> dict[str, str]:
    """Returns the tags of a run over every partition. The home is created now, as it is in daily use."""
    Path("definitions.py").write_text(
        f"import sys\nsys.path.append({str(Path(__file__).parent.parent)!r})\n"
        "from benchmarks import launching\ndefs = launching.definitions(launching.Case.current())"
    )
    dg.DagsterInstance.get().dispose()
    return _every_partition(definitions(case).resolve_job_def("all"))


@contextmanager
def our_cli(case: Case):
    _write_project(case)
    yield lambda: subprocess.run([BIN / "parsimony-dagster", "run", "--home", "home"], check=True)


@contextmanager
def dagster_cli(case: Case):
    command = [BIN / "dagster", "asset", "materialize", "-f", "definitions.py", "--select", "*"]
    if tags := _write_project(case):
        command += ["--partition-range", "...".join(tags.values())]
    yield lambda: subprocess.run(command, check=True)


@contextmanager
def daemon(case: Case):
    """The request and the run are timed, but not the wait in the daemon's queue, which is luck."""
    tags = [{"key": key, "value": value} for key, value in _write_project(case).items()]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def launch():
        with suppress(httpx.TransportError):
            request = {"query": LAUNCH, "variables": {"tags": tags}}
            return httpx.post(f"http://127.0.0.1:{port}/graphql", json=request, timeout=60)

    def run() -> float:
        while not (record := instance.get_run_record_by_id(run_id)).dagster_run.is_finished:
            time.sleep(0.25)
        if not record.dagster_run.is_success:
            raise RuntimeError("The run failed.")
        return launched.elapsed.total_seconds() + record.end_time - instance.get_run_stats(run_id).launch_time

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # if that is ignored, Dagster ignores `terminate` too
    command = [BIN / "dagster", "dev", "-f", "definitions.py", "-h", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command) as server, dg.DagsterInstance.get() as instance:
        try:
            while not instance.get_daemon_heartbeats() or not (launched := launch()):
                if server.poll() is not None:
                    raise RuntimeError("dagster dev stopped.")
                time.sleep(1)
            run_id = launched.json()["data"]["launchRun"]["run"]["id"]
            yield run
        finally:
            server.terminate()
