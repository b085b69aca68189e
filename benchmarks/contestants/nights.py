"""Our load of a universe of series, on the night after its first."""

import pandas as pd

from benchmarks import frames
from benchmarks.case import Case
from benchmarks.contestants.ours import KEY, SPEC, get
from parsimony import connector
from parsimony_dagster import Listing, Window, connector_asset, ingestion_definitions


def night(case: Case):
    # Closures, since a parameter that differs between two runs would make a new question.
    @connector
    def listing() -> pd.DataFrame:
        """Each series, and when it last changed."""
        return pd.DataFrame(get(case.url, "listing", count=case.size))

    @connector(output=SPEC)
    def growing(id: str, start: str | None = None) -> pd.DataFrame:
        """A series from a day on."""
        return frames.from_json(get(case.url, "growing", id=id, start=start))

    pace = {"provider": "loopback"}
    if case.requests_a_second:
        pace["rate_limit"] = f"{case.requests_a_second}/second"
    universe = connector_asset(listing, key="listed/series", **pace)
    table = connector_asset(
        growing,
        key=KEY,
        for_each={"id": Listing(universe, "id", version="updated")},
        window=Window("date", start="start"),
        mode="merge",
        primary_key=["id", "date"],
        **pace,
    )
    return ingestion_definitions([universe, table], database=case.database)
