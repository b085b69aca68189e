"""The first stage: from an asset, its members and what is stored, to the calls that a run makes."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property

from parsimony_dagster.ingest.bounds import stretches
from parsimony_dagster.ingest.ingestion import Ingestion
from parsimony_dagster.ingest.members import Member
from parsimony_dagster.model.calls import Call, Overlap, Plan, Purpose, Run
from parsimony_dagster.model.loads import Answer
from parsimony_dagster.model.stored import OVERLAP_TIMES, SMALL_MEMBER_ROWS, Held, Past
from parsimony_dagster.model.times import Micros, Span, length, now, period_of
from parsimony_dagster.model.values import member_id

DEFAULT_RECHECK = timedelta(days=30)
_NEW, _EMPTY = Past(), Held()


@dataclass(frozen=True)
class Stored:
    """What the warehouse says, by member."""

    pasts: Mapping[str, Past] = field(default_factory=dict)
    held: Mapping[str, Held] = field(default_factory=dict)
    settled: Sequence[Answer] = ()  # by the attempts that the run resumes
    beginning: Micros | None = None  # of the partitions that the table covers


@dataclass(frozen=True)
class Planner:
    ingestion: Ingestion
    run: Run
    stored: Stored
    calendar: Sequence[Span] = ()  # the run's partitions and, if it catches up, all before them

    def plan(self, members: Sequence[Member], all_members: Sequence[Member]) -> Plan:
        """`members` are those that the run is about, of all that the asset has."""
        due = [member for member in members if self.is_due(member)]
        calls = [call for member in due for call in self._calls(member)]
        return Plan(
            run=self.run,
            calls=calls,
            calendar=self.calendar,
            members=[member.id for member in members],
            retired=self._retired(all_members),
            resumed=len({answer.id for answer in self.stored.settled}),
            unchanged=sum(not self.is_due(m) and m.id not in self._settled for m in members),
        )

    def is_due(self, member: Member) -> bool:
        """False for a member whose listed version is the one that was loaded."""
        past = self.stored.pasts.get(member.id, _NEW)
        if member.version is None or member.version != past.version or not past.last_succeeded:
            return True
        if self.run.full_refresh or self.run.members or past.has_undo_gap:
            return True
        # A new version may have brought a correction to old rows beside its new ones.
        return past.updated_since_whole and self._is_recheck_time(past)

    def _retired(self, members: Sequence[Member]) -> list[str]:
        parameter, present = self.ingestion.partition_param, {member.id for member in members}
        others = [member for member in self.stored.pasts if member not in present]
        if parameter and members:  # members of other partitions are not retired
            own = {parameter: members[0].arguments[parameter]}
            others = [member for member in others if member_id(json.loads(member) | own) not in present]
        return others

    @cached_property
    def _settled(self) -> dict[str, list[Span]]:
        spans: dict[str, list[Span]] = {}
        for answer in self.stored.settled:
            spans.setdefault(answer.member, []).append(answer.reach)
        return spans

    @cached_property
    def _starts(self) -> list[Micros]:
        return [start for start, _ in self.calendar]

    def _calls(self, member: Member) -> Iterator[Call]:
        past, held = self.stored.pasts.get(member.id, _NEW), self.stored.held.get(member.id, _EMPTY)
        call = Call(
            member.arguments,
            is_whole=True,
            purpose=self._purpose(past),
            version=member.version,
            version_changed=None not in (member.version, past.version) and member.version != past.version,
            last_succeeded=past.last_succeeded,
        )
        if member.periods and not self.run.catches_up:
            yield from self._as_chosen(call, member, past, held)
        elif member.id in self._settled:
            return
        elif member.periods:
            yield from self._catching_up(call, member, past, held)
        elif not (self.ingestion.window or self.ingestion.cursor):
            yield call
        elif reason := self._why_from_the_beginning(past, held):
            yield self._with_overlap(replace(call, reason=reason), past, held)
        elif self.ingestion.cursor:
            yield replace(call, cursor=past.cursor, is_whole=past.cursor is None)
        else:
            start = self._overlap_start(held)
            yield self._with_overlap(replace(call, start=start, is_whole=start is None), past, held)

    def _purpose(self, past: Past) -> Purpose:
        if self.run.full_refresh:
            return "full refresh"
        # Each run's rows stand for themselves in a table that only collects them.
        only_collects = self.ingestion.table.is_append_only and not self.ingestion.window
        return "new question" if past.question_changed and not only_collects else "update"

    def _why_from_the_beginning(self, past: Past, held: Held) -> str | None:
        if self.run.full_refresh:
            return "a full refresh"
        if past.params_changed:
            return "params or a bound argument changed"
        if past.has_undo_gap:
            return "an earlier run was undone"
        if held.rows or past.cursor:
            is_due = self._is_recheck_time(past) and (self._is_recheck_chosen or self._is_small(past, held))
            return "recheck_after has passed" if is_due else None
        return None

    @property
    def _is_recheck_chosen(self) -> bool:
        return self.ingestion.recheck_after != "auto"

    def _is_recheck_time(self, past: Past) -> bool:
        after = DEFAULT_RECHECK if self.ingestion.recheck_after == "auto" else self.ingestion.recheck_after
        if after is None or past.whole_at is None or self.ingestion.table.is_append_only:
            return False
        if not (self.ingestion.window or self._is_recheck_chosen):
            return False
        # A little early, or a tick that starts a second sooner than last time would put it off a day.
        return now() - past.whole_at >= 0.99 * length(after)

    def _is_small(self, past: Past, held: Held) -> bool:
        """Whether all of the member comes in one call."""
        window = self.ingestion.window
        if (
            window
            and window.max_span
            and self.calendar[-1][1] - self.calendar[0][0] > length(window.max_span)
        ):
            return False
        is_paged = self.ingestion.pages and past.most_pages > 2  # numbered pages end with an empty one
        return held.rows <= SMALL_MEMBER_ROWS and not is_paged

    def _overlap_start(self, held: Held) -> Micros | None:
        if held.latest is None:
            return None
        lookback = self.ingestion.window.lookback if self.ingestion.window else None
        return held.recent[-held.overlap_times :][0] if lookback is None else held.latest - length(lookback)

    def _as_chosen(self, call: Call, member: Member, past: Past, held: Held) -> Iterator[Call]:
        """A range that a person chose, less the partitions that are settled."""
        done: set[Micros] = set()
        for start, end in self._settled.get(member.id, ()):
            done.update(self._starts[bisect_left(self._starts, start) : bisect_left(self._starts, end)])
        left = [period for period in member.periods if period[0] not in done] if done else member.periods
        for start, end in stretches(left, self.calendar, self.ingestion):
            is_whole = self.run.reaches_present and (start, end) == (
                self.stored.beginning,
                self.calendar[-1][1],
            )
            purpose = call.purpose if is_whole or self.run.full_refresh else "backfill"
            ranged = replace(call, start=start, end=end, is_whole=is_whole, purpose=purpose)
            yield self._with_overlap(ranged, past, held)

    def _catching_up(self, call: Call, member: Member, past: Past, held: Held) -> Iterator[Call]:
        """From where the member's stored rows leave off, to the end of the run's partitions."""
        beginning, own_start, end = self.calendar[0][0], member.periods[0][0], member.periods[-1][1]
        answered = beginning if past.answered_until is None else past.answered_until
        covers_all_rows = held.latest is None or held.latest < end
        reason = self._why_from_the_beginning(past, held) if covers_all_rows else None
        is_silent = reason is None and self._is_silent(held, own_start)
        if reason or held.latest is None:
            start = beginning
        elif self.ingestion.table.is_append_only:
            start = period_of(held.latest, self.calendar)[1]
        else:
            start = min(own_start, self._overlap_in_one_call(held, end))
        if (vouched := self._before_backfills(past, held)) is not None and vouched < start:
            start, reason, is_silent = vouched, "joining a backfill to the rows before it", False
        if answered < min(start, end):
            start = period_of(answered, self.calendar)[0]
        if start >= end:
            return
        if answered < own_start and not reason:
            reason = "catching up with earlier partitions"
        is_whole = start == beginning and covers_all_rows
        caught_up = replace(
            call,
            start=start,
            end=end,
            beginning=beginning,
            is_whole=is_whole,
            purpose=call.purpose if is_whole or self.run.full_refresh else "update",
            reason=reason,
            silent_until=answered if is_silent else None,
        )
        yield self._with_overlap(caught_up, past, held)

    def _before_backfills(self, past: Past, held: Held) -> Micros | None:
        """A backfill of the latest partitions would otherwise hide a rebase, or late rows before it."""
        if held.before_backfill is not None:
            overlap = [time for time in held.recent if time < held.before_backfill][1 - OVERLAP_TIMES :]
            return period_of(min([*overlap, held.before_backfill]), self.calendar)[0]
        return self.calendar[0][0] if held.is_backfilled and self._is_small(past, held) else None

    def _is_silent(self, held: Held, own_start: Micros) -> bool:
        """Whether the time since the member's last row has grown beyond any overlap."""
        lookback = (self.ingestion.window and self.ingestion.window.lookback) or timedelta(0)
        return held.latest is None or own_start - period_of(held.latest, self.calendar)[1] > length(lookback)

    def _overlap_in_one_call(self, held: Held, end: Micros) -> Micros:
        """The default overlap gives way where it would take a second call of max_span."""
        window, start = self.ingestion.window, self._overlap_start(held) or 0
        if window and window.max_span and window.lookback is None:
            fitting = bisect_left(self._starts, end - length(window.max_span))
            start = min(max(start, self._starts[min(fitting, len(self._starts) - 1)]), held.recent[-1])
        return period_of(start, self.calendar)[0]

    def _with_overlap(self, call: Call, past: Past, held: Held) -> Call:
        table, gaps = self.ingestion.table, held.gaps
        overlap = Overlap(
            usual_gap=gaps[(len(gaps) - 1) // 2] if gaps else None,
            longest_gap=gaps[-1] if gaps else None,
            largest_answer=past.largest_answer,
            is_zoned=held.is_zoned,
        )
        starts_over = call.purpose in ("new question", "full refresh")
        if starts_over or table.rows_move_in_time or table.is_append_only:
            return replace(call, overlap=overlap)
        further_back: list[Micros | None] = []
        if held.digests and call.start is not None and not call.is_whole:
            if held.rows > SMALL_MEMBER_ROWS:
                before = min(call.start, held.recent[-OVERLAP_TIMES - 1 :][0])
                further_back += sorted((time for time in held.digests if time < before), reverse=True)
            further_back.append(None)
        known = replace(
            overlap,
            earliest=held.earliest,
            latest=held.latest,
            digests=held.digests,
            further_back=further_back,
        )
        return replace(call, overlap=known)
