"""Code that runs on either kernel, ours or the published one, whichever is installed."""

import httpx

from benchmarks.case import Case


def fred_at(url: str):
    import parsimony_fred

    parsimony_fred._BASE_URL = f"{url}/fred"
    return parsimony_fred.fred_fetch.bind(api_key="not-a-real-key")


def requests(case: Case):
    """A new client for each request, as provider packages make them."""
    from parsimony.transport.helpers import make_http_client

    def run():
        for _ in range(case.size):
            http = make_http_client(case.url, provider="fred")
            http.request("GET", "/fred/series", params={"series_id": "S0"}, op_name="series").json()

    return run


def pooled_requests(case: Case):
    client = httpx.Client(base_url=case.url)
    return lambda: [client.get("/fred/series", params={"series_id": "S0"}).json() for _ in range(case.size)]
