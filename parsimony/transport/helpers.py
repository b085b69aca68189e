"""The few lines that most connectors would otherwise repeat."""

import io
import os
from collections.abc import Mapping
from typing import Any

import httpx
import pandas as pd

from parsimony.errors import EmptyDataError, ParseError, UnauthorizedError
from parsimony.transport.client import HttpClient
from parsimony.transport.redaction import declare_credential, looks_like_credential
from parsimony.transport.status import check_status

__all__ = ["fetch_csv", "fetch_json", "fetch_text", "make_api_key_client", "make_http_client", "require_key"]

Params = Mapping[str, Any] | None
# Before 3.1, pandas reads long numbers wrong in the last digit unless it is asked not to.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}


def require_key(arg: str | None, *, env_var: str, provider: str) -> str:
    """The argument, or else the environment variable. With neither, fail before any request is made."""
    key = (arg or "").strip() or os.environ.get(env_var, "").strip()
    if not key:
        raise UnauthorizedError(provider, env_var=env_var)
    return key


def make_http_client(
    base_url: str,
    *,
    provider: str,
    query_params: Params = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 15.0,
) -> HttpClient:
    return HttpClient(
        base_url, provider=provider, query_params=query_params, headers=headers, timeout=timeout
    )


def make_api_key_client(
    base_url: str, *, provider: str, api_key: str, api_key_param: str = "apikey", timeout: float = 15.0
) -> HttpClient:
    """A client that sends the key as a query parameter of every request."""
    declare_credential(api_key_param)
    return make_http_client(
        base_url, provider=provider, query_params={api_key_param: api_key}, timeout=timeout
    )


def fetch_text(
    http: HttpClient, *, path: str, params: Params = None, op_name: str, env_var: str | None = None
) -> str:
    """GET a body as text. Parameters that are None are left out, and a failing or 204 status raises."""
    return _get(http, path, params, op_name, env_var).text


def fetch_json(
    http: HttpClient, *, path: str, params: Params = None, op_name: str, env_var: str | None = None
) -> Any:
    """Like `fetch_text`, parsed as JSON."""
    response = _get(http, path, params, op_name, env_var)
    try:
        return response.json()
    except ValueError:
        pass  # raised below, unchained: the decoder's exception holds the body
    raise _parse_error(http, op_name, "JSON")


def fetch_csv(
    http: HttpClient,
    *,
    path: str,
    params: Params = None,
    op_name: str,
    env_var: str | None = None,
    **read_csv_options: Any,
) -> pd.DataFrame:
    """Like `fetch_text`, parsed by `pandas.read_csv`. An empty body raises EmptyDataError."""
    text = _get(http, path, params, op_name, env_var).text
    if not text.strip():
        raise _no_data(http, params)
    uses_c_engine = read_csv_options.get("engine") in (None, "c") and not read_csv_options.get("skipfooter")
    if uses_c_engine:  # the others refuse the option
        read_csv_options = _EXACT_FLOATS | read_csv_options
    try:
        frame: pd.DataFrame = pd.read_csv(io.StringIO(text), **read_csv_options)
        return frame
    except ValueError:
        pass  # raised below, unchained: pandas quotes the cell that it could not read
    raise _parse_error(http, op_name, "the expected CSV")


def _get(http: HttpClient, path: str, params: Params, op_name: str, env_var: str | None) -> httpx.Response:
    response = http.request("GET", path, params=_given(params), op_name=op_name)
    check_status(response, provider=http.provider, op_name=op_name, env_var=env_var)
    if response.status_code == httpx.codes.NO_CONTENT:
        raise _no_data(http, params)
    return response


def _no_data(http: HttpClient, params: Params) -> EmptyDataError:
    asked = {name: value for name, value in _given(params).items() if not looks_like_credential(name)}
    return EmptyDataError(http.provider, query_params=asked)


def _given(params: Params) -> dict[str, Any]:
    return {name: value for name, value in (params or {}).items() if value is not None}


def _parse_error(http: HttpClient, op_name: str, expected: str) -> ParseError:
    return ParseError(http.provider, f"{http.provider}: the answer to {op_name!r} is not {expected}.")
