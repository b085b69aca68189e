"""`history` with `valid_from`: versions are dated by the provider, and may come in any order.

A vintage that `deleted_when` flags is kept as a version of no length. No moment falls within it, but it
ends the version before, even one that arrives later.
"""

from collections.abc import Mapping
from functools import cached_property

from parsimony_dagster.model.errors import RowsRefusedError
from parsimony_dagster.model.loads import Effect
from parsimony_dagster.model.table import LOAD_ID
from parsimony_dagster.warehouse import sql
from parsimony_dagster.warehouse.change import Change
from parsimony_dagster.warehouse.modes.history import History
from parsimony_dagster.warehouse.modes.merge import Merge
from parsimony_dagster.warehouse.timeline import with_vintages


class Vintages(History):
    """`_older` has the arriving rows whose key has a later vintage, and `_ends` where each version ends."""

    @property
    def _key(self) -> str:
        return self.batch.listed(self.table.primary_key)

    @property
    def _same_key(self) -> str:
        return self.batch.equal(self.table.primary_key)

    @property
    def _moves_between_partitions(self) -> bool:
        return False  # the vintage says which row is the later

    @cached_property
    def ranked(self) -> tuple[str, str]:
        batch, column = self.batch, str(self.table.valid_from)
        if column not in batch.arrived or self.session.run(
            f"SELECT 1 FROM {batch.incoming} WHERE {batch.alias[column]} IS NULL LIMIT 1"
        ):
            raise RowsRefusedError(f"Each row needs a time in the valid_from column {column!r}.")
        return self._dated(batch.incoming), "vintage"

    def _dated(self, relation: str) -> str:
        batch, column = self.batch, str(self.table.valid_from)
        return with_vintages(self.session, self.table, relation, batch.alias[column], batch.types[column])

    def compare(self, change: Change) -> None:
        # By the history, since the table knows nothing of a key that was deleted.
        self.session.run(f"""
            CREATE OR REPLACE TEMP TABLE _older AS SELECT n FROM {self.ranked[0]} AS i
            SEMI JOIN {self._dated(self._versions)} AS s ON {self._same_key} AND s.vintage > i.vintage
        """)
        super().compare(change)
        change.pass_over("FROM _older")

    def _reasons_to_keep(self) -> list[str]:
        return [*super()._reasons_to_keep(), "i.n IN (FROM _older)"]

    def changes_anything(self, change: Change) -> bool:
        key = self._key
        touched = f"{self._versions} AS s SEMI JOIN _opening AS i ON {self._same_key}"
        self.session.run(f"""
            CREATE OR REPLACE TEMP TABLE _opening AS
            FROM ({self._unknown()} UNION ALL BY NAME {self._current(change)})
            QUALIFY row_number() OVER (PARTITION BY {key}, valid_from ORDER BY is_written DESC, n) = 1;
            CREATE OR REPLACE TEMP TABLE _closing AS {self._deleted_keys(change)};
            CREATE OR REPLACE TEMP TABLE _ends AS
            SELECT *, lead(starts) OVER (PARTITION BY {key} ORDER BY starts) AS ends FROM (
                SELECT {key}, _valid_from AS starts FROM {touched}
                UNION SELECT {key}, _valid_to FROM {touched} WHERE _valid_to IS NOT NULL
                UNION SELECT {key}, valid_from FROM _opening
            )
        """)
        return Merge.changes_anything(self, change) or bool(self.session.run("FROM _opening LIMIT 1"))

    def _unknown(self) -> str:
        """The arriving vintages that are new, or that differ from the version of the same time."""
        batch, arriving = self.batch, self.ranked[0]
        if batch.newer:
            arriving = f"(FROM {batch.timed(arriving)} AS i WHERE NOT {batch.is_outdated('i')})"
        return f"""
            SELECT i.* FROM (
                SELECT n, load, {batch.listed(batch.columns)}, {sql.moment("vintage")} AS valid_from,
                    {self.is_flagged} AS is_deletion, false AS is_written FROM {arriving}
            ) AS i ANTI JOIN {self._versions} AS s
            ON {batch.equal(batch.compared)} AND _valid_from = valid_from
            AND coalesce(_valid_to = _valid_from, false) = is_deletion
        """

    def _current(self, change: Change) -> str:
        """The rows that go into the table. One that comes back after its vintage ended is valid from now."""
        batch, vintage = self.batch, sql.moment("vintage")
        last = f"SELECT {self._key}, max(coalesce(_valid_to, _valid_from)) AS last FROM {self._versions}"
        return f"""
            SELECT n, load, {batch.listed(batch.columns, "i.")}, false AS is_deletion, true AS is_written,
                if(last > {vintage}, greatest(last, {sql.moment(batch.loaded_at)}), {vintage}) AS valid_from
            FROM {self._dated(change.to_write)} AS i LEFT JOIN ({last} GROUP BY ALL) AS s ON {self._same_key}
        """

    @property
    def _is_replaced(self) -> str:
        return f"EXISTS (FROM _opening AS i WHERE {self._has_key_of('i')} AND h._valid_from = valid_from)"

    @property
    def _is_cut_short_by_i(self) -> str:
        is_sooner = "i.ends < coalesce(h._valid_to, 'infinity')"
        return f"{self._has_key_of('i')} AND h._valid_from = i.starts AND {is_sooner}"

    @property
    def _altered_versions(self) -> str:
        is_cut_short = f"EXISTS (FROM _ends AS i WHERE {self._is_cut_short_by_i})"
        others = f"FROM {self._history} AS h WHERE {self._is_replaced} OR {is_cut_short}"
        return f"{super()._altered_versions} UNION {others}"

    def _write_versions(self) -> None:
        self.session.run(f"DELETE FROM {self._history} AS h WHERE {self._is_replaced}")
        self._end_versions("_ends", self._is_cut_short_by_i, "i.ends")
        self.session.run(f"""
            INSERT INTO {self._history} BY NAME
            SELECT {self.batch.named("i.")}, load AS {LOAD_ID}, valid_from AS _valid_from,
                if(is_deletion, valid_from, ends) AS _valid_to
            FROM _opening AS i JOIN _ends AS s ON {self._same_key} AND starts = valid_from
        """)
        self._close()

    def effects(self, change: Change, hashes: Mapping[int, int]) -> dict[int, Effect]:
        effects = super().effects(change, hashes)
        for load, repeats in change.repeats.items():  # each vintage of a key is a row of its own
            effects[load].row_count += repeats
        # An older vintage leaves the table as it is, but is a change all the same.
        for load, rows in self.session.run(f"""
            SELECT load, count(*) FROM _opening AS i ANTI JOIN _closing AS s
            ON {self._same_key} AND is_deletion WHERE NOT is_written GROUP BY 1
        """):
            effects[load].rows_inserted += rows
        return effects
