"""The steps that every mode takes: work out the change, pass the guards, keep what is removed, write."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from parsimony_dagster.model.loads import Effect, Gap
from parsimony_dagster.model.table import LOAD_ID
from parsimony_dagster.warehouse import content, guards, keeping, sql
from parsimony_dagster.warehouse.batch import Batch
from parsimony_dagster.warehouse.change import Change


class Strategy(ABC):
    def __init__(self, batch: Batch) -> None:
        self.batch, self.session, self.table = batch, batch.session, batch.table
        self.gaps: dict[int, Gap] = {}  # by answer; those that only the stored rows reveal

    @abstractmethod
    def compare(self, change: Change) -> None:
        """Say which arriving rows are written, and which stored rows go."""

    def apply(self) -> dict[int, Effect]:
        with content.hashing(self.batch) as hashes:
            change = self._work_out()
            guards.refuse_other_columns(change)
            guards.refuse_shrinking(change)
            if self.changes_anything(change):
                self.keep_removed(change)
                self.write(change)
            return self.effects(change, hashes(change))

    def changes_anything(self, change: Change) -> bool:
        return bool(change.removes_rows or change.rows_written)

    def complete(self) -> list[int]:
        """The answers in which a missing row means that the provider no longer has it."""
        return [at for at, answer in enumerate(self.batch.answers) if answer.gap is None]

    def _work_out(self) -> Change:
        batch = self.batch
        batch.register()
        batch.overwriting = {at for at in self.complete() if batch.answers[at].purpose == "full refresh"}
        change = self._compared()
        contradicting = [at for at in self.complete() if self._contradicts(change, at)]
        other_data = {at for at in contradicting if batch.answers[at].purpose == "new question"}
        keeping_the_rest = set(self.complete()) - other_data - batch.overwriting
        self.gaps = guards.emptied(change, keeping_the_rest)
        self.gaps |= guards.spliced(change, keeping_the_rest.intersection(contradicting))
        if other_data:
            batch.overwriting |= other_data
            return self._compared()
        return change

    def _compared(self) -> Change:
        change = Change(self.batch)
        self.compare(change)
        change.count()
        return change

    def _contradicts(self, change: Change, at: int) -> bool:
        """Whether an answer for all of a member differs from most of the rows that it has in common."""
        answer, ids = self.batch.answers[at], self.batch.load_ids[at]
        if self.batch.is_new_table or not answer.is_whole or at in self.batch.newer:
            return False
        same = sum(change.kept[load] for load in ids)
        if self.table.time_column is None:
            return sum(change.updated[load] for load in ids) > same
        if not change.stored[at]:  # nothing shows that the stored rows are the same data
            return answer.purpose == "new question"
        return 2 * same < change.stored[at]

    def keep_removed(self, change: Change) -> None:
        batch = self.batch
        keeping.note_change(batch, change.rows_written)
        if change.removes_rows and not change.removes_whole_table:
            rows = f"{batch.stored} SEMI JOIN _gone USING (row)"
            keeping.keep(batch, keeping.ROWS, f"SELECT {batch.named()}, load AS {LOAD_ID} FROM {rows}")

    def write(self, change: Change) -> None:
        batch = self.batch
        if change.removes_whole_table:
            keeping.empty_table(batch, change.deleted.total())
        elif change.removes_rows:
            with self._rowid_in_view():
                self.session.run(f"DELETE FROM {batch.home} WHERE rowid IN (SELECT row FROM _gone)")
        if change.rows_written:
            rows = f"SELECT {batch.named()}, load AS {LOAD_ID} FROM {change.to_write}"
            self.session.run(f"INSERT INTO {batch.home} BY NAME {rows}")

    @contextmanager
    def _rowid_in_view(self) -> Iterator[None]:
        """A column called rowid hides DuckDB's own, so it steps aside."""
        hiding = [sql.name(column) for column in self.batch.columns if column.lower() == "rowid"]
        for column in hiding:
            self.session.run(f"ALTER TABLE {self.batch.home} RENAME {column} TO _parsimony_rowid")
        yield
        for column in hiding:
            self.session.run(f"ALTER TABLE {self.batch.home} RENAME _parsimony_rowid TO {column}")

    def effects(self, change: Change, hashes: Mapping[int, int]) -> dict[int, Effect]:
        batch, effects = self.batch, {}
        for position, (answer, ids) in enumerate(zip(batch.answers, batch.load_ids, strict=True)):
            for at, load in zip(ids, answer.loads, strict=True):
                written = load.row_count - change.kept[at] - change.passed[at]
                effects[at] = Effect(
                    row_count=load.row_count - change.repeats[at],
                    rows_inserted=written - change.updated[at],
                    rows_updated=change.updated[at],
                    rows_unchanged=change.kept[at],
                    content_hash=f"{hashes.get(at, 0) % 2**64:016x}",
                )
            effects[ids[-1]].rows_deleted = change.deleted[position]
        return effects
