"""Members, tokens and cursors as JSON that gives back the same Python values."""

import json
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

# A datetime is a date, so it comes first.
_TAGGED: dict[str, tuple[type, Callable[[str], Any]]] = {
    "$datetime": (datetime, datetime.fromisoformat),
    "$date": (date, date.fromisoformat),
    "$decimal": (Decimal, Decimal),
}
_MEMBER_ENCODER = json.JSONEncoder(sort_keys=True, ensure_ascii=False)


def to_json(value: Any) -> str:
    return json.dumps(value, default=_tag, sort_keys=True)


def from_json(text: str) -> Any:
    return json.loads(text, object_hook=_untag)


def _tag(value: Any) -> Any:
    for tag, (kind, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {tag: str(value)}
    if hasattr(value, "dtype"):  # a NumPy scalar
        return value.item()
    raise TypeError(f"a {type(value).__name__} is not text, a number, a time, or a list or dict of those")


def _untag(fields: dict[str, Any]) -> Any:
    for tag, (_, read) in _TAGGED.items():
        if fields.keys() == {tag}:
            return read(fields[tag])
    return fields


def member_id(member: Mapping[str, Any]) -> str:
    """A member's name in the ledger. Values count as text, so that 7 and "7" are one member."""
    texts = {name: str(value) for name, value in member.items()}
    return _MEMBER_ENCODER.encode(texts)


def member_label(member: str) -> str:
    """For people, as in `series_id=GDP`."""
    return " ".join(f"{name}={value}" for name, value in json.loads(member).items())
