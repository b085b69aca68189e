"""Recognise credentials that nobody declared, by the names that they stand under."""

import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from enum import IntEnum
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote, unquote_plus

from parsimony.transport.redaction import is_credential_name

MASK = "***"
SHORTEST_KEY = 8  # shorter values, such as a region code, turn up in honest data by chance
_SHORTEST_KEY_AS_USER = 16
_DEEPEST = 32

_CERTAIN_NAME = re.compile(
    r"(authorization|auth_header|^cookies?|passphrase|^pwd|(private|security)_?token)$"
)
_DOUBTFUL_NAME = re.compile(r"(token|signature|^sig|^auth|^app_?id|^(x_.*|consumer_?|client_?|user_?)key)$")
_POSITION_NAME = re.compile(
    r"(pag(e|ing|ination)|next|prev|continu|cursor|sync|skip|delta|resum|scroll).*token$"
)
# What else goes by the name of a token or a key: a word, a coin's address, an SDMX series.
_PUBLIC_ID = re.compile(
    r"[A-Za-z]{1,15}|0x[0-9a-fA-F]{40}|[1-9A-HJ-NP-Za-km-z]{43,44}|[A-Z0-9_+]*(\.[A-Z0-9_+]*){2,}"
)
_WORDS = re.compile(r"[A-Za-z]{1,15}([-_ ]([A-Za-z]{1,15}|\d{1,4}))*")

_USER_INFO = re.compile(r"(?<=://)(?P<user>[^/?#\s:\"]*)(:(?P<password>[^/?#\s\"]*))?@")
_QUERY_PAIR = re.compile(r"(?<![^?&;#\s\"'])(?P<name>[\w.$%\[\]-]+)=(?P<value>[^?&;#\s\"'\\]+)")
_JSON_PAIR = re.compile(r'"(?P<name>[\w-]+)"\s*:\s*"(?P<value>(\\.|[^"\\])+)"')
_HEADER_LINE = re.compile(r"^(?P<name>[\w-]+): +(?P<value>[^\r\n]+)", re.MULTILINE)


class Certainty(IntEnum):
    NONE = 0
    POSSIBLE = 1  # token="ethereum"
    LIKELY = 2  # token="f3a9c41e07b2"
    CERTAIN = 3  # api_key="demo"


def credentials_in(arguments: Mapping[str, Any], least: Certainty = Certainty.LIKELY) -> list[str]:
    """The credentials at any depth of `arguments`: under a telling name, in a header or in a URL."""
    search = _Search(least)
    search.masked(arguments)
    return list(dict.fromkeys(search.found))


def without_credentials(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`arguments` with each credential masked, so that they stay equal when a key is rotated."""
    return dict(_Search(Certainty.LIKELY).masked(arguments))


def looks_generated(value: str) -> bool:
    """Whether a machine may have issued this value as a key."""
    return len(value) >= SHORTEST_KEY and not (_PUBLIC_ID.fullmatch(value) or _WORDS.fullmatch(value))


def leaves(value: Any, depth: int = 4) -> list[str]:
    """The texts and numbers that `value` holds, also in an object such as pydantic's SecretStr."""
    if isinstance(value, bool | type) or _is_variable(value) or not depth:
        return []
    if isinstance(value, str | int | bytes):
        return [value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)]
    if isinstance(value, Mapping):
        parts = list(value.values())
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    else:
        parts = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
        parts += getattr(value, "__dict__", {}).values()
    return [leaf for part in parts for leaf in leaves(part, depth - 1)]


def _is_variable(value: Any) -> bool:
    """Dagster's EnvVar only names a secret."""
    return hasattr(type(value), "env_var_name")


@lru_cache(maxsize=4096)
def _certainty_of_name(name: str) -> Certainty:
    """The most that a name alone can tell. After LIKELY, the value decides."""
    name = re.sub(r"[\W_]+", "_", name.lower()).strip("_")
    if _POSITION_NAME.search(name):
        return Certainty.NONE
    if _CERTAIN_NAME.search(name) or (is_credential_name(name) and name != "token"):
        return Certainty.CERTAIN
    return Certainty.LIKELY if _DOUBTFUL_NAME.search(name) else Certainty.NONE


def _certainty(name: str, value: str) -> Certainty:
    by_name = _certainty_of_name(name)
    return Certainty.POSSIBLE if by_name == Certainty.LIKELY and not looks_generated(value) else by_name


def _certainty_in_url(name: str, value: str) -> Certainty:
    """A URL's `key` or `token` is a credential more often than an argument's is."""
    by_name = Certainty.LIKELY if name.lower() == "key" else _certainty_of_name(name)
    is_public = len(value) < SHORTEST_KEY or _PUBLIC_ID.fullmatch(value)
    return Certainty.POSSIBLE if by_name == Certainty.LIKELY and is_public else by_name


class _Search:
    """Masks the credentials in a value, and collects them in `found`."""

    def __init__(self, least: Certainty) -> None:
        self._least = least
        self.found: list[str] = []

    def masked(self, value: Any, name: str = "", depth: int = 0) -> Any:
        if value is None or isinstance(value, bool | float | type) or _is_variable(value) or depth > _DEEPEST:
            return value
        if name == "auth" and isinstance(value, list | tuple) and len(value) == 2:  # a user and a password
            return [self.masked(value[0], name, depth + 1), self.masked(value[1], "password", depth + 1)]
        if _certainty_of_name(name) == Certainty.CERTAIN:
            taken = [self._take(leaf, Certainty.CERTAIN) for leaf in leaves(value)]
            return MASK if any(taken) else value
        if isinstance(value, str | int | bytes):
            (text,) = leaves(value)
            if self._take(text, _certainty(name, text)):
                return MASK
            return value if (masked := self._masked_text(text)) == text else masked
        found_before = len(self.found)
        masked_parts = self._masked_parts(value, name, depth + 1)
        return masked_parts if len(self.found) > found_before else value

    def _masked_parts(self, value: Any, name: str, depth: int) -> Any:
        if isinstance(value, Mapping):
            return {
                key: self.masked(part, key if type(key) is str else "", depth) for key, part in value.items()
            }
        if isinstance(value, list | tuple) and all(map(_is_named_pair, value)):
            return [(key, self.masked(part, key, depth)) for key, part in value]
        if isinstance(value, list | tuple | set | frozenset):
            kind = next(kind for kind in (list, tuple, set, frozenset) if isinstance(value, kind))
            return kind(self.masked(part, name, depth) for part in value)
        is_record = is_dataclass(value) or isinstance(value, SimpleNamespace) or hasattr(value, "model_dump")
        if is_record or name == "auth":
            names = [*getattr(value, "__dataclass_fields__", ()), *getattr(value, "__dict__", ())]
            return self.masked({field: getattr(value, field, None) for field in names}, "", depth)
        return self._masked_text(str(value)) if hasattr(value, "scheme") else value  # a parsed URL

    def _masked_text(self, text: str) -> str:
        if ":" not in text and "=" not in text:  # each pattern needs one
            return text
        text = _USER_INFO.sub(self._masked_user_info, text)
        for pattern in (_QUERY_PAIR, _JSON_PAIR, _HEADER_LINE):
            text = pattern.sub(partial(self._masked_pair, in_url=pattern is _QUERY_PAIR), text)
        return text

    def _masked_user_info(self, match: re.Match[str]) -> str:
        user, password = match["user"], match["password"]
        # Some providers take the key as the user, with no password or a fixed one.
        is_key = password == "" or (len(user) >= _SHORTEST_KEY_AS_USER and looks_generated(user))
        if is_key and self._take(unquote(user), Certainty.CERTAIN):
            user = MASK
        if password and self._take(unquote(password), Certainty.CERTAIN):
            password = MASK
        return f"{user}@" if password is None else f"{user}:{password}@"

    def _masked_pair(self, match: re.Match[str], *, in_url: bool) -> str:
        name, value = match["name"], match["value"]
        if in_url:
            is_credential = self._take(unquote(value), _certainty_in_url(unquote_plus(name), value))
        else:
            is_credential = self._take(value, _certainty(name, value))
        if not is_credential:
            return match[0]
        start, end = (position - match.start() for position in match.span("value"))
        return f"{match[0][:start]}{MASK}{match[0][end:]}"

    def _take(self, value: str, certainty: Certainty) -> bool:
        is_credential = certainty >= self._least and value.strip() not in ("", MASK)
        if is_credential:
            self.found.append(value)
        return is_credential


def _is_named_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and type(value[0]) is str
