"""Translate an HTTP status into a typed error, reading nothing but the status and the headers."""

import math
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Protocol

from parsimony.errors import (
    MAX_RETRY_AFTER,
    PaymentRequiredError,
    ProviderError,
    RateLimitError,
    UnauthorizedError,
    status_advice,
)

# No server asks for a pause of thirty years: a larger Retry-After is a misplaced timestamp.
_EARLIEST_TIMESTAMP = 1e9


class Response(Protocol):
    """A response of any HTTP library whose headers ignore case."""

    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Any: ...


def check_status(response: Response, *, provider: str, op_name: str, env_var: str | None = None) -> None:
    """Return for a 2xx status, and raise the matching typed error for any other."""
    status = response.status_code
    if 200 <= status < 300:
        return
    if status in (401, 403):
        raise UnauthorizedError(provider, env_var=env_var)
    if status == 402:
        raise PaymentRequiredError(provider)
    delay = requested_delay(response)
    if status == 429:
        if delay is not None and delay > MAX_RETRY_AFTER:
            # The error cannot carry so long a wait, and a shorter one would disobey the provider.
            raise RateLimitError(provider, MAX_RETRY_AFTER, quota_exhausted=True)
        raise RateLimitError(provider, parse_retry_after(response))
    message = f"{provider}: {op_name!r} failed with HTTP {status}. {status_advice(status)}"
    raise ProviderError(provider, status, message, retry_after=delay)


def parse_retry_after(response: Response, *, default: float = 60.0) -> float:
    """Seconds to wait, from `Retry-After`, else `X-Ratelimit-Reset`. Only (0, 86400] counts."""
    reset = _number(response.headers.get("X-Ratelimit-Reset"))
    until_reset = None if reset is None else max(1.0, reset - time.time())
    for delay in (requested_delay(response), until_reset):
        if delay is not None and delay <= MAX_RETRY_AFTER:
            return delay
    return default


def requested_delay(response: Response) -> float | None:
    """The positive delay that `Retry-After` states, as seconds or as an HTTP date."""
    header = response.headers.get("Retry-After")
    delay = _number(header)
    if delay is None and (moment := _timestamp(header)) is not None:
        # Count from the server's clock, so that ours running fast cannot cut the wait.
        delay = moment - (_timestamp(response.headers.get("Date")) or time.time())
    return delay if delay is not None and 0 < delay < _EARLIEST_TIMESTAMP else None


def _number(header: str | None) -> float | None:
    try:
        number = float(header or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _timestamp(header: str | None) -> float | None:
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(header or "")) else None
    except (ValueError, OverflowError):
        return None
