"""What the loopback provider answers: daily series as JSON, and in FRED's format."""

import time
from datetime import date, timedelta
from functools import cache

from benchmarks.case import CHANGED_EVERY, day, ids
from tests.provider import Reply, Seen


def answer(latency: float, request: Seen, *, is_first_load: bool) -> Reply:
    ready_at = time.monotonic() + latency
    if request.path == "/listing":
        body = listing(int(request.query["count"]), is_first_load)
    elif request.path == "/csv":
        body = csv(int(request.query["count"]))
    else:
        body = _series(request, is_first_load)
    time.sleep(max(0, ready_at - time.monotonic()))
    return Reply(body=body)


def last_day(id: str, is_first_load: bool) -> str:
    """After the first load, a few series have one day more."""
    return day(29 if is_first_load or int(id[1:]) % CHANGED_EVERY else 30)


def listing(count: int, is_first_load: bool) -> list[dict]:
    return [{"id": id, "updated": last_day(id, is_first_load)} for id in ids(count)]


@cache
def csv(count: int) -> str:
    lines = (f"{n},{day(n % 1000)},{n % 3000:05},{n / 8},{n % 7 or ''}" for n in range(count))
    return "\n".join(["id,date,county,value,flag", *lines])


def _series(request: Seen, is_first_load: bool) -> object:
    asked = request.query
    id = asked.get("id") or asked["series_id"]
    end = last_day(id, is_first_load) if request.path == "/growing" else asked.get("end", day(29))
    first, last = map(date.fromisoformat, [max(asked.get("start", ""), day(0)), end])
    days = [first + timedelta(offset) for offset in range((last - first).days + 1)]
    points = [(str(when), int(id[1:]) + when.toordinal() % 1000 / 8) for when in days]
    if request.path == "/fred/series":
        labels = {"title": id, "units_short": "%", "frequency_short": "D", "seasonal_adjustment_short": "NSA"}
        return {"seriess": [labels]}
    if request.path == "/fred/series/observations":
        return {"observations": [{"date": when, "value": str(value)} for when, value in points]}
    return [{"id": id, "date": when, "value": value} for when, value in points]
