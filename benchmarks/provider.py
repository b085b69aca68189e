"""What the loopback provider answers: daily series as JSON, and in FRED's format."""

import time
from datetime import date, timedelta

from benchmarks.case import day
from tests.provider import Reply, Seen


def answer(latency: float, request: Seen) -> Reply:
    ready_at, asked = time.monotonic() + latency, request.query
    id = asked.get("id") or asked["series_id"]
    first, last = map(date.fromisoformat, [asked.get("start", day(0)), asked.get("end", day(29))])
    days = [first + timedelta(offset) for offset in range((last - first).days + 1)]
    points = [(str(when), int(id[1:]) + when.toordinal() % 1000 / 8) for when in days]
    if request.path == "/fred/series":
        labels = {"title": id, "units_short": "%", "frequency_short": "D", "seasonal_adjustment_short": "NSA"}
        body = {"seriess": [labels]}
    elif request.path == "/fred/series/observations":
        body = {"observations": [{"date": when, "value": str(value)} for when, value in points]}
    else:
        body = [{"id": id, "date": when, "value": value} for when, value in points]
    time.sleep(max(0, ready_at - time.monotonic()))
    return Reply(body=body)
