"""What the warehouse knows of a member, for planning its call and judging its health."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import sub

from parsimony_dagster.model.times import Micros

OVERLAP_TIMES = 5
ROUND_NUMBER = 50  # providers cap their answers at a multiple of this
SMALL_MEMBER_ROWS = 100_000


@dataclass(frozen=True)
class Past:
    """A member's lines in the ledger."""

    last_succeeded: bool | None = None
    version: str | None = None
    cursor: str | None = None
    params_changed: bool = False
    question_changed: bool = False
    has_undo_gap: bool = False
    whole_at: Micros | None = None  # when it was last asked from its beginning, or else first asked
    updated_since_whole: bool = False
    most_pages: int = 1
    largest_answer: int = 0
    answered_until: Micros | None = None  # without a break, from the table's first partition


@dataclass(frozen=True)
class Held:
    """A member's stored rows. Times in the future are left out, or they would hide all before them."""

    rows: int = 0
    earliest: Micros | None = None
    recent: Sequence[Micros] = ()  # the latest distinct times, in order
    digests: Mapping[Micros, int] = field(default_factory=dict)
    overlap_times: int = OVERLAP_TIMES  # how many of the latest are fetched again
    is_zoned: bool = False
    is_backfilled: bool = False  # since its last scheduled load, so its latest rows vouch for no older ones
    before_backfill: Micros | None = None  # then, the latest time whose rows are from before that

    @property
    def latest(self) -> Micros | None:
        return self.recent[-1] if self.recent else None

    @property
    def gaps(self) -> list[Micros]:
        """Between the recent times, shortest first."""
        return sorted(map(sub, self.recent[1:], self.recent))


@dataclass(frozen=True)
class Signs:
    """What the ledger says of a member's health."""

    empty_runs: int = 0  # in a row, up to now
    empty_start: Micros | None = None  # of what the last of them asked for
    empty_end: Micros | None = None
    asked_for: Micros = 0  # the time that they span
    is_expected_empty: bool = False
    usual_age: Micros | None = None  # of the newest row, just before a newer one arrives
    changed_at: Micros | None = None
    gaps: Sequence[str] = ()
    lost_columns: Sequence[str] = ()
    new_columns: Sequence[str] = ()
