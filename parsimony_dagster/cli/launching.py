"""Execute one planned run: in this process or, where that matters, through an executor."""

import threading
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from parsimony_dagster.cli.background import obeying_terminate
from parsimony_dagster.cli.project import Project, load_definitions
from parsimony_dagster.cli.selection import PlannedRun
from parsimony_dagster.orchestration import dagster_internals, liveness, partitions
from parsimony_dagster.orchestration.assets import run_config_for
from parsimony_dagster.orchestration.executor import ingestion_executor
from parsimony_dagster.orchestration.threads import in_thread

Listener = Callable[[dg.EventLogEntry], None]

_QUIET = {"console": {"config": {"log_level": "CRITICAL"}}}
_LAUNCH_TAG = "parsimony/launch"
_POLL_SECONDS = 0.2


def launch(
    project: Project,
    instance: dg.DagsterInstance,
    run: PlannedRun,
    keys: list[dg.AssetKey],
    listener: Listener,
) -> None:
    graph, steps = project.definitions.resolve_asset_graph(), project.steps
    ops: dict[str, Any] = {}
    for key in keys:
        if run.choices.get(key):
            ops |= run_config_for(graph.get(key).assets_def, run.choices[key])["ops"]
    settings: dict[str, Any] = {
        "asset_selection": keys,
        "instance": instance,
        "run_config": {"loggers": _QUIET, "ops": ops} if ops else {"loggers": _QUIET},
        "tags": {**run.tags, **(partitions.range_tags(run.key_range) if run.key_range else {})},
        "raise_on_error": False,
    }
    has_own_executor = project.definitions.executor not in (None, ingestion_executor, dg.in_process_executor)
    if has_own_executor or any(key in steps and steps[key].options.shards for key in keys):
        _through_executor(project, instance, settings, listener)
    else:
        _in_this_process(project, instance, settings, listener)


def _in_this_process(
    project: Project, instance: dg.DagsterInstance, settings: dict[str, Any], listener: Listener
) -> None:
    run_id = str(uuid.uuid4())
    dagster_internals.listen(instance, run_id, listener)
    # In-process runs would otherwise keep the outputs of the user's own assets in memory only.
    has_io_manager = "io_manager" in (project.definitions.resources or {})
    with liveness.alive(instance, run_id), obeying_terminate(instance, run_id):
        project.definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            run_id=run_id, resources={} if has_io_manager else {"io_manager": dg.fs_io_manager}, **settings
        )


def definitions_in(file: str) -> dg.Definitions:
    """How a step's process, here or on a worker, finds the project's assets."""
    return load_definitions(Path(file))


def _through_executor(
    project: Project, instance: dg.DagsterInstance, settings: dict[str, Any], listener: Listener
) -> None:
    job = dagster_internals.asset_job_from(definitions_in, str(project.file.resolve()))
    mark = {_LAUNCH_TAG: uuid.uuid4().hex}  # Dagster chooses the run's id, and tells it only at the end
    with in_thread(partial(_follow, instance, mark, listener)):
        dg.execute_job(job, **{**settings, "tags": settings["tags"] | mark})


def _follow(
    instance: dg.DagsterInstance, mark: dict[str, str], listener: Listener, done: threading.Event
) -> None:
    """Other processes write the events, so they are read from the log."""
    run_id, cursor, is_over = None, None, False
    with ExitStack() as watching:
        while not is_over:
            is_over = done.wait(_POLL_SECONDS)
            if run_id is None and (runs := instance.get_runs(dg.RunsFilter(tags=mark), limit=1)):
                run_id = runs[0].run_id
                watching.enter_context(obeying_terminate(instance, run_id))
            if run_id:
                events = instance.get_records_for_run(run_id, cursor)
                cursor = events.cursor
                for record in events.records:
                    listener(record.event_log_entry)
