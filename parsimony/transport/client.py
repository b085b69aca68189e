"""The HTTP client that connectors use."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from http.cookiejar import CookieJar
from typing import Any

import httpx

from parsimony.errors import ProviderError, status_advice
from parsimony.transport.gate import current_gate, pass_gate
from parsimony.transport.pool import borrow_client
from parsimony.transport.redaction import redact_response, redact_url
from parsimony.transport.retries import HttpRetryPolicy, Outcome, with_retries

_DEFAULT_RETRY_POLICY = HttpRetryPolicy()

# Providers put keys in headers of any name, so only these follow a redirect to another origin.
# httpx has already rebuilt Host and Cookie for the new address.
_PORTABLE_HEADERS = frozenset(
    {"accept", "accept-encoding", "accept-language", "connection", "user-agent", "range"}
    | {"host", "cookie", "content-length", "content-type", "transfer-encoding"}
)


class HttpClient:
    """One provider's address, credentials and cookies, over connections that the whole process shares.

    It is cheap to build, safe to use from several threads, and needs no closing. `shared_client`
    sends through an httpx.Client of your own, and `_transport` through a mock.
    """

    def __init__(
        self,
        base_url: str,
        *,
        provider: str,
        timeout: float = 30.0,
        headers: Mapping[str, str] | None = None,
        query_params: Mapping[str, Any] | None = None,
        verify_ssl: bool = True,
        follow_redirects: bool = True,
        max_redirects: int = 5,
        retry_policy: HttpRetryPolicy = _DEFAULT_RETRY_POLICY,
        shared_client: httpx.Client | None = None,
        _transport: httpx.BaseTransport | None = None,
    ) -> None:
        self.base_url = base_url.rstrip("/")
        self.provider = provider
        self._timeout = timeout
        self._headers = dict(headers or {})
        self._query_params = dict(query_params or {})
        self._verify_ssl = verify_ssl
        self._follow_redirects = follow_redirects
        self._max_redirects = max_redirects
        self._retry_policy = retry_policy
        self._own_client = httpx.Client(transport=_transport) if _transport else shared_client
        self._cookies = CookieJar()
        self._gate = current_gate.get()

    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        op_name: str,
    ) -> httpx.Response:
        """The response, whatever its status. A timeout raises ProviderError 408, no connection 503."""
        url = httpx.URL(f"{self.base_url}/{path.lstrip('/')}")
        if query := {**self._query_params, **(params or {})}:
            url = url.copy_merge_params(query)
        all_headers = httpx.Headers(self._headers)
        all_headers.update(headers)

        def attempt() -> Outcome:
            with self._client() as client:
                request = client.build_request(
                    method, url, json=json, headers=all_headers, timeout=self._timeout
                )
                return self._send(client, request)

        outcome = with_retries(attempt, method, self._retry_policy)
        if isinstance(outcome, httpx.RequestError):
            # Not chained: httpx's exception holds the request, credentials and all.
            raise self._provider_error(outcome, op_name)
        return outcome

    def _client(self) -> AbstractContextManager[httpx.Client]:
        if self._own_client:
            return nullcontext(self._own_client)
        return borrow_client(self._cookies, verify_ssl=self._verify_ssl)

    def _send(self, client: httpx.Client, request: httpx.Request) -> Outcome:
        """Follow redirects here, because httpx would take key headers along and bypass the gate."""
        history: list[httpx.Response] = []
        while len(history) <= self._max_redirects:
            pass_gate(self._gate)
            try:
                response = client.send(request, follow_redirects=False)
            except httpx.RequestError as error:
                return error
            redact_response(response)
            response.history = list(history)
            if response.next_request is None or not self._follow_redirects:
                return response
            history.append(response)
            previous, request = request, response.next_request
            if not _is_same_party(previous.url, request.url):
                for name in set(request.headers) - _PORTABLE_HEADERS:
                    del request.headers[name]
        return httpx.TooManyRedirects("too many redirects")

    def _provider_error(self, error: httpx.RequestError, op_name: str) -> ProviderError:
        status = 408 if isinstance(error, httpx.TimeoutException) else 503
        cause = type(error).__name__
        # A network error's text says what to mend (DNS, TLS, a refusal). Others may quote a header.
        if isinstance(error, httpx.NetworkError):
            cause += f": {redact_url(str(error))}"
        message = f"{self.provider}: {op_name!r} got no answer ({cause}). {status_advice(status)}"
        return ProviderError(self.provider, status, message)


@contextmanager
def pooled_client(http: HttpClient) -> Iterator[HttpClient]:
    """A client for many requests in a row. Every HttpClient is pooled, so it is the same one."""
    yield http


def _is_same_party(source: httpx.URL, target: httpx.URL) -> bool:
    """The same origin, or the same host moving from HTTP to HTTPS on the standard ports."""
    is_upgrade = (source.scheme, target.scheme, source.port) == ("http", "https", None)
    return source.netloc == target.netloc and (source.scheme == target.scheme or is_upgrade)
