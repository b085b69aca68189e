"""Take a run's changes back: rows, history and what the next run starts from, in one transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from parsimony_dagster.model.errors import WarehouseError
from parsimony_dagster.model.table import LOAD_ID, Table
from parsimony_dagster.model.times import Micros
from parsimony_dagster.normalize.cells import InexactError
from parsimony_dagster.warehouse import formats, keeping, ledger, schema, sql
from parsimony_dagster.warehouse.database import Session

_CAN_BE_UNDONE = f"outcome = 'loaded' AND undone_by IS NULL AND {ledger.CHANGED_ROWS}"


@dataclass(frozen=True)
class Undone:
    """What undoing a run does to one table."""

    table: str
    run_id: str
    rows_removed: int
    rows_restored: int
    table_rows: int
    members: Sequence[str]
    window_start: Micros | None
    window_end: Micros | None


class NoSuchRunError(WarehouseError):
    """No run of that id has changes in this warehouse."""


def undo_run(session: Session, wanted: str, *, dry_run: bool = False) -> list[Undone]:
    """`wanted` is the start of a run's id, or `last`."""
    run_id, _ = find_run(session, wanted)
    changed = session.run(f"""
        SELECT DISTINCT table_name FROM {ledger.loads(session)}
        WHERE run_id = {sql.text(run_id)} AND {_CAN_BE_UNDONE} ORDER BY 1
    """)
    tables = [_TableUndo(session, run_id, table_id) for (table_id,) in changed]
    for table in tables:
        table.refuse_what_would_go_wrong()
    with session.transaction(is_trial=dry_run):
        return [table.undo() for table in tables]


def find_run(session: Session, wanted: str) -> tuple[str, Micros]:
    """The run's whole id, and when it last committed."""
    formats.bring_up_to_date(session)
    chosen = _CAN_BE_UNDONE if wanted == "last" else f"starts_with(run_id, {sql.text(wanted)})"
    runs = session.run(f"""
        SELECT run_id, bool_or({_CAN_BE_UNDONE}), bool_or(undone_by IS NOT NULL), epoch_us(max(loaded_at))
        FROM {ledger.loads(session)} WHERE {chosen} AND outcome != 'undone'
        GROUP BY 1 ORDER BY max(load_id) DESC LIMIT 3
    """)
    if not runs or not wanted:
        raise NoSuchRunError(
            "No run has changes to take back." if wanted == "last" else f"No run's id starts with {wanted!r}."
        )
    if len(runs) > 1 and wanted != "last":
        raise WarehouseError(f"Several runs' ids start with {wanted!r}: {', '.join(run[0] for run in runs)}.")
    run_id, has_changes, was_undone, at = runs[0]
    if not has_changes:
        raise NoSuchRunError(f"The run {run_id} {'was undone already' if was_undone else 'changed no rows'}.")
    return run_id, at


class _TableUndo:
    """Reads all that it needs when it is made, since asking after a missing table aborts a transaction."""

    def __init__(self, session: Session, run_id: str, table_id: str) -> None:
        self.session, self.run_id, self.id = session, run_id, table_id
        self.lines = f"{ledger.loads(session)} WHERE table_name = {sql.text(table_id)}"
        self.own = f"(SELECT load_id FROM {self.lines} AND run_id = {sql.text(run_id)})"
        commits = session.run(f"""
            SELECT schema_name, name, first_load, rows_written, has_cursor FROM {keeping.commits(session)}
            WHERE run_id = {sql.text(run_id)} AND lower(schema_name || '.' || name) = {sql.text(table_id)}
            ORDER BY first_load
        """)
        first_change = session.value(
            f"SELECT min(load_id) FROM {self.lines} AND load_id IN {self.own} AND {_CAN_BE_UNDONE}"
        )
        owned = ledger.ownership(session, table_id)
        if not (commits and owned and commits[0][2] <= first_change):
            raise self._refusal("it is not among the table's last changing runs, which undo_runs counts")
        self.table, self.owned = Table(commits[0][0], commits[0][1], ""), owned
        self.commits = [commit[2] for commit in commits]
        self.rows_written, self.has_cursor = sum(commit[3] for commit in commits), commits[0][4]
        is_later = f"load_id > {first_change} AND run_id != {sql.text(run_id)}"
        self.loaded_later = f"(FROM {self.lines} AND {is_later} AND outcome = 'loaded' AND undone_by IS NULL)"
        self.later = f"(FROM {self.loaded_later} WHERE {ledger.CHANGED_ROWS})"
        self.is_of_others = f"({LOAD_ID} IS NULL OR {LOAD_ID} NOT IN {self.own})"
        self.home = session.name(self.table.schema, self.table.name)
        self.history = session.name(self.table.schema, self.table.history_name) if owned.has_history else None
        self.removed = self._kept(keeping.ROWS, self.table.name)
        self.closed = self._kept(keeping.VERSIONS, self.table.history_name) if self.history else ""

    def _refusal(self, reason: str) -> WarehouseError:
        return WarehouseError(
            f"The run {self.run_id} cannot be undone in {self.id}: {reason}. Nothing was changed."
        )

    def _kept(self, kind: str, name: str) -> str:
        """A relation of what the run removed, in the table's present types, with `_commit` for its order."""
        session, present = self.session, self.session.columns(self.table.schema, name)
        if LOAD_ID not in present:
            raise self._refusal(f"{name} was dropped since")
        parts = [f"SELECT *, 0 AS _commit FROM {session.name(self.table.schema, name)} WHERE false"]
        for first in self.commits:
            if kept := keeping.kept(session, self.table, kind, first):
                columns = self._as_present(kept.name, kept.columns, present)
                parts.append(f"SELECT {columns}, {first} AS _commit FROM {kept.name}")
        return f"({' UNION ALL BY NAME '.join(parts)})"

    def _as_present(self, source: str, columns: Mapping[str, str], present: Mapping[str, str]) -> str:
        selected = []
        for column in columns.keys() & present.keys():
            value, before, now = sql.name(column), columns[column], present[column]
            try:
                if before != now:
                    value = schema.exact_cast(self.session, self.table, source, column, before, now)
            except (InexactError, ValueError) as fault:
                raise self._refusal(
                    f"the column {column!r} is now {now}, which cannot hold {fault}"
                ) from None
            selected.append(f"{value} AS {sql.name(column)}")
        return ", ".join(selected)

    @cached_property
    def _restored(self) -> str:
        return f"(SELECT * EXCLUDE (_commit) FROM {self.removed} WHERE {self.is_of_others})"

    def _same(self, columns: Sequence[str]) -> str:
        return " AND ".join(f"a.{c} IS NOT DISTINCT FROM b.{c}" for c in map(sql.name, columns)) or "true"

    def refuse_what_would_go_wrong(self) -> None:
        if self.session.value(f"""
            SELECT sum(rows_updated + rows_deleted) > (SELECT count(*) FROM {self.removed})
            FROM {self.lines} AND load_id IN {self.own} AND undone_by IS NULL
        """):
            raise self._refusal("someone has since dropped or deleted the rows that were kept for it")
        later = self.session.run(f"SELECT run_id FROM {self.later} GROUP BY 1 ORDER BY max(load_id) DESC")
        if later and self._meets_later_runs():
            runs = ", ".join(run_id for (run_id,) in later)
            raise self._refusal(f"a later run changed the same rows. Undo the later ones first: {runs}")

    def _meets_later_runs(self) -> bool:
        session, loads, key = self.session, ledger.loads(self.session), self.owned.primary_key
        still_there = session.value(f"""
            SELECT (SELECT count(*) FROM {self.home} WHERE {LOAD_ID} IN {self.own})
                + (SELECT count(*) FROM {self.removed} WHERE {LOAD_ID} IN {self.own})
        """)
        is_later = f"b.{LOAD_ID} IN (SELECT load_id FROM {self.later})"
        if key:
            same_place = f"FROM {self._restored} AS a JOIN {self.home} AS b ON {self._same(key)}"
        else:
            time = [self.owned.time_column] if self.owned.time_column else []
            a, b = (
                f"""(
                    SELECT DISTINCT {sql.names([LOAD_ID, *time])}, (
                        SELECT member::VARCHAR FROM {loads} WHERE load_id = r.{LOAD_ID}
                    ) AS _member FROM {rows} AS r
                )"""
                for rows in (self._restored, self.home)
            )
            same_place = f"FROM {a} AS a JOIN {b} AS b ON {self._same(['_member', *time])}"
        clashes = [f"{same_place} WHERE {is_later}"]
        if self.history:
            touched = (
                f"(FROM {self.history} WHERE {LOAD_ID} IN {self.own} UNION ALL BY NAME FROM {self.closed})"
            )
            clashes.append(
                f"FROM {touched} AS a JOIN {self.history} AS b ON {self._same(key)} WHERE {is_later}"
            )
        if self.has_cursor:  # each run went on from the one before
            members = f"SELECT member FROM {self.lines} AND load_id IN {self.own}"
            clashes.append(f"FROM {self.later} WHERE member IN ({members})")
        return still_there < self.rows_written or any(
            session.run(f"SELECT 1 {rows} LIMIT 1") for rows in clashes
        )

    def undo(self) -> Undone:
        session = self.session
        removed = session.value(f"DELETE FROM {self.home} WHERE {LOAD_ID} IN {self.own}")
        restored = session.value(f"INSERT INTO {self.home} BY NAME FROM {self._restored}")
        if self.history:
            version = [*self.owned.primary_key, "_valid_from"]
            before = f"""(
                SELECT DISTINCT ON ({sql.names(version)}) * EXCLUDE (_commit) FROM {self.closed}
                WHERE {self.is_of_others} ORDER BY _commit
            )"""
            session.run(f"""
                DELETE FROM {self.history} WHERE {LOAD_ID} IN {self.own};
                DELETE FROM {self.history} AS a USING {before} AS b WHERE {self._same(version)};
                INSERT INTO {self.history} BY NAME FROM {before}
            """)
        ((members, start, end),) = session.run(f"""
            SELECT list(DISTINCT member::VARCHAR), epoch_us(min(window_start)), epoch_us(max(window_end))
            FROM {self.lines} AND load_id IN {self.own} AND {_CAN_BE_UNDONE}
        """)
        self._record(removed, restored)
        keeping.forget(session, self.table, self.commits)
        rows = session.value(f"SELECT count(*) FROM {self.home}")
        return Undone(self.id, self.run_id, removed, restored, rows, sorted(members), start, end)

    def _record(self, removed: int, restored: int) -> None:
        session, (undo_id, at) = self.session, ledger.next_line(self.session)
        changing = f"{self.lines} AND load_id IN {self.own} AND {_CAN_BE_UNDONE}"
        # Where later runs went on from this one, they no longer vouch for the member, even unchanged.
        holes = session.run(f"""
            SELECT member::VARCHAR, epoch_us(min(data_start)), epoch_us(min(data_start)) + 1 FROM {self.lines}
            AND load_id IN {self.own} AND data_start IS NOT NULL
            AND answer_id IN (SELECT answer_id FROM {changing})
            AND member IN (SELECT member FROM {self.loaded_later}) GROUP BY 1
        """)
        session.run(f"""
            UPDATE {ledger.loads(session)} SET version = NULL, cursor_value = NULL
            WHERE table_name = {sql.text(self.id)} AND load_id > {self.commits[0]}
            AND member IN (SELECT member FROM {changing});
            UPDATE {ledger.loads(session)} SET undone_by = {undo_id} WHERE load_id IN {self.own}
        """)
        gap = f"the rows of the run {self.run_id} were undone, and are yet to be fetched again"
        lines = [
            {"rows_deleted": removed, "rows_inserted": restored, "detail": f"Undid the run {self.run_id}."}
        ]
        lines += [
            {"member": member, "gap": gap, "gap_start": start, "gap_end": end} for member, start, end in holes
        ]
        ledger.write_lines(
            session,
            [{**line, "load_id": undo_id + position} for position, line in enumerate(lines)],
            **dict.fromkeys(
                ["row_count", "rows_inserted", "rows_updated", "rows_unchanged", "rows_deleted"], 0
            ),
            **dict.fromkeys(["requested_at", "fetched_at", "loaded_at"], at),
            table_name=self.id,
            run_id=f"undo-{self.run_id}",
            outcome="undone",
            is_last_page=True,
            calls_left=0,
        )
