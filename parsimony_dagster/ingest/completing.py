"""The rules that make an answer complete: cut ones are continued, and revisions are followed back."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from parsimony_dagster.ingest.asking import Asker, Exchange, Question
from parsimony_dagster.ingest.bounds import start_as_asked, stretches
from parsimony_dagster.model.loads import Gap
from parsimony_dagster.model.stored import ROUND_NUMBER
from parsimony_dagster.model.times import ALL_TIME, DAY, Micros, Span, between, merged, now, period_of
from parsimony_dagster.normalize.extent import Extent

_PROBED_STRETCHES = 2  # at each end of a silent member's span
_LONG_WEEKEND = 4 * DAY
_MONTH = 28 * DAY
_CUT_SHORT = "the answer before looked cut short"
_REVISED = "the oldest row that was fetched again had changed"
_NEW_VERSION = "the listed version changed, but the latest rows did not"


class Completer:
    """Asks for one slice of a windowed asset until its answer is whole, or `gap` says why it is not."""

    def __init__(self, asker: Asker) -> None:
        self._asker, self._call, self._overlap = asker, asker.call, asker.call.overlap
        self._table, self._calendar = asker.ingestion.table, asker.calendar
        self.start, self.is_whole = asker.call.start, asker.call.is_whole
        self.gap: Gap | None = None

    def complete(self) -> Exchange[None]:
        pieces = self._asker.pieces
        yield from self._ask_from(self.start, self._call.reason, self._call.silent_until)
        steps = list(self._overlap.further_back)
        while steps and (reason := self._why_further_back()):
            step = steps.pop(0) if reason == _REVISED else None
            start = self._call.beginning if step is None else period_of(step, self._calendar)[0]
            before, self.gap = len(pieces), None
            yield from self._ask_from(start, reason, None)
            if not any(piece.load.row_count for piece in pieces[before:]):
                unchecked = self._overlap.earliest or 0, self.start or 0
                self.gap = Gap(unchecked, "its latest rows were revised, but the earlier ones did not come")
                return
            self._asker.discard(range(before))
            self.start, self.is_whole = start, step is None
            if step is None:
                return

    def spans(self) -> list[Span]:
        """The times that the rows speak for. A provider may keep less history than we do."""
        if self._calendar:
            starts = {start for piece in self._asker.pieces for start in piece.load.period_rows}
            asked_from, _ = between(self.start, None)
            spans = [period_of(start, self._calendar) for start in sorted(starts) if start >= asked_from]
        else:
            extents = self._extents()
            strays = [(stray, stray + 1) for extent in extents for stray in extent.strays]
            last = max(extents, key=lambda extent: extent.last, default=None)
            dense = [(min(extent.first for extent in extents), last.last + self._reach(last))] if last else []
            spans = merged([*dense, *strays])
        return spans or [(self.start or 0, self.start or 0)]

    def _extents(self, positions: Sequence[int] | None = None) -> list[Extent]:
        pieces = self._asker.pieces
        chosen = pieces if positions is None else [pieces[position] for position in positions]
        return [piece.extent for piece in chosen if piece.extent]

    def _reach(self, extent: Extent) -> Micros:
        """How long a row stands for, so that a day's final bar replaces the one from its afternoon."""
        step = min(filter(None, [extent.least_gap, self._overlap.usual_gap]), default=1)
        return step - 3 * DAY if step >= _MONTH else step  # the next month may be shorter

    def _ask_from(
        self, start: Micros | None, reason: str | None, silent_until: Micros | None
    ) -> Exchange[None]:
        ingestion, end = self._asker.ingestion, self._call.end
        # A merge takes a revised row however old it is, unless a person chose the range.
        earliest = self._call.beginning if self._calendar else ALL_TIME[0]
        kept_from = earliest if self._table.is_merged else None
        if start is None or end is None:
            wanted = between(None if start is None else start_as_asked(ingestion, start), None)
            yield from self._ask_whole(Question(start, None, wanted, kept_from, reason))
            return
        periods = self._calendar[bisect_left(self._calendar, (start,)) : bisect_left(self._calendar, (end,))]
        first, *rest = stretches(periods, periods, ingestion)
        questions = [Question(*first, first, kept_from, reason)]
        questions += [
            Question(*span, span, reason=reason or "the span is longer than max_span") for span in rest
        ]
        inner = [] if silent_until is None else questions[_PROBED_STRETCHES:-_PROBED_STRETCHES]
        middle = [question for question in inner if question.wanted[1] <= (silent_until or 0)]
        del questions[_PROBED_STRETCHES : _PROBED_STRETCHES + len(middle)]
        for question in questions:
            yield from self._ask_whole(question)
        if middle and self._has_new_rows():
            for question in middle:
                yield from self._ask_whole(replace(question, reason="a silent member has rows again"))

    def _has_new_rows(self) -> bool:
        latest = self._overlap.latest
        return any(latest is None or extent.latest > latest for extent in self._extents())

    def _ask_whole(self, question: Question) -> Exchange[None]:
        positions = yield from self._asker.ask(question)
        if self._asker.ingestion.pages or not self._extents(positions):  # pages end only when all has come
            return
        has_grown = yield from self._complete_end(question, positions[0])
        yield from self._complete_start(question, positions[0], is_oldest_first=has_grown)

    def _complete_end(self, question: Question, position: int) -> Exchange[bool]:
        asker, has_grown = self._asker, False
        while (extent := asker.pieces[position].extent) and self._stops_early(position, question):
            rest = Question(extent.last, question.end, (extent.last, question.wanted[1]), reason=_CUT_SHORT)
            if asker.bounds(rest) != asker.bounds(question):
                (following,) = yield from asker.ask(rest)
                more = asker.pieces[following].extent
                if more and more.latest > extent.latest:
                    asker.narrow(position, (ALL_TIME[0], more.earliest))
                    question, position, has_grown = rest, following, True
                    continue
                is_cut_again = asker.pieces[following].received >= asker.pieces[position].received
                if more and not is_cut_again and extent.earliest < more.earliest <= extent.last:
                    asker.narrow(position, (ALL_TIME[0], more.earliest))  # it has all rows of the last time
                else:
                    asker.discard([following])
                if not (
                    self._misses_stored_end(extent, question) or (is_cut_again and self._is_round(position))
                ):
                    break
            latest = self._overlap.latest if self._misses_stored_end(extent, question) else None
            self._note_gap(
                extent.last if latest is None else latest,
                f"an answer stopped at {self._table.time_label(extent.last)}, and the rest did not come",
            )
            break
        return has_grown

    def _is_round(self, position: int) -> bool:
        return self._asker.pieces[position].received % ROUND_NUMBER == 0

    def _stops_early(self, position: int, question: Question) -> bool:
        piece, overlap = self._asker.pieces[position], self._overlap
        extent = piece.extent
        assert extent is not None
        if self._misses_stored_end(extent, question):
            return True
        next_time = extent.last + (extent.usual_gap or overlap.usual_gap or DAY)
        is_short = extent.is_thin_at_last or next_time < min(question.wanted[1], now())
        # From a provider that has given more at once, a usual night's round number is chance.
        is_usual = question.reason is None and self._is_usual_night(extent)
        is_chance = is_usual and piece.received < overlap.largest_answer
        return self._is_round(position) and is_short and not is_chance

    def _is_usual_night(self, extent: Extent) -> bool:
        """Whether an answer has nothing new, or one new time with as many rows as the one before."""
        latest = self._overlap.latest
        if latest is None or extent.last == latest:
            return latest is not None
        return extent.before_last == latest and not extent.is_thin_at_last

    def _misses_stored_end(self, extent: Extent, question: Question) -> bool:
        latest = self._overlap.latest
        if latest is None or not question.wanted[0] <= latest < question.wanted[1]:
            return False
        covered = (
            period_of(extent.latest, self._calendar)[1]
            if self._calendar
            else extent.latest + self._reach(extent)
        )
        return covered <= latest

    def _complete_start(self, question: Question, position: int, *, is_oldest_first: bool) -> Exchange[None]:
        """Ask even if it `is_oldest_first`: its end also grows if a row is published between two calls."""
        asker, cap = self._asker, self._asker.pieces[position].received
        may_be_cut, is_stuck = self._is_round(position), False
        while (extent := asker.pieces[position].extent) is not None:
            is_short = may_be_cut and self._starts_late(extent, question)
            if not (is_short or self._misses_stored_start(extent, question)):
                return
            end = extent.first + 1
            rest = replace(
                question, end=end, wanted=(question.wanted[0], end), kept_from=None, reason=_CUT_SHORT
            )
            if not self._can_ask(rest, question):
                is_known_short = question.start is not None or self._misses_stored_start(extent, question)
                is_stuck = is_short and is_known_short
                break
            (preceding,) = yield from asker.ask(rest)
            more, received = asker.pieces[preceding].extent, asker.pieces[preceding].received
            if not more or more.earliest >= extent.earliest:
                if more and received < cap and extent.first <= more.latest < extent.latest:
                    asker.narrow(
                        position, (more.latest + 1, ALL_TIME[1])
                    )  # it has all rows of the first time
                else:
                    asker.discard([preceding])
                is_stuck = is_short and received >= cap and question.start is not None
                break
            asker.narrow(position, (more.latest + 1, ALL_TIME[1]))
            question, position, may_be_cut, is_oldest_first = rest, preceding, received >= cap, False
        if extent:
            self._note_gap_before(extent, question, is_stuck=is_stuck and not is_oldest_first)

    def _can_ask(self, rest: Question, asked: Question) -> bool:
        window = self._asker.ingestion.window
        is_half_a_text = window and window.start == window.end and rest.start is None
        return self._asker.bounds(rest) != self._asker.bounds(asked) and not is_half_a_text

    def _starts_late(self, extent: Extent, question: Question) -> bool:
        time_before = extent.first - (extent.usual_gap or self._overlap.usual_gap or DAY)
        # The first stored row may be only where someone began a backfill.
        may_be_chosen = self._calendar and extent.first == self._overlap.earliest
        starts_as_stored = extent.first == self._oldest_stored(question) and not may_be_chosen
        return extent.is_thin_at_first or (time_before >= question.wanted[0] and not starts_as_stored)

    def _oldest_stored(self, question: Question) -> Micros | None:
        """That an answer should reach. Some providers leave out the very start that they are given."""
        start = question.wanted[0] if self._calendar or question.start is None else question.start + 1
        known = [self._overlap.earliest, *self._overlap.digests]
        return min(
            (time for time in known if time is not None and start <= time < question.wanted[1]), default=None
        )

    def _misses_stored_start(self, extent: Extent, question: Question) -> bool:
        oldest = self._oldest_stored(question)
        return oldest is not None and oldest < period_of(extent.earliest, self._calendar)[0]

    def _note_gap_before(self, extent: Extent, question: Question, *, is_stuck: bool) -> None:
        latest, first = self._overlap.latest, extent.earliest
        text = f"an answer began only at {self._table.time_label(first)}, and the rest did not come"
        usual = self._overlap.longest_gap or _LONG_WEEKEND
        if latest is not None and latest >= question.wanted[0] and first - latest > usual:
            self.gap = Gap((latest + 1, first), text)
        elif is_stuck:
            self._note_gap(first - 1, text)

    def _note_gap(self, at: Micros, text: str) -> None:
        self.gap = self.gap or Gap((at, at + 1), text)

    def _why_further_back(self) -> str | None:
        overlap, start, (_, end) = self._overlap, self.start or 0, between(None, self._call.end)
        got: Counter[Micros] = Counter()
        for piece in self._asker.pieces:
            got.update(piece.digests)
        again = sorted(
            time for time in overlap.digests if start < time < end or (time == start and time in got)
        )
        if not again or not self._extents():
            return None
        has_older = overlap.earliest is not None and overlap.earliest < again[0]
        if has_older and got[again[0]] != overlap.digests[again[0]]:
            return _REVISED
        is_same = all(got[time] == overlap.digests[time] for time in again) and not self._has_new_rows()
        return _NEW_VERSION if self._call.version_changed and is_same else None
