"""The European Central Bank's daily euro reference rates. No key is needed."""

import re

import httpx
import pandas as pd

from parsimony import (
    Column,
    ColumnRole,
    Connectors,
    EmptyDataError,
    InvalidParameterError,
    OutputSpec,
    ParseError,
    ProviderError,
    connector,
)
from parsimony.transport import HttpClient
from parsimony.transport.helpers import fetch_csv

ECB_API = "https://data-api.ecb.europa.eu/service/data"
_RENAMED = {"CURRENCY": "currency", "TIME_PERIOD": "date", "OBS_VALUE": "rate"}
RATES = OutputSpec(
    columns=[
        Column(name="currency", role=ColumnRole.KEY, namespace="ecb_currency", description="ISO 4217 code."),
        Column(name="date", description="The business day of the rate."),
        Column(name="rate", description="Units of the currency for one euro."),
    ]
)


@connector(output=RATES, tags=["fx", "ecb"])
def ecb_rates(
    currencies: str = "",
    start: str | None = None,
    end: str | None = None,
    base_url: str = ECB_API,
    transport: httpx.BaseTransport | None = None,
) -> pd.DataFrame:
    """Daily euro foreign exchange reference rates. Source: European Central Bank.

    `currencies` are codes joined by `+`, such as `USD+GBP`; none means all. Dates are ISO and inclusive.
    """
    if not re.fullmatch(r"([A-Z]{3}(\+[A-Z]{3})*)?", currencies):
        raise InvalidParameterError("ecb", f"currencies must look like 'USD+GBP', not {currencies!r}")
    asked = {"currencies": currencies, "start": start, "end": end}
    try:
        table = fetch_csv(
            HttpClient(base_url, provider="ecb", _transport=transport),
            path=f"EXR/D.{currencies}.EUR.SP00.A",
            params={"format": "csvdata", "detail": "dataonly", "startPeriod": start, "endPeriod": end},
            op_name="rates",
            dtype={"TIME_PERIOD": str},
        )
    except ProviderError as error:
        if error.status_code == 404:  # the ECB's answer for a period without rates
            raise EmptyDataError("ecb", query_params=asked) from None
        raise
    if missing := [name for name in _RENAMED if name not in table.columns]:
        raise ParseError("ecb", f"the answer lacks the columns {missing}")
    try:
        rates = table[list(_RENAMED)].rename(columns=_RENAMED).astype({"rate": "float64"})
        return rates.assign(date=pd.to_datetime(rates["date"], format="%Y-%m-%d").dt.date)
    except ValueError as error:
        raise ParseError("ecb", f"a date or rate is unreadable: {error}") from None


CONNECTORS = Connectors([ecb_rates])
