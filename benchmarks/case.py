"""One measurement's inputs, which are the same for every contestant."""

import json
import os
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from pathlib import Path

FIRST_DAY = date(2000, 1, 1)
SERIES = 20  # in a backfill
CHANGED_EVERY = 50  # one series in so many changes in a night


@dataclass(frozen=True)
class Case:
    builder: str
    via: str
    size: int
    shape: str
    threads: int
    url: str
    folder: str
    requests_a_second: int | None
    is_first_load: bool = False

    @staticmethod
    def current() -> "Case":
        """From the environment, which reaches the processes that Dagster starts too."""
        return Case(**json.loads(os.environ["BENCHMARK_CASE"]))

    def as_environment(self) -> dict[str, str]:
        return {"BENCHMARK_CASE": json.dumps(asdict(self))}

    @property
    def database(self) -> str:
        return str(Path(self.folder, "warehouse.duckdb"))


def ids(count: int) -> list[str]:
    return [f"S{number}" for number in range(count)]


def day(offset: int) -> str:
    return str(FIRST_DAY + timedelta(offset))
