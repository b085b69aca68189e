"""What planning asks the ledger: what is done already, and what each member was asked before."""

from parsimony_dagster.model.calls import Run
from parsimony_dagster.model.loads import Answer, Load
from parsimony_dagster.model.stored import Past
from parsimony_dagster.model.table import Table
from parsimony_dagster.model.times import Micros, between
from parsimony_dagster.warehouse import ledger, sql
from parsimony_dagster.warehouse.database import Session


def settled(session: Session, table: Table, run: Run) -> list[Answer]:
    """Calls not to make again: those done in the attempts that `run` resumes, or failed in itself."""
    lines = session.run(f"""
        SELECT answer_id, member::VARCHAR, outcome, detail, failed_check, epoch_us(requested_at),
            epoch_us(window_start), epoch_us(window_end)
        FROM {ledger.lines_in_force(session, table)}
        WHERE {ledger.is_part_of(run, table)} AND ({ledger.IS_GOOD} OR outcome IN ('rejected', 'failed'))
        ORDER BY load_id
    """)
    return [
        Answer(
            id,
            member,
            outcome,
            [Load(at, at, window_start=start, window_end=end)],
            detail,
            reach=between(start, end),
            failed_check=check,
        )
        for id, member, outcome, detail, check, at, start, end in lines
    ]


def first_covered(session: Session, table: Table) -> Micros | None:
    """The start of the first partition that any run has asked for."""
    start: Micros | None = session.value(f"""
        SELECT epoch_us(min(window_start)) FROM {ledger.lines_in_force(session, table)}
        WHERE window_end IS NOT NULL
    """)
    return start


def pasts(session: Session, table: Table, beginning: Micros | None = None) -> dict[str, Past]:
    """`beginning` is that of the table's partitions, for a run that catches up."""
    lines, good, same = ledger.lines_in_force(session, table), ledger.IS_GOOD, ledger.asks_the_same(table)
    other_question = f"coalesce(question_id != {sql.text(table.question_id)}, NOT {same})"
    found = session.arrow(f"""
        SELECT * EXCLUDE (whole, changed, asked_other, undone, last_loaded),
            coalesce(changed >= whole, false) AS params_changed,
            coalesce(asked_other >= whole, false) AS question_changed,
            coalesce(undone > whole, false) AS has_undo_gap,
            coalesce(last_loaded > whole, false) AS updated_since_whole
        FROM (
            SELECT member::VARCHAR AS member,
                arg_max({good}, load_id) FILTER (outcome != 'undone') AS last_succeeded,
                arg_max_null(CASE WHEN {same} THEN version END, load_id) FILTER (is_last_page) AS version,
                arg_max(cursor_value, began) AS cursor,
                coalesce(max(load_id) FILTER (is_whole AND outcome = 'loaded'), 0) AS whole,
                max(load_id) FILTER (outcome = 'loaded' AND NOT {same}) AS changed,
                max(load_id) FILTER (outcome = 'loaded' AND {other_question}) AS asked_other,
                max(load_id) FILTER (outcome = 'undone') AS undone,
                max(load_id) FILTER (outcome = 'loaded') AS last_loaded,
                epoch_us(coalesce(
                    -- An empty answer counts only if it took many calls, and nothing has come since.
                    CASE WHEN arg_max(outcome, load_id) FILTER ({good}) = 'skipped'
                        THEN max(requested_at) FILTER (is_whole AND {good} AND page > 1) END,
                    max(requested_at) FILTER (is_whole AND outcome IN ('loaded', 'superseded')),
                    min(requested_at) FILTER ({good})
                )) AS whole_at,
                coalesce(max(page), 1) AS most_pages,
                coalesce(max(row_count + rows_outside), 0) AS largest_answer
            FROM (SELECT *, min(requested_at) OVER (PARTITION BY answer_id, loaded_at) AS began FROM {lines})
            WHERE member IS NOT NULL AND outcome != 'stopped' GROUP BY 1
        )
    """)
    answered = {} if beginning is None else _answered_until(session, lines, beginning)
    return {
        (member := line.pop("member")): Past(**line, answered_until=answered.get(member))
        for line in found.to_pylist()
    }


def _answered_until(session: Session, lines: str, beginning: Micros) -> dict[str, Micros]:
    """A partition that was asked for before it was over counts only up to then.

    An empty answer that should have held the member's first rows says nothing of the time before them.
    """
    asked = f"""(
        SELECT member::VARCHAR AS member, epoch_us(least(window_end, requested_at)) AS beyond, epoch_us(if(
            outcome = 'skipped' AND first_rows > window_start AND first_rows < window_end,
            first_rows, window_start
        )) AS since
        FROM (SELECT *, min(data_start) OVER (PARTITION BY member) AS first_rows FROM {lines})
        WHERE {ledger.IS_GOOD} AND window_end IS NOT NULL
    )"""
    return dict(
        session.run(f"""
            SELECT member, coalesce(min(reached) FILTER (since > reached), max(beyond)) FROM (
                SELECT *, coalesce(max(beyond) OVER (
                    PARTITION BY member ORDER BY since, beyond
                    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                ), {beginning}) AS reached FROM {asked}
            ) GROUP BY member
        """)
    )
