"""Run one contestant once: in a fresh folder and process, with its memory watched and its rows hashed."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import duckdb
import psutil

from benchmarks import provider as answers
from benchmarks.case import Case, day
from benchmarks.workloads import Contestant, Workload
from tests.provider import Provider

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv/peers"
SHARED_LIBRARIES = ("dagster", "duckdb", "httpx", "pandas", "pyarrow")
# Last on the path, so that the peers' `parsimony` is the published one.
WORKER = f"import sys; sys.path.append({str(ROOT)!r}); from benchmarks.worker import main; main()"
NO_TELEMETRY = {"DAGSTER_DISABLE_TELEMETRY": "1", "RUNTIME__DLTHUB_TELEMETRY": "false"}


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float  # of the worker alone
    peak_bytes: int
    baseline_bytes: int
    rows: tuple[int, int] | None  # how many, and their hash
    refusals: int
    request_seconds: float  # from the first request to the last


@cache
def peers_python() -> Path:
    """An environment of their own, with our versions of the libraries that both sides use."""
    uv, pins = Path(sys.executable).with_name("uv"), [f"{name}=={version(name)}" for name in SHARED_LIBRARIES]
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, PEERS], check=True)
    wanted = ["--requirement", ROOT / "benchmarks/peers.txt", *pins]
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", PEERS, *wanted], check=True
    )
    return PEERS / "bin/python"


def measure(workload: Workload, contestant: Contestant, scratch: Path) -> Measurement:
    folder = scratch / "work"  # always the same path, since dlt remembers it
    with Provider() as provider:
        case = Case(
            contestant.builder,
            contestant.via,
            workload.size,
            workload.shape,
            workload.threads,
            provider.url,
            str(folder),
            workload.requests_a_second,
        )
        if contestant.first_load:
            provider.answer = partial(answers.answer, 0, is_first_load=True)
            _fill(case, contestant, scratch / contestant.first_load)
        provider.answer = partial(answers.answer, workload.latency, is_first_load=False)
        provider.per_second = workload.requests_a_second
        result, memory = _work(case, contestant)
    rows = _rows(case, workload) if contestant.is_checked else None
    shutil.rmtree(folder)
    requests = [request for request in provider.requests if request.at >= result["began"]]
    times = [request.at for request in requests] or [0]
    baseline = [size for at, size in memory if at <= result["began"]][-1]
    return Measurement(
        result["seconds"],
        result["cpu_seconds"],
        peak_bytes=max([baseline, *(size for at, size in memory if result["began"] < at <= result["ended"])]),
        baseline_bytes=baseline,
        rows=rows,
        refusals=sum(request.status == 429 for request in requests),
        request_seconds=times[-1] - times[0],
    )


def _fill(case: Case, contestant: Contestant, filled: Path) -> None:
    """The first load is made once, at full speed, and copied for each measurement."""
    folder = Path(case.folder)
    if not filled.exists():
        first = replace(case, builder=filled.name, via="in_process", requests_a_second=None)
        result, _ = _work(replace(first, is_first_load=True), contestant)
        print(f"(The first load, by {filled.name}, took {result['seconds']:.1f} s.)", file=sys.stderr)
        shutil.rmtree(folder / "home")
        folder.rename(filled)
    shutil.copytree(filled, folder)
    os.sync()


def _work(case: Case, contestant: Contestant) -> tuple[dict, list[tuple[float, int]]]:
    folder = Path(case.folder)
    (folder / "home").mkdir(parents=True)
    settings = (
        (ROOT / "dagster.yaml").read_text() if contestant.has_our_event_log else "telemetry: {enabled: false}"
    )
    (folder / "home/dagster.yaml").write_text(settings)
    python = peers_python() if contestant.is_peer else sys.executable
    environment = {
        **os.environ,
        **NO_TELEMETRY,
        "PYTHONDONTWRITEBYTECODE": "",  # our source is then compiled once, as the peers' is
        **case.as_environment(),
        "DAGSTER_HOME": str(folder / "home"),
        "PARSIMONY_CACHE_DIR": str(folder / "home/cache"),
    }
    if contestant.is_peer:
        environment.pop("PYTHONPATH", None)  # it could put our kernel before the published one
    with (folder / "log").open("w") as log:
        worker = psutil.Popen([python, "-c", WORKER], cwd=folder, env=environment, stdout=log, stderr=log)
        memory = _watch_memory(worker)
    if worker.returncode:
        raise SystemExit(f"{(folder / 'log').read_text()[-4000:]}\n{contestant.label} failed.")
    return json.loads((folder / "result.json").read_text()), memory


def _watch_memory(worker: psutil.Popen) -> list[tuple[float, int]]:
    """The resident size of the worker and its children, every 10 ms until it ends."""
    samples, family = [], []
    while worker.poll() is None:
        with suppress(psutil.NoSuchProcess):
            if len(samples) % 25 == 0:  # finding children takes far longer than reading a size
                family = [worker, *worker.children(recursive=True)]
        samples.append((time.time(), sum(map(_resident_size, family))))
        time.sleep(0.01)
    return samples


def _resident_size(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss
    return 0


def _rows(case: Case, workload: Workload) -> tuple[int, int]:
    """Without each tool's own columns, and whichever type it gave the dates."""
    with duckdb.connect(case.database, read_only=True) as connection:
        tables = connection.execute("""
            SET TimeZone = 'UTC';
            SELECT table_name, list(column_name ORDER BY column_name) FROM duckdb_columns()
            WHERE schema_name = 'bench' AND NOT contains(table_name, '_') AND column_name[1] != '_'
            GROUP BY ALL
        """).fetchall()
        since = day(workload.size if workload.last_day_only else 0)
        hashes = " UNION ALL ".join(
            f"SELECT hash({', '.join(columns)}) AS h FROM (SELECT * REPLACE (date::TIMESTAMP AS date) "
            f"FROM bench.{table} WHERE date >= '{since}')"
            for table, columns in tables
        )
        return connection.execute(f"SELECT count(*), sum(h) FROM ({hashes})").fetchall()[0]
