"""The frames that are loaded, from fixed seeds."""

import time

import numpy as np
import pandas as pd

from benchmarks.case import FIRST_DAY, Case

MERGED_SHARE = 20
PAGE_ROWS = 10_000
PARSE_SECONDS = 0.05


def from_json(records: list[dict]) -> pd.DataFrame:
    frame = pd.DataFrame(records)
    frame["date"] = pd.to_datetime(frame["date"], format="%Y-%m-%d")
    return frame


def slowly_from_json(records: list[dict]) -> pd.DataFrame:
    """Computes in Python for a while, as a parser of XML would."""
    until = time.thread_time() + PARSE_SECONDS
    while time.thread_time() < until:
        sum(range(1000))
    return from_json(records)


def large(case: Case, ids: np.ndarray | None = None) -> pd.DataFrame:
    """A first load differs from the timed one in every row, unless the shape says otherwise."""
    ids = np.arange(case.size) if ids is None else ids
    is_other = case.is_first_load and case.shape not in ("unchanged", "few changed")
    random = np.random.default_rng([is_other, ids[0]])
    dates = pd.date_range(FIRST_DAY, periods=1000)
    columns = {
        "id": ids,
        "date": dates[ids % 1000],
        "code": np.array([f"C{number}" for number in range(500)], dtype=object)[ids % 500],
        "value": random.normal(100, 20, len(ids)).round(4),
        "volume": random.integers(0, 1_000_000, len(ids)),
    }
    if case.shape == "wide":
        columns |= {f"x{number}": random.random(len(ids)) for number in range(500 - len(columns))}
    elif case.shape == "long text":
        columns["body"] = [random.bytes(2000).hex() for _ in ids]
    elif case.shape == "few changed" and case.is_first_load:
        columns["volume"][random.choice(len(ids), 100)] += 1
    elif case.shape == "text dates":
        columns["date"] = np.array(dates.strftime("%Y-%m-%d"), dtype=object)[ids % 1000]
        columns["value"] = columns["value"].astype(str).astype(object)
    if case.shape == "objects":  # as from JSON, with dtype=object
        return pd.DataFrame(columns).astype(dict.fromkeys(["id", "value", "volume"], object))
    return pd.DataFrame(columns)


def page(case: Case, number: int) -> pd.DataFrame:
    return large(case, number * PAGE_ROWS + np.arange(PAGE_ROWS))


def to_merge(case: Case) -> pd.DataFrame:
    """After the first load, a twentieth as many rows: half revise scattered ones, and half are new."""
    if case.is_first_load:
        return large(case)
    half = case.size // MERGED_SHARE // 2
    revised = np.random.default_rng(0).choice(case.size, half, replace=False)
    return large(case, np.concatenate([revised, case.size + np.arange(half)]))


def typed(frame: pd.DataFrame, case: Case) -> pd.DataFrame:
    """What a peer's user writes where ours gives `column_types`."""
    if case.shape != "text dates":
        return frame
    return frame.assign(
        date=pd.to_datetime(frame["date"], format="%Y-%m-%d"), value=frame["value"].astype(float)
    )
