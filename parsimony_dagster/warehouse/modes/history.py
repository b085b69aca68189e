"""`history`: a merge that keeps every version of each row in `<table>_history`."""

from functools import cached_property

from parsimony_dagster.model.table import LOAD_ID, Table
from parsimony_dagster.warehouse import keeping, ledger, sql
from parsimony_dagster.warehouse.change import Change
from parsimony_dagster.warehouse.database import Session
from parsimony_dagster.warehouse.modes.merge import Merge


def start_history(session: Session, table: Table) -> None:
    """Create the history table, with any rows already there as their first versions."""
    history = session.name(table.schema, table.history_name)
    # The macro outlives renames of the file, unless the bare name would be ambiguous.
    is_ambiguous = table.schema.lower() == session.catalog.lower()
    session.run(f"""
        CREATE TABLE {history} AS
        SELECT t.*, l.loaded_at AS _valid_from, NULL::TIMESTAMPTZ AS _valid_to
        FROM {session.name(table.schema, table.name)} AS t
        LEFT JOIN {ledger.loads(session)} AS l ON l.load_id = t.{LOAD_ID};
        CREATE OR REPLACE MACRO {session.name(table.schema, f"{table.name}_as_of")}(_moment) AS TABLE
        SELECT * EXCLUDE (_valid_from, _valid_to)
        FROM {history if is_ambiguous else sql.name(table.schema, table.history_name)}
        WHERE _valid_from <= _moment::TIMESTAMPTZ AND (_valid_to IS NULL OR _valid_to > _moment::TIMESTAMPTZ)
    """)


class History(Merge):
    """`_opening` holds the versions to add, and `_closing` the keys whose open version ends now."""

    @cached_property
    def _history(self) -> str:
        return self.session.name(self.table.schema, self.table.history_name)

    @cached_property
    def _versions(self) -> str:
        columns = ", ".join(f"{sql.name(c)} AS {self.batch.alias[c]}" for c in self.batch.columns)
        return f"(SELECT {columns}, _valid_from, _valid_to FROM {self._history})"

    def _has_key_of(self, other: str) -> str:
        """Joins the history table, as `h`, to a relation with aliases."""
        return " AND ".join(
            f"h.{sql.name(part)} IS NOT DISTINCT FROM {other}.{self.batch.alias[part]}"
            for part in self.table.primary_key
        )

    def changes_anything(self, change: Change) -> bool:
        if not super().changes_anything(change):
            return False
        batch = self.batch
        # A row that is written again, under a new spelling of its member, has its version already.
        self.session.run(f"""
            CREATE OR REPLACE TEMP TABLE _opening AS SELECT i.* FROM {change.to_write} AS i
            ANTI JOIN (FROM {self._versions} WHERE _valid_to IS NULL) AS s ON {batch.equal(batch.compared)}
        """)
        # A row that is new to the table may have an open version too, if someone deleted it by hand.
        self.session.run(f"""
            CREATE OR REPLACE TEMP TABLE _closing AS
            SELECT {batch.listed(self.table.primary_key)} FROM _opening UNION {self._deleted_keys(change)}
        """)
        return True

    def _deleted_keys(self, change: Change) -> str:
        batch, key = self.batch, self.batch.listed(self.table.primary_key)
        if not change.deleted.total():
            return f"SELECT {key} FROM {batch.stored} WHERE false"
        same_key = batch.equal(self.table.primary_key)
        deleted = f"(FROM {batch.stored} WHERE row IN (SELECT row FROM _gone WHERE n IS NULL))"
        # A key stays if it stood twice, as after an insert by hand.
        twins = (
            f"(FROM {batch.stored} AS s SEMI JOIN {deleted} AS i ON {same_key} ANTI JOIN _gone USING (row))"
        )
        return f"SELECT {key} FROM {deleted} AS s ANTI JOIN {twins} AS i ON {same_key}"

    @property
    def _altered_versions(self) -> str:
        """The stored versions that the write changes."""
        closing = f"SEMI JOIN _closing AS i ON {self._has_key_of('i')}"
        return f"FROM {self._history} AS h {closing} WHERE _valid_to IS NULL"

    def keep_removed(self, change: Change) -> None:
        super().keep_removed(change)
        if not self.batch.is_new_table:
            keeping.keep(self.batch, keeping.VERSIONS, self._altered_versions)

    def write(self, change: Change) -> None:
        super().write(change)
        self._write_versions()

    def _write_versions(self) -> None:
        batch = self.batch
        self._close()
        self.session.run(f"""
            INSERT INTO {self._history} BY NAME
            SELECT {batch.named()}, load AS {LOAD_ID}, {sql.moment(batch.loaded_at)} AS _valid_from
            FROM _opening
        """)

    def _close(self) -> None:
        # A provider's vintage may lie in the future.
        end = f"greatest(_valid_from, {sql.moment(self.batch.loaded_at)})"
        self._end_versions("_closing", f"_valid_to IS NULL AND {self._has_key_of('i')}", end)

    def _end_versions(self, source: str, match: str, end: str) -> None:
        """Of those, `h`, that `match` a row `i` of `source`."""
        # In the stored order: DuckDB takes thirty times as long over scattered updates.
        self.session.run(f"""
            CREATE OR REPLACE TEMP TABLE _ending AS
            SELECT i.* FROM {self._history} AS h JOIN {source} AS i ON {match} ORDER BY h.rowid;
            UPDATE {self._history} AS h SET _valid_to = {end} FROM _ending AS i WHERE {match}
        """)
