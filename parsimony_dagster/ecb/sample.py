"""A stand-in for the ECB's service, which answers from bundled real rates in its wire format.

Source of sample.csv: European Central Bank, euro foreign exchange reference rates, unchanged.
"""

import csv
from pathlib import Path

import httpx

FIRST_DAY = "2024-11-25"
DAY_AFTER_LAST = "2026-11-24"
_HEADER = "KEY,FREQ,CURRENCY,CURRENCY_DENOM,EXR_TYPE,EXR_SUFFIX,TIME_PERIOD,OBS_VALUE"


def answer(request: httpx.Request) -> httpx.Response:
    wanted = request.url.path.rpartition("/")[2].split(".")[1]
    first, last = request.url.params.get("startPeriod", ""), request.url.params.get("endPeriod", "9999")
    with Path(__file__).with_name("sample.csv").open(newline="", encoding="ascii") as file:
        days = [day for day in csv.DictReader(file) if first <= day["date"] <= last]
    lines = [
        f"EXR.D.{currency}.EUR.SP00.A,D,{currency},EUR,SP00,A,{day['date']},{day[currency]}"
        for currency in (list(days[0])[1:] if days else ())
        if not wanted or currency in wanted.split("+")
        for day in days
    ]
    return httpx.Response(200, text="\r\n".join([_HEADER, *lines, ""])) if lines else httpx.Response(404)


TRANSPORT = httpx.MockTransport(answer)
