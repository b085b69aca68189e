"""The difference between a batch and its table, and the comparisons that find it.

All are exact. Hashes only rule rows out, since DuckDB's collide on values that differ.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from parsimony_dagster.model.times import Micros
from parsimony_dagster.warehouse.batch import Batch

_HEAVY_ROW_BYTES = 256
_LIGHT_COLUMNS = 8


@dataclass
class Change:
    """Up to three temporary tables hold it.

    `_kept(n, row)` pairs rows that came again unchanged, `_passed(n)` has other arriving rows that are
    not written, and `_gone(row, answer, n)` the stored rows to remove, each with its successor if any.
    """

    batch: Batch
    scope: str = ""
    in_scope: dict[tuple[int, Micros], int] = field(default_factory=dict)  # by answer and span
    stored: Counter[int] = field(default_factory=Counter)  # the same, by answer
    kept: Counter[int] = field(default_factory=Counter)  # by load
    passed: Counter[int] = field(default_factory=Counter)  # by load
    repeats: Counter[int] = field(default_factory=Counter)  # by load; those passed for a twin in the answer
    updated: Counter[int] = field(default_factory=Counter)  # by load
    deleted: Counter[int] = field(default_factory=Counter)  # by answer
    is_all_kept: bool = False
    removes_whole_table: bool = False
    made: set[str] = field(default_factory=set)

    def add(self, name: str, query: str) -> None:
        action = f"INSERT INTO {name}" if name in self.made else f"CREATE OR REPLACE TEMP TABLE {name} AS"
        self.batch.session.run(f"{action} {query}")
        self.made.add(name)

    def _without(self, rows: str, *names: str) -> str:
        joins = " ".join(f"ANTI JOIN {name} USING (n)" for name in names if name in self.made)
        return f"(SELECT i.* FROM {rows} AS i {joins})"

    @property
    def candidates(self) -> str:
        """The arriving rows that were not passed over."""
        return self._without(self.batch.incoming, "_passed")

    @property
    def to_write(self) -> str:
        return self._without(self.batch.incoming, "_passed", "_kept")

    @property
    def removes_rows(self) -> bool:
        return bool(self.updated.total() + self.deleted.total())

    @property
    def rows_written(self) -> int:
        arrived = sum(answer.row_count for answer in self.batch.answers)
        return arrived - self.kept.total() - self.passed.total()

    def measure_scope(self) -> None:
        self.scope = self.batch.scope()
        sizes = self.batch.session.run(f"SELECT answer, since, count(*) FROM {self.scope} GROUP BY ALL")
        self.in_scope = {(answer, since): rows for answer, since, rows in sizes}
        for answer, _, rows in sizes:
            self.stored[answer] += rows

    def pass_over(self, query: str) -> None:
        self.add("_passed", f"SELECT DISTINCT n FROM {self._without(f'({query})', '_passed')}")

    def pass_over_outdated(self) -> None:
        batch = self.batch
        if batch.newer:
            self.pass_over(f"SELECT n FROM {batch.timed_incoming} AS i WHERE {batch.is_outdated('i')}")

    def pass_over_times(self, condition: str) -> None:
        """Leave alone the times, put in `_fuller`, that meet a condition on stored less arriving rows."""
        arriving = self.batch.timed_incoming
        self.batch.session.run(f"""
            CREATE OR REPLACE TEMP TABLE _fuller AS SELECT answer, moment FROM (
                SELECT answer, moment, 1 AS side FROM {self.scope}
                UNION ALL SELECT answer, moment, -1 FROM {arriving}
            ) GROUP BY answer, moment HAVING {condition}
        """)
        unmatched = "ANTI JOIN _kept USING (n)" if "_kept" in self.made else ""
        self.pass_over(f"SELECT n FROM {arriving} SEMI JOIN _fuller USING (answer, moment) {unmatched}")

    def match_by_value(self) -> None:
        """Pair equal rows one to one, for a table without a key."""
        batch = self.batch
        if not self.in_scope or self._differs_in_light_columns():
            return
        if self._is_same_in_order():
            self.is_all_kept = True
            return
        old, new = self._with_digests(batch.compared)
        digests = self._sorted_digests(old, new)
        if not _has_twins(digests):
            return
        # A join would pair each of many equal rows with each, so those are lined up instead.
        crowded = np.unique(digests[2:][digests[2:] == digests[:-2]])
        del digests
        batch.session.connection.register("_crowded", pa.table({"digest": crowded}))
        self.add(
            "_kept",
            f"""
            SELECT n, row FROM (FROM {old} ANTI JOIN _crowded USING (digest)) AS s JOIN {new} AS i
            ON s.digest = i.digest AND s.answer = i.answer AND {batch.equal(batch.compared)}
            """,
        )
        if len(crowded):
            self._line_up(*(f"{rows} SEMI JOIN _crowded USING (digest)" for rows in (old, new)))

    def _differs_in_light_columns(self) -> bool:
        """Whether a few short columns show that every row has changed, which spares reading the others."""
        batch = self.batch
        light = [
            column for column in batch.compared if batch.types[column] not in ("VARCHAR", "JSON", "BLOB")
        ]
        if batch.rows.row_bytes < _HEAVY_ROW_BYTES or not light:
            return False
        spread = light[:: math.ceil(len(light) / _LIGHT_COLUMNS)]
        return not _has_twins(self._sorted_digests(*self._with_digests(spread)))

    def _with_digests(self, columns: Sequence[str]) -> tuple[str, str]:
        """The stored rows that may stay, and the arriving ones."""
        digest = f"hash(answer::BIGINT, {self.batch.listed(columns) or 0}) AS digest"
        old = f"(SELECT *, {digest} FROM {self.scope} WHERE {self._may_stay})"
        return old, f"(SELECT *, {digest} FROM {self.candidates})"

    def _sorted_digests(self, old: str, new: str) -> NDArray[np.uint64]:
        """Those of both sides. NumPy sorts them in a fraction of the time and memory of a join."""
        most = self.stored.total() + sum(answer.row_count for answer in self.batch.answers)
        digests, filled = np.empty(most, np.uint64), 0
        both = self.batch.session.connection.sql(
            f"SELECT digest FROM {old} UNION ALL SELECT digest FROM {new}"
        )
        for piece in pa.RecordBatchReader.from_stream(both):
            digests[filled : filled + len(piece)] = piece["digest"].to_numpy()
            filled += len(piece)
        digests[:filled].sort()
        return digests[:filled]

    def _line_up(self, old: str, new: str) -> None:
        columns = ", ".join(["answer", *(self.batch.alias[column] for column in self.batch.compared)])
        self.add(
            "_kept",
            f"""
            SELECT unnest(numbers[:pairs]) AS n, unnest(stored[:pairs]) AS row FROM (
                SELECT list(n) FILTER (n IS NOT NULL) AS numbers,
                    list(row) FILTER (row IS NOT NULL) AS stored, least(count(n), count(row)) AS pairs
                FROM (
                    SELECT NULL::BIGINT AS n, row, {columns} FROM {old}
                    UNION ALL SELECT n, NULL, {columns} FROM {new}
                ) GROUP BY {columns}
            ) WHERE pairs > 0
            """,
        )

    @property
    def _may_stay(self) -> str:
        """A row from an earlier spelling of its member is written again, if the old one can then go."""
        return "true" if self.batch.table.is_append_only else "is_own"

    def _is_same_in_order(self) -> bool:
        """The usual unchanged answer, recognised without a join."""
        batch = self.batch
        is_as_long = all(self.stored[at] == answer.row_count for at, answer in enumerate(batch.answers))
        if not is_as_long or "_passed" in self.made:
            return False
        pairs = f"{self.scope} AS s POSITIONAL JOIN {batch.incoming} AS i"
        is_same = f"{self._may_stay} AND s.answer = i.answer AND {batch.equal(batch.compared)}"
        if len(batch.answers) == 1 and self._is_whole_table and set(batch.compared) <= set(batch.arrived):
            # DuckDB reads two bare tables side by side, but would first copy one of two queries.
            pairs = f"{batch.home} AS s({batch.listed(batch.types)}) POSITIONAL JOIN _rows AS i"
            is_same = batch.equal(batch.compared)
        return not batch.session.run(f"SELECT 1 FROM {pairs} WHERE NOT ({is_same}) LIMIT 1")

    @property
    def _is_whole_table(self) -> bool:
        """Whether the scope is every stored row, and each of them may stay."""
        return not self.batch.retired and self.stored.total() == self._table_rows

    @cached_property
    def _table_rows(self) -> int:
        return int(self.batch.session.value(f"SELECT count(*) FROM {self.batch.home}"))

    def remove_missing(self, answers: Collection[int]) -> None:
        """Remove the stored rows that these answers speak for and do not hold."""
        complete = {at for at in answers if self.stored[at]}
        if self.is_all_kept or not complete:
            return
        rows = sum(self.stored[at] for at in complete)
        if not self.made and rows == self._table_rows:
            self.removes_whole_table = True
            self.deleted.update({at: self.stored[at] for at in complete})
            return
        self.remove(f"FROM {self.scope} WHERE answer IN {sorted(complete)}")

    def remove(self, stored: str) -> None:
        """Of `stored`, the rows that no arriving row was matched with."""
        matched = [name for name in ("_kept", "_pairs") if name in self.made]
        joins = " ".join(f"ANTI JOIN {name} USING (row)" for name in matched)
        self.add("_gone", f"SELECT row, answer, NULL::BIGINT AS n FROM ({stored}) {joins}")

    def count(self) -> None:
        batch, session = self.batch, self.batch.session
        if self.is_all_kept:
            for answer, ids in zip(batch.answers, batch.load_ids, strict=True):
                self.kept.update({at: load.row_count for at, load in zip(ids, answer.loads, strict=True)})
        for name, counts in (("_kept", self.kept), ("_passed", self.passed)):
            if name in self.made:
                counts.update(
                    dict(session.run(f"SELECT {batch.load_of('n')}, count(*) FROM {name} GROUP BY 1"))
                )
        if "_gone" in self.made:
            for answer, load, rows, successors in session.run(
                f"SELECT answer, {batch.load_of('n')}, count(*), count(DISTINCT n) FROM _gone GROUP BY ALL"
            ):
                self.updated[load] += successors
                self.deleted[answer] += rows - successors

    def written(self, answer: int) -> int:
        ids = self.batch.load_ids[answer]
        return self.batch.answers[answer].row_count - sum(self.kept[at] + self.passed[at] for at in ids)


def _has_twins(ordered: NDArray[np.uint64]) -> bool:
    return bool((ordered[1:] == ordered[:-1]).any())
