"""Some answers on their way into one table, as SQL relations that the modes compare.

In these relations the table's columns are called c0, c1 and so on, so that no name of a user's can
clash with ours. A stored row is identified by `row`, and an arriving one by `n`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import pyarrow as pa

from parsimony_dagster.model.calls import Run
from parsimony_dagster.model.loads import Answer
from parsimony_dagster.model.table import LOAD_ID, Table
from parsimony_dagster.model.times import Micros, Span
from parsimony_dagster.warehouse import ledger, sql
from parsimony_dagster.warehouse.database import Session
from parsimony_dagster.warehouse.incoming import ROW_BITS, Rows
from parsimony_dagster.warehouse.timeline import with_moments


@dataclass
class Batch:
    session: Session
    table: Table
    run: Run
    answers: Sequence[Answer]  # each has rows
    first_id: int
    loaded_at: Micros
    types: Mapping[str, str]  # of all of the table's columns, in its order
    arrived: Collection[str]  # the columns that are registered in `_rows`
    retired: Collection[str]
    newer: Mapping[int, Sequence[Span]]  # for an answer's position, what later requests have loaded
    types_before: Mapping[str, str]  # empty if the table is new
    rows: Rows  # registered as `_rows`
    overwriting: set[int] = field(default_factory=set)  # answers that stand for all that was asked

    @property
    def is_new_table(self) -> bool:
        return not self.types_before

    @cached_property
    def home(self) -> str:
        return self.session.name(self.table.schema, self.table.name)

    @cached_property
    def alias(self) -> dict[str, str]:
        return aliases(self.types)

    @cached_property
    def columns(self) -> list[str]:
        return [column for column in self.types if column != LOAD_ID]

    @cached_property
    def compared(self) -> list[str]:
        """The columns whose change is a change."""
        return [column for column in self.columns if column not in self.table.ignore_changes]

    @cached_property
    def load_ids(self) -> list[range]:
        """Of each answer."""
        starts = list(accumulate((len(answer.loads) for answer in self.answers), initial=self.first_id))
        return list(map(range, starts, starts[1:]))

    def listed(self, columns: Iterable[str], prefix: str = "") -> str:
        return ", ".join(prefix + self.alias[column] for column in columns)

    def named(self, prefix: str = "") -> str:
        """Selects each column under its own name."""
        return ", ".join(f"{prefix}{self.alias[column]} AS {sql.name(column)}" for column in self.columns)

    def equal(self, columns: Iterable[str], left: str = "s", right: str = "i") -> str:
        """Nulls match each other."""
        tests = [f"{left}.{self.alias[c]} IS NOT DISTINCT FROM {right}.{self.alias[c]}" for c in columns]
        return " AND ".join(tests) or "true"

    @cached_property
    def stored(self) -> str:
        """row, load and the columns. Renamed by position, since a column called rowid would hide DuckDB's."""
        names = ", ".join(self.alias.values())
        return (
            f"(SELECT s.rowid AS row, {self.alias[LOAD_ID]} AS load, {names} FROM {self.home} AS s({names}))"
        )

    @cached_property
    def incoming(self) -> str:
        """n, load, answer and the columns."""
        columns = ", ".join(
            self.alias[c] if c in self.arrived else f"NULL::{self.types[c]} AS {self.alias[c]}"
            for c in self.columns
        )
        return (
            f"(SELECT n, {self.load_of('n')} AS load, {self.answer_of('n')} AS answer, {columns} FROM _rows)"
        )

    def load_of(self, number: str) -> str:
        return f"({self.first_id} + ({number} >> {ROW_BITS}))"

    def answer_of(self, number: str) -> str:
        if len(self.answers) == 1:
            return "0"
        owners = [position for position, ids in enumerate(self.load_ids) for _ in ids]
        position = f"({number} >> {ROW_BITS})"
        return position if len(owners) == len(self.answers) else f"{owners}[{position} + 1]"

    def timed(self, relation: str, near: Span | None = None) -> str:
        """`relation` with `moment`, which is 0 in a table without a window."""
        column = self.table.time_column
        if column is None:
            return f"(SELECT *, 0 AS moment FROM {relation})"
        source = (self.session, self.table, relation, self.alias[column], self.types[column])
        return with_moments(*source, near) if near else with_moments(*source)

    @cached_property
    def timed_incoming(self) -> str:
        return self.timed(self.incoming)

    def is_outdated(self, row: str) -> str:
        """Whether a later request than the row's `answer` has already loaded its `moment`."""
        return f"""EXISTS (
            FROM _newer WHERE _newer.answer = {row}.answer AND {row}.moment >= since AND {row}.moment < beyond
        )"""

    def register(self) -> None:
        """`_answers` has each answer's member, and `_newer` what later requests have loaded."""
        slots = {member: slot for slot, member in enumerate(dict.fromkeys(a.member for a in self.answers))}
        answers = {
            "answer": range(len(self.answers)),
            "member": [answer.member for answer in self.answers],
            "slot": [slots[answer.member] for answer in self.answers],
            "asked_until": [answer.reach[1] for answer in self.answers],
            "rows_from": [answer.spans[0][0] for answer in self.answers],
            "rows_until": [answer.spans[-1][1] for answer in self.answers],
        }
        self.session.connection.register("_answers", pa.table(answers))
        if self.newer:
            self._register_spans("_newer", self.newer)
        if self.retired:
            self.session.connection.register("_retired", pa.table({"member": list(self.retired)}))

    def _register_spans(self, name: str, spans: Mapping[int, Sequence[Span]]) -> None:
        rows = [(answer, *span) for answer, own in spans.items() for span in own]
        columns = [pa.array(column, pa.int64()) for column in zip(*rows, strict=True)]
        self.session.connection.register(name, pa.table(columns, names=["answer", "since", "beyond"]))

    @property
    def retired_loads(self) -> str:
        lines = ledger.loads(self.session)
        return f"(SELECT load_id FROM {lines} WHERE member::VARCHAR IN (FROM _retired))"

    def scope(self, also_whole: Collection[int] = ()) -> str:
        """The stored rows that each answer speaks for, with answer, moment, `since` of the span and is_own.

        A row that is not its own came under an earlier spelling of the member.
        """
        whole = {*self.overwriting, *also_whole}
        spans = {
            position: [answer.reach] if position in whole else answer.spans
            for position, answer in enumerate(self.answers)
        }
        near = min(own[0][0] for own in spans.values()), max(own[-1][1] for own in spans.values())
        rows = self._with_slots(self.timed(self.stored, near))
        if self.table.time_column is None:
            scope = f"(SELECT *, slot AS answer, 0 AS since FROM {rows})"
        else:
            scope = self._within(rows, "_reaches" if also_whole else "_spans", spans)
        return f"(FROM {scope} AS s WHERE NOT {self.is_outdated('s')})" if self.newer else scope

    def _within(self, rows: str, name: str, spans: Mapping[int, Sequence[Span]]) -> str:
        """Of `rows`, those in one of their member's spans, with its answer and `since`."""
        self._register_spans(name, spans)
        own = f"(SELECT slot, answer, since, beyond FROM {name} JOIN _answers USING (answer))"
        inside = "ON s.slot = p.slot AND s.moment >= p.since WHERE s.moment < p.beyond"
        if sum(map(len, spans.values())) == len({answer.member for answer in self.answers}):
            return f"(SELECT s.*, answer, since FROM {rows} AS s JOIN {own} AS p {inside})"
        # ASOF sorts all that it is given, so one member's long answer must not bring the others' old rows.
        hulls = f"(SELECT slot, min(since) AS since, max(beyond) AS beyond FROM {own} GROUP BY 1)"
        near = f"(SELECT s.* FROM {rows} AS s JOIN {hulls} AS p {inside})"
        return f"(SELECT s.*, answer, since FROM {near} AS s ASOF JOIN {own} AS p {inside})"

    def _with_slots(self, stored: str) -> str:
        if not self.table.sliced_by:
            return f"(SELECT *, 0 AS slot, true AS is_own FROM {stored})"
        # Under any table's name, since this one may have been renamed.
        own = f"""
            SELECT s.*, slot, true AS is_own FROM {stored} AS s JOIN (
                SELECT load_id, slot FROM {ledger.loads(self.session)} AS l
                JOIN (SELECT DISTINCT member, slot FROM _answers) AS a ON l.member::VARCHAR = a.member
                WHERE row_count > 0
            ) ON load = load_id
        """
        by_lower = {column.lower(): column for column in self.columns}
        naming = [by_lower.get(name.lower(), "") for name in self.table.sliced_by]
        if not (self.retired and all(naming)):
            return f"({own})"
        return f"""(
            {own} UNION ALL SELECT s.*, slot, false FROM {stored} AS s JOIN (
                SELECT DISTINCT slot, {self.listed(naming)} FROM {self.incoming} JOIN _answers USING (answer)
            ) AS i ON {self.equal(naming)} WHERE load IN {self.retired_loads}
        )"""


def aliases(columns: Iterable[str]) -> dict[str, str]:
    return {column: f"c{position}" for position, column in enumerate(columns)}
