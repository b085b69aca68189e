"""What a run did to a table, read from the ledger so that it covers the attempts that the run resumes."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from parsimony_dagster.model.calls import Run
from parsimony_dagster.model.loads import SPEC_CHECK
from parsimony_dagster.model.report import Skip, Summary
from parsimony_dagster.model.table import LOAD_ID, Table
from parsimony_dagster.model.times import ALL_TIME, Micros, Span
from parsimony_dagster.normalize.periods import locate
from parsimony_dagster.warehouse import formats, keeping, ledger, sql
from parsimony_dagster.warehouse.database import Session
from parsimony_dagster.warehouse.holdings import rows_of
from parsimony_dagster.warehouse.timeline import with_moments

PREVIEW_ROWS = 5
PREVIEW_COLUMNS = 12
_COUNTS = ("row_count", "rows_inserted", "rows_updated", "rows_unchanged", "rows_deleted", "rows_outside")


def summarize(session: Session, table: Table, run: Run, members: Sequence[str]) -> Summary:
    in_force = ledger.lines_in_force(session, table)
    chosen = f"{ledger.is_part_of(run, table)} AND {ledger.IS_GOOD}"
    if run.resumes_since is not None:
        session.connection.register("_own", pa.table({"member": pa.array(members, pa.string())}))
        chosen += " AND member::VARCHAR IN (FROM _own)"
    lines = f"(FROM {in_force} WHERE {chosen})"
    ((calls, first_id, fetched_at, params, changes, loaded, reasons, skips, *counts),) = session.run(f"""
        SELECT count(*), min(load_id), epoch_us(max(fetched_at)), arg_min(params, load_id),
            list((load_id, schema_changes)) FILTER (schema_changes IS NOT NULL),
            list(DISTINCT member::VARCHAR) FILTER (outcome != 'skipped'), histogram(reason),
            list((
                load_id, member::VARCHAR, params::VARCHAR, detail, epoch_us(window_start),
                epoch_us(window_end), rows_outside
            )) FILTER (outcome = 'skipped' AND is_last_page),
            {", ".join(f"coalesce(sum({count}), 0)" for count in _COUNTS)}
        FROM {lines}
    """)
    rejected = session.run(f"""
        SELECT member::VARCHAR FROM {in_force} WHERE outcome = 'loaded' OR failed_check = '{SPEC_CHECK}'
        GROUP BY 1 HAVING arg_max(outcome, load_id) = 'rejected'
    """)
    summary = Summary(
        counts=dict(zip(_COUNTS, counts, strict=True)),
        calls=calls,
        fetched_at=fetched_at,
        params=params or "{}",
        loaded_members=sorted(loaded or ()),
        skips=[Skip(*skip) for _, *skip in sorted(skips or ())],
        further_calls=reasons or {},
        schema_changes=[line for _, text in sorted(changes or ()) for line in text.splitlines()],
        still_rejected=sorted({member for (member,) in rejected} & set(members)),
        warehouse_id=formats.warehouse_id(session),
    )
    columns = session.columns(table.schema, table.name)
    if LOAD_ID not in columns:
        return summary
    home = session.name(table.schema, table.name)
    summary = replace(
        summary,
        table_rows=session.value(f"SELECT count(*) FROM {home}"),
        columns=columns,
        preview=_preview(session, home, columns, first_id or 0) if loaded else [],
    )
    if not run.partitions:
        return replace(summary, version=_last_change(session, table))
    periods = sorted({partition.period for partition in run.partitions if partition.period})
    version, stored = _contents(session, table, columns, members, periods)
    earlier = []
    if run.catches_up and periods:
        unreported = f"(FROM {in_force} WHERE ({chosen}) OR run_id IN {_unfinished_runs(in_force, run)})"
        earlier = _changed_before(session, table, columns, unreported, periods[0][0])
    return replace(
        summary, version=version, stored=stored, delivered=_delivered(session, lines), changed_earlier=earlier
    )


def _preview(
    session: Session, home: str, columns: Mapping[str, str], first_id: int
) -> list[dict[str, str | None]]:
    """Rows that the run wrote or, if it changed none, any."""
    names = [sql.name(column) for column in columns if column != LOAD_ID][:PREVIEW_COLUMNS]
    select = f"SELECT {', '.join(f'{name}::VARCHAR AS {name}' for name in names)} FROM {home}"
    written = session.arrow(f"{select} WHERE {LOAD_ID} >= {first_id} LIMIT {PREVIEW_ROWS}")
    return list((written if len(written) else session.arrow(f"{select} LIMIT {PREVIEW_ROWS}")).to_pylist())


def _last_change(session: Session, table: Table) -> str:
    """Names the last load that changed the table, which spares hashing all of it."""
    version = session.value(f"""
        SELECT concat_ws('-', arg_max_null(content_hash, load_id), max(load_id)) FROM {ledger.loads(session)}
        WHERE table_name = {sql.text(table.id)} AND ({ledger.CHANGED_ROWS} OR schema_changes IS NOT NULL)
    """)
    return str(version)


def _delivered(session: Session, lines: str) -> Counter[tuple[str, Micros | None]]:
    delivered = Counter[tuple[str, Micros | None]]()
    for member, by_period, rows in session.run(
        f"SELECT member::VARCHAR, period_rows, row_count FROM {lines}"
    ):
        for start, count in json.loads(by_period).items() if by_period else [(None, rows)]:
            delivered[member, start and int(start)] += count
    return delivered


def _contents(
    session: Session,
    table: Table,
    columns: Mapping[str, str],
    members: Sequence[str],
    periods: Sequence[Span],
) -> tuple[str, dict[tuple[str, Micros | None], int]]:
    """A hash of the rows now stored in the run's partitions, and how many each has."""
    names = ", ".join(f"t.{sql.name(column)}" for column in sorted(columns) if column != LOAD_ID)
    selected, time = f"hash(hash({names})) AS digest", table.time_column
    if not periods or time is None or time not in columns:
        rows = rows_of(session, table, members, selected)
        found = session.run(f"SELECT _member, count(*), sum(digest) FROM {rows} GROUP BY 1")
        return _version(sum(line[2] for line in found)), {(member, None): size for member, size, _ in found}
    rows = rows_of(session, table, members, f"{selected}, t.{sql.name(time)} AS time")
    rows = with_moments(session, table, rows, "time", columns[time], (periods[0][0], periods[-1][1]))
    groups = session.arrow(f"""
        SELECT _member, moment, count(*) AS size, (sum(digest) % {2**64})::UBIGINT AS digest
        FROM {rows} GROUP BY 1, 2
    """)
    position = locate(np.asarray(groups["moment"], dtype=np.int64), periods)
    groups = groups.set_column(1, "period", pa.array(position)).filter(position >= 0)
    sizes = groups.group_by(["_member", "period"]).aggregate([("size", "sum")])
    stored: dict[tuple[str, Micros | None], int] = {
        (line["_member"], periods[line["period"]][0]): line["size_sum"] for line in sizes.to_pylist()
    }
    return _version(int(groups["digest"].to_numpy().sum())), stored


def _version(digest: int) -> str:
    return f"{digest % 2**64:016x}"


def _unfinished_runs(lines: str, run: Run) -> str:
    """Those that failed or were killed since the last that caught up. Dagster never heard of their rows."""
    return f"""(
        WITH by_member AS (
            SELECT run_id, max(load_id) AS last_load, arg_max({ledger.IS_GOOD}, load_id) AS is_good,
                arg_max(calls_left, load_id) AS calls_left, bool_or(purpose = 'update') AS is_update
            FROM {lines} WHERE run_id != {sql.text(run.id)} AND outcome != 'undone' GROUP BY run_id, member
        ), runs AS (
            SELECT run_id, max(last_load) AS ended, bool_or(is_update) AS catches_up,
                bool_and(is_good) AND arg_max(calls_left, last_load) = 0 AS is_finished
            FROM by_member GROUP BY 1
        )
        SELECT run_id FROM runs WHERE catches_up AND NOT is_finished
        AND ended > (SELECT coalesce(max(ended), 0) FROM runs WHERE catches_up AND is_finished)
    )"""


def _changed_before(
    session: Session, table: Table, columns: Mapping[str, str], lines: str, start: Micros
) -> list[tuple[str, Micros]]:
    """The members and times, before `start`, of the rows that these lines wrote or removed."""
    time, changing = (
        sql.name(str(table.time_column)),
        f"(SELECT load_id FROM {lines} WHERE {ledger.CHANGED_ROWS})",
    )
    if not session.run(f"{changing} LIMIT 1"):
        return []
    kind = columns[str(table.time_column)]
    sources = [f"{session.name(table.schema, table.name)} WHERE {LOAD_ID} IN {changing}"]
    for (first,) in session.run(f"""
        SELECT first_load FROM {keeping.commits(session)} WHERE first_load IN (SELECT load_id FROM {lines})
    """):
        kept = keeping.kept(session, table, keeping.ROWS, first)
        if kept and kept.columns.get(str(table.time_column)) == kind:
            sources.append(kept.name)
    changed = " UNION ".join(
        f"SELECT DISTINCT {LOAD_ID} AS load_id, {time} AS time FROM {s}" for s in sources
    )
    rows = with_moments(session, table, f"({changed})", "time", kind, (ALL_TIME[0], start))
    return session.run(f"""
        SELECT DISTINCT member::VARCHAR, moment FROM {rows} JOIN {ledger.loads(session)} USING (load_id)
        WHERE moment < {start}
    """)
