"""The `parsimony-dagster` command. Each command imports what it needs, so that --help is quick."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from parsimony_dagster.orchestration.importing import import_for_runs

_DAY = click.DateTime(["%Y-%m-%d"])
_file = click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path, dir_okay=False),
    default="definitions.py",
    show_default=True,
    help="The file that holds the Definitions.",
)
_home = click.option(
    "--home",
    type=click.Path(path_type=Path, file_okay=False),
    help="An existing Dagster home to use instead of the project's own, which lies beside the warehouse.",
)
_database = click.option(
    "-d",
    "--database",
    type=click.Path(path_type=Path, dir_okay=False),
    callback=lambda _, __, path: path and path.with_stem(path.stem.removesuffix(".snapshot")),
    help="The warehouse file, or its snapshot. Spares loading the definitions.",
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from parsimony_dagster.model.errors import WarehouseError

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has had enough
        except (WarehouseError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="parsimony")
def main() -> None:
    """Load data connectors into DuckDB with Dagster."""


@main.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default=".")
def init(folder: Path) -> None:
    """Start a project in FOLDER. Overwrites nothing."""
    from parsimony_dagster.cli.init import init_project

    init_project(folder)


@main.command()
@click.argument("selection", required=False)
@click.option(
    "--from", "first_day", type=_DAY, metavar="DATE", help="The first day of time partitions to load."
)
@click.option("--to", "last_day", type=_DAY, metavar="DATE", help="The last day to load, inclusive.")
@click.option(
    "--member", "members", multiple=True, metavar="NAME=VALUE", help="Only this member. Repeatable."
)
@click.option("--full-refresh", is_flag=True, help="Ask for everything again.")
@click.option("--accept-shrink", is_flag=True, help="Lift max_shrink for this run.")
@click.option("--resume", is_flag=True, help="Carry on the last run that failed or was stopped.")
@click.option("--dry-run", is_flag=True, help="Show the calls that would be made, and make none.")
@_file
@_home
def run(
    selection: str | None,
    first_day: datetime | None,
    last_day: datetime | None,
    members: tuple[str, ...],
    full_refresh: bool,
    accept_shrink: bool,
    resume: bool,
    dry_run: bool,
    file: Path,
    home: Path | None,
) -> None:
    """Materialize assets, then publish the snapshot.

    SELECTION is in Dagster's syntax, such as ecb/rates, 'ecb/rates+' or group:ecb. The default is
    every asset and every partition.
    """
    import_for_runs()
    from parsimony_dagster.cli.choices import choose, resumed_run
    from parsimony_dagster.cli.dry_run import show_plan
    from parsimony_dagster.cli.project import Project
    from parsimony_dagster.cli.run import execute
    from parsimony_dagster.cli.selection import plan_runs
    from parsimony_dagster.orchestration.liveness import end_dead_runs

    if resume and (first_day or last_day):
        raise click.UsageError("--resume keeps the partitions of the run that it carries on.")
    project = Project.load(file, home)
    with project.instance() as instance:
        end_dead_runs(instance)
        if resume:
            runs = resumed_run(project, instance, selection)
        else:
            runs = plan_runs(project.definitions, instance, selection, first_day, last_day)
        choose(project, runs, members, full_refresh=full_refresh, accept_shrink=accept_shrink)
        exit_code = show_plan(project, instance, runs) if dry_run else execute(project, instance, runs)
    raise SystemExit(exit_code)


@main.command()
@click.argument("run_id", metavar="RUN")
@click.option("--dry-run", is_flag=True, help="Show what would be taken back, and change nothing.")
@_file
@_home
def undo(run_id: str, dry_run: bool, file: Path, home: Path | None) -> None:
    """Take back the changes of RUN, which is the start of a run's id, or `last`."""
    import_for_runs()
    from parsimony_dagster.cli.project import Project
    from parsimony_dagster.cli.undo import undo_run

    project = Project.load(file, home)
    with project.instance() as instance:
        undo_run(project, instance, run_id, dry_run=dry_run)


@main.command()
@click.option("--members", "by_member", is_flag=True, help="Each member's rows, newest time and outcome.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@_file
@_database
def status(by_member: bool, as_json: bool, file: Path, database: Path | None) -> None:
    """Show each table's rows, last load, outcome and span of data."""
    from parsimony_dagster.cli.status import show_status

    show_status(file, database, as_json=as_json, by_member=by_member)


@main.command()
@click.argument("query")
@click.option(
    "--format", "style", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True
)
@_file
@_database
def sql(query: str, style: str, file: Path, database: Path | None) -> None:
    """Run QUERY on the snapshot. It never blocks a load, nor waits for one."""
    from parsimony_dagster.cli.sql import show_query

    show_query(query, style, file, database)


@main.command()
@click.argument("name", required=False)
@_file
def connectors(name: str | None, file: Path) -> None:
    """List the project's and the installed connectors, or the provider NAME's, or show the connector NAME."""
    from parsimony_dagster.cli.connectors import show_connectors

    show_connectors(name, file)


@main.command()
@click.argument("provider")
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 50), default=10, show_default=True)
def search(provider: str, words: tuple[str, ...], limit: int) -> None:
    """Find PROVIDER's ids by keyword. A word such as survey=CU is an argument of its search."""
    from parsimony_dagster.cli.search import show_search

    show_search(provider, words, limit)


@main.command()
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@_file
@_home
def dev(port: int, file: Path, home: Path | None) -> None:
    """Start Dagster's UI and daemon on the project's home, on loopback only."""
    from parsimony_dagster.cli.project import Project

    Project.load(file, home).become_dev_server(port)
