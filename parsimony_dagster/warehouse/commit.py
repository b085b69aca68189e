"""Commit answers: rows, schema changes, what is kept for undo and ledger lines, in one transaction."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import duckdb
import pyarrow as pa

from parsimony_dagster.model.calls import Run
from parsimony_dagster.model.errors import RowsRefusedError
from parsimony_dagster.model.loads import Answer, Effect
from parsimony_dagster.model.table import LOAD_ID, RESERVED_COLUMNS, Table
from parsimony_dagster.model.times import Micros, Span
from parsimony_dagster.warehouse import cursors, formats, keeping, ledger, ordering, ownership, schema, views
from parsimony_dagster.warehouse.batch import Batch, aliases
from parsimony_dagster.warehouse.database import Session
from parsimony_dagster.warehouse.incoming import Rows, parts_of
from parsimony_dagster.warehouse.modes import STRATEGIES
from parsimony_dagster.warehouse.modes.history import start_history
from parsimony_dagster.warehouse.modes.vintages import Vintages


@dataclass(frozen=True)
class Commit:
    session: Session
    table: Table
    run: Run
    retired: Collection[str] = ()
    calls_left: int = 0
    scrub: Callable[[str], str] = str
    after_altering: Callable[[], None] | None = None

    def write(self, answers: Sequence[Answer]) -> list[Answer]:
        """Returns those that were refused. They are recorded as failed, and cost the others nothing."""
        formats.bring_up_to_date(self.session)
        refused = []
        for group in cursors.groups(self.table, list({answer.id: answer for answer in answers}.values())):
            refused += self._write_what_fits(group)
        if refused:
            self._write_together(refused)
        return refused

    def _write_what_fits(self, answers: Sequence[Answer]) -> list[Answer]:
        try:
            _refuse_overlap(answers)
            self._write_together(answers)
        except (RowsRefusedError, duckdb.ConstraintException) as refusal:
            if len(answers) == 1:
                return [answers[0].without_rows("failed", self.scrub(str(refusal)))]
            half = len(answers) // 2
            return self._write_what_fits(answers[:half]) + self._write_what_fits(answers[half:])
        except (duckdb.DependencyException, duckdb.CatalogException):
            if not views.indexes_on(self.session, self.table):
                raise
            with views.indexes_set_aside(self.session, self.table) as put_back:
                return replace(self, after_altering=put_back)._write_what_fits(answers)
        return []

    def _write_together(self, given: Sequence[Answer]) -> None:
        session, table = self.session, self.table
        answers, newer = ordering.put_in_order(session, table, given)
        if not answers:
            return
        answers = cursors.without_overtaken(session, table, answers)
        with_rows = [answer for answer in answers if answer.row_count]
        first_id, loaded_at = ledger.next_line(session)
        stored = session.columns(table.schema, table.name) if with_rows else {}
        versions = session.columns(table.schema, table.history_name) if with_rows else {}

        effects: Mapping[int, Effect] = {}
        changes: list[str] = []
        with session.transaction():
            if with_rows:
                batch, changes = self._prepare(with_rows, newer, first_id, loaded_at, stored, versions)
                strategy = Vintages(batch) if table.valid_from else STRATEGIES[table.mode](batch)
                effects = strategy.apply()
                for position, gap in strategy.gaps.items():
                    with_rows[position] = replace(with_rows[position], gap=gap)
            lines: list[dict[str, Any]] = []
            for answer in [*with_rows, *(answer for answer in answers if not answer.row_count)]:
                lines += ledger.lines_of(answer, first_id + len(lines), effects)
            lines[0]["schema_changes"] = "\n".join(changes) or None
            ledger.write_lines(
                session,
                lines,
                table_name=table.id,
                source=table.source,
                params_id=table.params_id,
                question_id=table.question_id,
                run_id=self.run.id,
                origin=self.run.origin,
                loaded_at=loaded_at,
                calls_left=self.calls_left,
            )
        if changes:
            views.rebind_views(session, table)

    def _prepare(
        self,
        answers: Sequence[Answer],
        newer: Mapping[str, Sequence[Span]],
        first_id: int,
        loaded_at: Micros,
        stored: Mapping[str, str],
        versions: Mapping[str, str],
    ) -> tuple[Batch, list[str]]:
        """Make the table ready for these rows, and hand them to DuckDB."""
        session, table = self.session, self.table
        owned = ownership.check(session, table, stored, versions) or ledger.Ownership(first_id)
        had_history = bool(versions) and owned.has_history
        homes = [session.name(table.schema, table.name)] if stored else []
        if had_history:
            homes.append(session.name(table.schema, table.history_name))
        if not stored:
            keeping.forget_table(session, table)
        parts = parts_of([load for answer in answers for load in answer.loads])
        for part in parts:
            if absent := [column for column in table.primary_key if column not in part.schema.names]:
                raise RowsRefusedError(
                    f"The primary key of {table} needs {absent}, but the result has only {part.schema.names}."
                )
        known = {column: kind for column, kind in stored.items() if column not in RESERVED_COLUMNS}
        targets, changes = schema.evolve_schema(session, table, homes, known, parts)
        if self.after_altering:
            self.after_altering()
        types = stored if stored and not changes else session.columns(table.schema, table.name)
        if table.has_history and not had_history:
            start_history(session, table)
        columns = [column for column in types if column != LOAD_ID]
        is_altered = ownership.remember(session, table, owned, columns)
        if table.has_history and (is_altered or changes):
            views.define_revisions(session, table, columns)

        alias = aliases(types)
        arrived = {name: (alias[name], kind) for name, kind in targets.items() if not pa.types.is_null(kind)}
        rows = Rows(parts, arrived)
        session.connection.register("_rows", rows if rows.in_memory is None else rows.in_memory)
        by_position = {at: newer[answer.id] for at, answer in enumerate(answers) if answer.id in newer}
        batch = Batch(
            session,
            table,
            self.run,
            answers,
            first_id,
            loaded_at,
            types,
            arrived,
            self.retired,
            by_position,
            stored,
            rows,
        )
        return batch, changes


def _refuse_overlap(answers: Sequence[Answer]) -> None:
    """Two answers for one slice are committed one after the other, so that the newer can win."""
    slices = sorted((answer.member, *answer.reach) for answer in answers if answer.row_count)
    if any(one[0] == other[0] and other[1] < one[2] for one, other in pairwise(slices)):
        raise RowsRefusedError("Two answers are for one slice.")
