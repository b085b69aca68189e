"""The providers' hosts, mocked, and the made-up keys that they take."""

import pytest
import respx

from tests.providers import wire

VARIABLES = {
    "FRED_API_KEY": "made-up-fred-key",
    "EIA_API_KEY": "made-up-eia-key",
    "BLS_API_KEY": "made-up-bls-key",
    "RIKSBANK_API_KEY": "made-up-riksbank-key",
    "SEC_EDGAR_USER_AGENT": "Acme Research data@example.com",
}
ROUTES = {
    r"api.stlouisfed.org/fred/series/observations\?": wire.fred_observations,
    r"api.stlouisfed.org/fred/series\?": wire.fred_series,
    r"api.fiscaldata.treasury.gov/.*/v2/accounting/od/debt_to_penny\?": wire.treasury_debt,
    r"www.bankofcanada.ca/valet/observations/(?P<names>[^/]+)/json": wire.boc_observations,
    r"api.eia.gov/v2/petroleum/pri/spt/data\?": wire.eia_spot_prices,
    r"api.bls.gov/publicAPI/v2/timeseries/data/": wire.bls_series,
    r"api.riksbank.se/swea/v1/Observations/(?P<series>\w+)/(?P<start>.+)/(?P<end>.+)": (
        wire.riksbank_observations
    ),
    r"api.riksbank.se/swea/v1/Series": wire.riksbank_series,
    r"data.sec.gov/api/xbrl/companyconcept/CIK(?P<cik>\d{10})/us-gaap/(?P<tag>\w+).json": wire.sec_concept,
}


@pytest.fixture(autouse=True)
def web(monkeypatch):
    """Made-up keys and mocked providers. Any other request fails, by httpx, curl or a plain socket."""

    def refuse(*arguments, **_):
        raise AssertionError(f"unmocked request: {arguments}")

    for way_out in ("socket.getaddrinfo", "socket.socket.connect", "curl_cffi.Curl.perform"):
        monkeypatch.setattr(way_out, refuse)
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    with respx.mock(assert_all_called=False) as router:
        for pattern, answer in ROUTES.items():
            router.route(url__regex=f"^https://{pattern}").mock(side_effect=answer)
        yield router


def without_key(variable):
    return f'.bind(api_key=dg.EnvVar("{variable}"))', ""


def sent(web, path=""):
    return [call.request for call in web.calls if path in call.request.url.path]
