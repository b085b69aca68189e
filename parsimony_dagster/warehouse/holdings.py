"""Where each member's stored rows lie in time, and what its latest rows are."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from parsimony_dagster.model.stored import OVERLAP_TIMES, ROUND_NUMBER, SMALL_MEMBER_ROWS, Held
from parsimony_dagster.model.table import LOAD_ID, Table
from parsimony_dagster.model.times import ALL_TIME, DAY, Micros, Span, from_micros, length, now
from parsimony_dagster.normalize.extent import row_digests
from parsimony_dagster.normalize.periods import has_zone, moments
from parsimony_dagster.warehouse import ledger, sql
from parsimony_dagster.warehouse.database import Session
from parsimony_dagster.warehouse.timeline import sorts_by_day, with_moments

_RECENT_ROWS = 120
_ENOUGH_TIMES = 30
_STEPS_BACK = (25, _RECENT_ROWS)  # a large member's revisions are followed through these times first


def rows_of(session: Session, table: Table, members: Collection[str], columns: str) -> str:
    """A relation of these members' stored rows: `columns` of `t`, and the member as `_member`."""
    home = session.name(table.schema, table.name)
    if not table.sliced_by:
        return f"(SELECT {columns}, '{{}}' AS _member FROM {home} AS t)"
    session.connection.register("_members", pa.table({"member": pa.array(list(members), pa.string())}))
    return f"""(
        SELECT {columns}, l.member AS _member FROM {home} AS t JOIN (
            SELECT load_id, member::VARCHAR AS member FROM {ledger.loads(session)}
            WHERE row_count > 0 AND member::VARCHAR IN (FROM _members)
        ) AS l ON t.{LOAD_ID} = l.load_id
    )"""


class Holdings:
    """Reads where members' stored rows lie in time."""

    def __init__(self, session: Session, table: Table, members: Collection[str]) -> None:
        self._session, self._table, self._members = session, table, members
        stored = session.columns(table.schema, table.name)
        self._kind = stored.get(table.time_column or "") if LOAD_ID in stored and members else None
        self._time = sql.name(table.time_column or "")
        self._known: list[pa.Table] = []

    def _times(self, members: Collection[str]) -> str:
        return rows_of(self._session, self._table, members, f"t.{self._time} AS time")

    def within(self, span: Span) -> dict[str, Held]:
        """Only the first and last time in `span`, for a range that a person chose."""
        if self._kind is None:
            return {}
        rows = with_moments(self._session, self._table, self._times(self._members), "time", self._kind, span)
        found = self._session.run(f"""
            SELECT _member, count(*), min(moment), max(moment) FROM {rows}
            WHERE moment >= {span[0]} AND moment < {span[1]} GROUP BY 1
        """)
        return {member: Held(count, first, [last]) for member, count, first, last in found}

    def recent(self) -> dict[str, Held]:
        if self._kind is None:
            return {}
        held = self._recent(self._members, distinct=False)
        # Members with many rows at each time show too few times among their latest rows.
        crowded = [
            m for m, own in held.items() if own.rows > _RECENT_ROWS and len(own.recent) < _ENOUGH_TIMES
        ]
        for member, own in self._recent(crowded, distinct=True).items() if crowded else ():
            held[member] = replace(own, rows=held[member].rows)
        return held

    def _recent(self, members: Collection[str], *, distinct: bool) -> dict[str, Held]:
        session, rows, present = self._session, self._times(members), now()
        is_past = "time IS NOT NULL"
        if sorts_by_day(
            session, session.name(self._table.schema, self._table.name), self._time, str(self._kind)
        ):
            is_past = f"time < '{from_micros(present + 2 * DAY).date()}'"
        found = session.arrow(f"""
            SELECT _member, count(*) AS size, min(time) AS earliest, max(time, {_RECENT_ROWS}) AS latest
            FROM (SELECT {"DISTINCT" if distinct else ""} * FROM {rows} WHERE {is_past}) GROUP BY 1
        """)
        values = pc.list_flatten(found["latest"])
        times, is_zoned = moments(values, self._table), has_zone(values)
        self._remember(values, times)
        ends = np.cumsum(np.asarray(pc.list_value_length(found["latest"]), dtype=np.int64))
        earliest = moments(found["earliest"], self._table).tolist()
        return {
            member: Held(size, first, sorted(set(own[own <= present].tolist())), is_zoned=is_zoned)
            for member, size, first, own in zip(
                found["_member"].to_pylist(),
                found["size"].to_pylist(),
                earliest,
                np.split(times, ends),
                strict=False,
            )
        }

    def _remember(self, values: pa.ChunkedArray, times: NDArray[np.int64]) -> None:
        """The stored value of each moment, by which its rows are found again."""
        self._known.append(pa.table({"value": values, "moment": times}))

    def with_digests(self, held: Mapping[str, Held], lookback: timedelta | None) -> dict[str, Held]:
        """Adds the digests of the rows that a call fetches again first."""
        wanted = {member: set(own.recent[-OVERLAP_TIMES - 1 :]) for member, own in held.items() if own.recent}
        for member, moments_wanted in wanted.items():
            if held[member].rows > SMALL_MEMBER_ROWS:
                moments_wanted.update(held[member].recent[-back:][0] for back in _STEPS_BACK)
        if not wanted:
            return dict(held)
        if lookback:
            for member, moment in self._first_within(held, length(lookback)).items():
                wanted[member].add(moment)
        held = dict(held)
        vouched = self._vouched_before_backfills(wanted)
        for member, before in self._latest_up_to(vouched).items():
            held[member] = replace(held[member], is_backfilled=True, before_backfill=before)
            if before is not None:
                wanted[member].add(before)
        pairs = [(member, moment) for member, times in wanted.items() for moment in times]
        connection = self._session.connection
        connection.register("_wanted", pa.table(list(zip(*pairs, strict=True)), names=["member", "moment"]))
        connection.register("_known", pa.concat_tables(self._known))
        rows = self._session.arrow(f"""
            SELECT t.*, w.moment AS _moment
            FROM {rows_of(self._session, self._table, wanted, "t.*")} AS t JOIN (
                SELECT DISTINCT member, moment, value FROM _wanted JOIN _known USING (moment)
            ) AS w ON t._member = w.member AND t.{self._time} = w.value
        """)
        digests: dict[str, dict[Micros, int]] = {member: {} for member in held}
        *columns, members, times_found = rows.columns
        stored = pa.table(columns, names=rows.column_names[:-2])
        for member, moment, digest in zip(
            members.to_pylist(), times_found.to_pylist(), row_digests(stored, self._table), strict=True
        ):
            digests[member][moment] = digests[member].get(moment, 0) + digest
        # A row that a backfill has revised already cannot show how far back the revision goes.
        for member, moment, load in zip(
            members.to_pylist(), times_found.to_pylist(), stored[LOAD_ID].to_pylist(), strict=True
        ):
            if held[member].before_backfill not in (None, moment) and (load or 0) > (vouched[member] or 0):
                digests[member].pop(moment, None)
        sizes = Counter(zip(members.to_pylist(), times_found.to_pylist(), strict=True))
        for member, own in held.items():
            # Were the overlap a round number of rows, a cap of that size would look like a quiet night.
            is_round = sum(sizes[member, time] for time in own.recent[-OVERLAP_TIMES:]) % ROUND_NUMBER == 0
            times = OVERLAP_TIMES + 1 if is_round else OVERLAP_TIMES
            held[member] = replace(own, digests=digests[member], overlap_times=times)
        return held

    def _vouched_before_backfills(self, members: Collection[str]) -> dict[str, int | None]:
        """For members that were backfilled since their last other load, that load."""
        session, table = self._session, self._table
        if not table.has_time_partitions:
            return {}
        is_backfill = "purpose != 'update' AND NOT is_whole"
        found = session.run(f"""
            SELECT member::VARCHAR, max(load_id) FILTER (NOT ({is_backfill}))
            FROM {ledger.lines_in_force(session, table)} WHERE is_last_page AND outcome = 'loaded'
            GROUP BY 1 HAVING arg_max({is_backfill}, requested_at) AND count(DISTINCT origin) > 1
        """)
        return {member: load for member, load in found if member in members}

    def _latest_up_to(self, loads: Mapping[str, int | None]) -> dict[str, Micros | None]:
        """Each member's latest time whose rows are from its load in `loads`, or from an earlier one."""
        session, table = self._session, self._table
        if not loads:
            return {}
        last = pa.table({"_member": list(loads), "last_load": pa.array(loads.values(), pa.int64())})
        session.connection.register("_vouched", last)
        rows = rows_of(session, table, loads, f"t.{self._time} AS time, t.{LOAD_ID} AS load_id")
        others = f"(FROM {rows} JOIN _vouched USING (_member) WHERE load_id <= last_load)"
        found = session.arrow(f"""
            SELECT _member, arg_max(time, moment) AS value, max(moment) AS moment
            FROM {with_moments(session, table, others, "time", str(self._kind))}
            WHERE moment <= {now()} GROUP BY 1
        """)
        return {**dict.fromkeys(loads), **self._remembered(found)}

    def _remembered(self, found: pa.Table) -> dict[str, Micros]:
        self._remember(found["value"], np.asarray(found["moment"], dtype=np.int64))
        return dict(zip(found["_member"].to_pylist(), found["moment"].to_pylist(), strict=True))

    def _first_within(self, held: Mapping[str, Held], lookback: Micros) -> dict[str, Micros]:
        """Each member's oldest stored time that is within `lookback` of its latest."""
        starts = {member: own.recent[-1] - lookback for member, own in held.items() if own.recent}
        near = (min(starts.values()), ALL_TIME[1])
        rows = with_moments(self._session, self._table, self._times(starts), "time", str(self._kind), near)
        self._session.connection.register(
            "_starts", pa.table({"_member": list(starts), "since": list(starts.values())})
        )
        found = self._session.arrow(f"""
            SELECT _member, arg_min(time, moment) AS value, min(moment) AS moment
            FROM {rows} JOIN _starts USING (_member) WHERE moment >= since GROUP BY 1
        """)
        return self._remembered(found)
