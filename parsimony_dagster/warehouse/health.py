"""What the ledger says of each member's health, for the `coverage` check."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from parsimony_dagster.model.loads import EXPECTED_EMPTY
from parsimony_dagster.model.stored import Signs
from parsimony_dagster.model.table import Table
from parsimony_dagster.model.times import DAY
from parsimony_dagster.warehouse import ledger
from parsimony_dagster.warehouse.database import Session

_RECENT_ARRIVALS = 12


def signs(session: Session, table: Table) -> dict[str, Signs]:
    in_force = f"(FROM {ledger.lines_in_force(session, table)} WHERE member IS NOT NULL)"
    overview = session.run(f"""
        SELECT member::VARCHAR, epoch_us(max(loaded_at) FILTER ({ledger.CHANGED_ROWS})), count(gap) > 0,
            bool_or(outcome = 'skipped') OR min(sent_columns::VARCHAR) != max(sent_columns::VARCHAR)
        FROM {in_force} GROUP BY 1
    """)
    found: dict[str, dict[str, Any]] = {member: {"changed_at": at} for member, at, _, _ in overview}
    # Most members have always come with the same columns, and need no closer look.
    if uneven := [member for member, _, _, is_uneven in overview if is_uneven]:
        session.connection.register("_uneven", pa.table({"member": uneven}))
        lines = _answers(table, f"(FROM {in_force} WHERE member::VARCHAR IN (FROM _uneven))")
        for line in _empty_runs_and_lost_columns(session, table, lines):
            found[line.pop("member")] |= line
    if any(has_gaps for _, _, has_gaps, _ in overview):
        for member, texts in _open_gaps(session, _answers(table, in_force)):
            found[member]["gaps"] = texts
    if table.time_column:
        for member, age in _usual_ages(session, _answers(table, in_force)):
            found[member]["usual_age"] = age
    return {member: Signs(**fields) for member, fields in found.items()}


def _answers(table: Table, lines: str) -> str:
    """One line for each answer, with all that its calls asked for."""
    answers = f"""(
        SELECT * REPLACE (
            member::VARCHAR AS member, min(window_start) OVER calls AS window_start,
            {"max(window_end) OVER calls" if table.has_time_partitions else "NULL::TIMESTAMPTZ"} AS window_end
        ) FROM {lines} WINDOW calls AS (PARTITION BY answer_id, loaded_at) QUALIFY is_last_page
    )"""
    # A full refresh is the operator's word that all before it is dealt with.
    return f"""(
        FROM {answers} QUALIFY load_id >= coalesce(
            max(load_id) FILTER (purpose = 'full refresh' AND is_whole AND outcome = 'loaded')
            OVER (PARTITION BY member), 0
        )
    )"""


def _empty_runs_and_lost_columns(session: Session, table: Table, lines: str) -> Iterator[dict[str, Any]]:
    stored = session.columns(table.schema, table.name)
    for line in session.records(f"""
        SELECT member,
            count(DISTINCT run_id) FILTER (is_since) AS empty_runs,
            epoch_us(arg_max_null(window_start, load_id) FILTER (is_since)) AS empty_start,
            epoch_us(arg_max_null(window_end, load_id) FILTER (is_since)) AS empty_end,
            coalesce(
                max(epoch_us(window_end)) FILTER (is_since) - min(epoch_us(window_start)) FILTER (is_since), 0
            ) AS asked_for,
            coalesce(contains(arg_max(detail, load_id), '{EXPECTED_EMPTY}'), false) AS is_expected_empty,
            list(DISTINCT filled_columns::VARCHAR) FILTER (NOT is_past) AS filled,
            arg_min(sent_columns::VARCHAR, load_id) FILTER (NOT is_past) AS first_sent,
            arg_max(sent_columns::VARCHAR, load_id) FILTER (NOT is_past) AS last_sent
        FROM (
            SELECT *, outcome = 'skipped' AND load_id > coalesce(
                max(load_id) FILTER (outcome = 'loaded') OVER (PARTITION BY member), 0
            ) AS is_since, coalesce(
                window_end < max(window_end) OVER (PARTITION BY member ORDER BY load_id), false
            ) AS is_past FROM {lines}
        ) GROUP BY 1
    """):
        filled, first, last = line.pop("filled"), line.pop("first_sent"), line.pop("last_sent")
        sent = json.loads(last or "[]")
        expected = {column for columns in filled or () if columns for column in json.loads(columns)}
        if lost := sorted(expected.intersection(stored).difference(sent)):
            line |= {"lost_columns": lost, "new_columns": [c for c in sent if c not in json.loads(first)]}
        yield line


def _open_gaps(session: Session, lines: str) -> list[tuple[str, list[str]]]:
    """Those that no later, complete answer has covered."""
    return session.run(f"""
        SELECT member, max_by(gap, load_id, 3) FROM {lines} AS g WHERE gap IS NOT NULL AND NOT EXISTS (
            FROM {lines} AS l WHERE l.member = g.member AND l.load_id > g.load_id
            AND l.outcome = 'loaded' AND (l.gap IS NULL OR l.gap = g.gap) AND (
                l.gap = g.gap
                OR (l.data_start <= g.gap_start AND l.data_end >= g.gap_end)
                OR (l.purpose = 'full refresh' AND l.window_start <= g.gap_start
                    AND l.window_end >= g.gap_end)
            )
        ) GROUP BY 1
    """)


def _usual_ages(session: Session, lines: str) -> list[tuple[str, int]]:
    """How old the newest row has usually been when a newer one came. Backfills of the past do not count."""
    return session.run(f"""
        SELECT member, list_median(max_by(age, load_id, {_RECENT_ARRIVALS}))::BIGINT FROM (
            SELECT member, load_id, data_end, epoch_us(fetched_at) - epoch_us(before) AS age, before FROM (
                SELECT *, max(data_end) FILTER (data_end <= fetched_at + INTERVAL 1 YEAR) OVER (
                    PARTITION BY member ORDER BY load_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                ) AS before FROM {lines} WHERE outcome = 'loaded'
            ) WHERE window_end IS NULL
                OR 2 * epoch_us(window_end) - epoch_us(window_start) + {DAY} > epoch_us(fetched_at)
        ) WHERE data_end > before GROUP BY 1
    """)
