"""Records hold times as whole microseconds since the epoch, which compare alike in every zone."""

import time
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

Micros = int
Span = tuple[Micros, Micros]  # the end is exclusive

ALL_TIME: Span = (-(2**62), 2**62)
DAY = 86_400_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now() -> Micros:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> Micros:
    return (moment - _EPOCH) // _MICROSECOND


def from_micros(micros: Micros) -> datetime:
    return _EPOCH + int(micros) * _MICROSECOND


def length(duration: timedelta) -> Micros:
    return duration // _MICROSECOND


def between(start: Micros | None, end: Micros | None) -> Span:
    """The span of two bounds, either of which may be open."""
    return ALL_TIME[0] if start is None else start, ALL_TIME[1] if end is None else end


def period_of(moment: Micros, calendar: Sequence[Span]) -> Span:
    """The partition that holds `moment` or, with no partitions, the moment itself."""
    if not calendar:
        return moment, moment + 1
    return calendar[max(0, bisect_right(calendar, (moment, ALL_TIME[1])) - 1)]


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch joined."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined
