"""Share one pace among all threads and processes that call a provider.

The state is the times of recent requests, the limits that running assets declare, and the pause and
lower pace that a 429 brought. A `PaceStore` holds it.
"""

from collections.abc import Sequence

from parsimony_dagster.ingest.pace_store import PaceStore
from parsimony_dagster.model.rate_limit import RateLimit

# An asset's limit also binds the provider's other assets, for this long after its last request.
_LEASE_SECONDS = 60
_BELOW_OBSERVED = 0.9
# A 429 that follows hardly any requests says little about the provider's limit.
_FIRST_LEAST_PACE = 4.0
_FORGET_AFTER_RECOVERIES = 5
# One statement, since this is asked before every request.
_OVERVIEW = """
    SELECT coalesce((SELECT max(id) FROM requests), 0),
        coalesce((SELECT at FROM requests ORDER BY id DESC LIMIT 1), 0),
        (SELECT count(*) FROM pause), (SELECT count(*) FROM declared WHERE used_at > ?)
"""


class Pacer:
    def __init__(self, store: PaceStore, asset: str, limits: Sequence[RateLimit]) -> None:
        self._store, self._asset, self._own_limits = store, asset, set(limits)
        self.last_request: int | None = None
        with store.transaction() as now:
            store.run("DELETE FROM declared WHERE asset = ?", asset)
            for limit in self._own_limits:
                store.run(
                    "INSERT INTO declared VALUES (?, ?, ?, ?)", asset, limit.requests, limit.seconds, now
                )
            ((longest,),) = store.run("SELECT coalesce(max(seconds), 0) FROM declared")
            # Requests from the future mean that the clock was set back; they would stall every caller.
            store.run("DELETE FROM requests WHERE at < ? OR at > ?", now - max(3600, longest) - 1, now + 1)

    def close(self) -> None:
        self._store.close()

    def try_request(self) -> float:
        """Count one request and return 0, or return the seconds to wait before asking again."""
        store = self._store
        with store.transaction() as now:
            ((last_id, last_at, pauses, leases),) = store.run(_OVERVIEW, now - _LEASE_SECONDS)
            pause_ends, pace = self._pause(now) if pauses else (0, float("inf"))
            earliest = [pause_ends, last_at + 1 / pace]
            for limit in self._limits(now) if leases else self._own_limits:
                oldest = store.run("SELECT at FROM requests WHERE id = ?", last_id + 1 - limit.requests)
                earliest += [last_at + limit.spacing, *(at + limit.period for (at,) in oldest)]
            if (wait := max(earliest) - now) > 0:
                return wait
            self.last_request = last_id + 1
            store.run("INSERT INTO requests VALUES (?, ?)", self.last_request, now)
            if self._own_limits:
                store.run("UPDATE declared SET used_at = ? WHERE asset = ?", now, self._asset)
            return 0.0

    def left_late(self, request: int | None) -> None:
        """A counted request leaves only now, so its place in the allowance comes free later too."""
        with self._store.transaction() as now:
            self._store.run("UPDATE requests SET at = ? WHERE id = ?", now, request)

    def _limits(self, now: float) -> set[RateLimit]:
        leased = self._store.run(
            "SELECT requests, seconds FROM declared WHERE used_at > ?", now - _LEASE_SECONDS
        )
        return {RateLimit(*row) for row in leased} | self._own_limits

    def _pause(self, now: float) -> tuple[float, float]:
        """When the last pause ends, and the requests a second that it leaves us."""
        ((ends, pace, recovery),) = self._store.run("SELECT ends, pace, recovery FROM pause") or [(0, 0, 1)]
        recoveries = max(0.0, now - ends) / recovery
        # The pace lingers near what worked, then climbs fast in case the 429 was a fluke.
        return ends, pace * (1 + recoveries**3) if recoveries < _FORGET_AFTER_RECOVERIES else float("inf")

    def refused(self, retry_after: float) -> None:
        """Pause every caller, and set their pace just under what the provider had been accepting."""
        store = self._store
        with store.transaction() as now:
            ends, pace = self._pause(now)
            if now < ends:  # another request that was in flight when this pause began
                ((began, refused, least),) = store.run("SELECT began, refused, least_pace FROM pause")
            else:
                began, refused, least = now, 0, min(_FIRST_LEAST_PACE, pace / 2)
            span = max(retry_after, 1.0)
            ((sent,),) = store.run("SELECT count(*) FROM requests WHERE at > ?", began - span)
            pace = _BELOW_OBSERVED * max((sent - refused - 1) / span, least, 1 / 60)
            pause = began, max(ends, now + retry_after), refused + 1, least, pace, min(20 * span, 120)
            store.run("DELETE FROM pause")
            store.run("INSERT INTO pause VALUES (1, ?, ?, ?, ?, ?, ?)", *pause)
