"""What `coverage` must name, and the healthy series that must never trip it."""

from datetime import datetime, timedelta

import dagster as dg
import pandas as pd
import pytest

from parsimony_dagster.ecb import sample
from parsimony_dagster.testing import scripted_connector
from tests.completeness.world import WINDOW, Feed, check, days_from, named, series, shapes, warnings
from tests.helpers import frame

DAILY = days_from("2024-01-01")


@shapes("incremental replace", "daily replace", "daily append")
def test_a_frozen_series_is_named_and_blocks_nothing(site, shape):
    feed = Feed(frozen=series(last="2024-02-02", every="B"), live=series(every="B"))
    pair = site.asset(feed, **shape)
    site.fill(pair)
    for days in (1, 1, 5):
        site.wait(days)
        assert not site.night(pair).warnings
    site.wait(14)
    result = site.tick(pair)
    assert warnings(result).startswith(
        "id=frozen: stopped updating: its newest row, of 2024-02-02, is 20 days"
    )
    assert "live" not in warnings(result)
    assert check(result, "coverage").severity == dg.AssetCheckSeverity.WARN
    feed.members["frozen"] = series(every="B")
    assert not site.night(pair).warnings


def test_a_series_that_froze_months_before_its_first_load_is_named(site):
    feed = Feed(daily=series("2023-01-01", "2023-10-01"), monthly=series("2020-01-01", "2023-06-01", "MS"))
    assert named(site.night(site.asset(feed))) == {"daily", "monthly"}


@pytest.mark.parametrize("window", [WINDOW, None])
def test_stale_after_sets_the_limit(site, window):
    table = site.asset(Feed(a=series(last="2024-01-31")), window=window, stale_after=timedelta(days=3))
    assert not site.night(table).warnings
    site.wait(4)
    assert "stopped updating" in warnings(site.run(table))
    assert "stopped updating" in warnings(site.run(table, full_refresh=True))


@pytest.mark.parametrize("shape", [{"window": None}, {}, DAILY], ids=["whole", "incremental", "daily"])
def test_an_empty_answer_where_rows_are_stored_is_named_at_once(site, shape):
    feed = Feed()
    table = site.asset(feed, **shape)
    site.fill(table)
    site.wait()
    feed.trouble["a"] = "empty"
    assert "though rows are stored" in warnings(site.tick(table))
    feed.trouble.clear()
    assert not site.night(table).warnings


@pytest.mark.parametrize(
    "shape",
    [{"window": None}, {}, DAILY | {"stale_after": timedelta(days=3)}],
    ids=["whole", "incremental", "daily"],
)
def test_three_empty_runs_in_a_row_are_named(site, shape):
    table, said = site.asset(Feed(a={}), **shape), []
    for _ in range(3):
        said.append(warnings(site.tick(table)))
        site.wait()
    assert said == ["", "", "id=a: the answer was empty in the last 3 runs, and it has never had rows."]


def test_an_empty_answer_for_a_loaded_partition_is_named(site):
    feed = Feed()
    table = site.asset(feed, **DAILY)
    site.fill(table)
    del feed.members["a"][datetime(2024, 1, 10)]
    said = warnings(site.run(table, ("2024-01-10", "2024-01-10")))
    assert said == "id=a: nothing came for 2024-01-10, where rows are stored."


def test_a_day_that_the_provider_withdrew_is_named_until_a_full_refresh(site):
    feed = Feed()
    table = site.asset(feed, **DAILY)
    site.fill(table)
    del feed.members["a"][datetime(2024, 1, 30)]
    assert warnings(site.tick(table)) == "id=a: nothing came for 2024-01-30, where rows are stored."
    for days in (10, 1, 30):
        site.wait(days)
        assert named(site.night(table)) == {"a"}
    site.run(table, ("2024-01-29", "2024-01-31"), full_refresh=True)
    assert (named(site.night(table)), site.stored()) == (set(), feed.published())


def test_a_rebase_of_which_the_provider_keeps_only_the_end_is_named(site):
    feed = Feed(a=series(value=120))
    table = site.asset(feed)
    site.fill(table)
    feed.members["a"] = series("2024-01-15", value=100)
    assert "no longer gives the earlier ones" in warnings(site.run(table))


def without(times, *breaks):
    return {t: v for t, v in times.items() if not any(a <= str(t.date()) <= b for a, b in breaks)}


def next_monday(id, time, k):
    return time + timedelta(days=7 - time.weekday(), hours=20)


TRADING_DAYS = without(series(every="B"), ("2024-02-09", "2024-02-18"), ("2024-03-29", "2024-04-01"))
HEALTHY = {  # the rows, their release, and the days between looks
    "trading days": (TRADING_DAYS, 1, [1] * 3 + [4, 1, 9, 1, 1, 37, 1, 4, 1]),
    "released weekly": (TRADING_DAYS, next_monday, [4, 1, 6, 1, 6, 1, 6, 1, 6, 1]),
    "monthly": (series("2020-01-01", every="MS"), 75, [14, 1, 29, 2, 27, 3, 27, 3]),
    "quarterly": (series("2020-01-01", every="QS"), 180, [56, 2, 88, 3, 88, 3]),
    "yearly": (series("2020-01-01", every="YS"), 550, [150, 5, 360, 5, 360]),
}


@pytest.mark.parametrize("kind", HEALTHY)
@shapes("incremental replace", "daily merge", first="2020-01-01")
def test_a_healthy_series_never_trips_it(site, shape, kind):
    """Each is looked at just before a release, when its newest row is oldest, and just after."""
    rows, release, waits = HEALTHY[kind]
    feed = Feed(a=rows)
    feed.released_at = release if callable(release) else lambda id, time, k: time + timedelta(days=release)
    table = site.asset(feed, **shape)
    site.fill(table)
    for days in waits:
        site.wait(days)
        assert not site.night(table).warnings, site.now
    assert site.stored() == feed.published()


def test_a_backfill_of_the_past_does_not_trip_it_then_or_later(site):
    def answer(start, end):
        days = pd.date_range(max(start, "2020-02-01"), end)
        return frame(date=days, old=1) if end < "2021" else frame(date=days, new=1)

    table = site.asset(scripted_connector(answer), window=WINDOW, **days_from("2020-01-01"))
    past = [(f"2020-{day}",) * 2 for day in ("02-03", "01-01", "01-02", "01-03")]
    for days in [("2024-01-30", "2024-01-31"), *past, ("2024-01-31", "2024-01-31")]:
        assert not warnings(site.run(table, days))


def test_the_sample_does_not_trip_it(site):
    site.at("2031-01-01")
    days = dg.DailyPartitionsDefinition(sample.FIRST_DAY, end_date=sample.DAY_AFTER_LAST)
    rates = site.asset(sample.sample_rates, window=WINDOW, partitions_def=days)
    assert not warnings(site.run(rates, ("2026-11-07", "2026-11-08")))
    assert not warnings(site.run(rates, ("2026-11-09", "2026-11-23")))
    assert not warnings(site.tick(rates))


def test_the_check_alone_judges_the_stored_rows_without_a_call(site):
    feed = Feed()
    table = site.asset(feed)
    site.fill(table)
    feed.asked()
    site.wait(90)
    alone = dg.AssetSelection.checks(dg.AssetCheckKey(table.key, "coverage"))
    assert "stopped updating" in warnings(site.warehouse.materialize(table, selection=alone))
    assert feed.asked() == []
