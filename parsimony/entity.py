"""A thing that a provider has data about: a series, a company, a coin."""

import re
from dataclasses import dataclass, field
from typing import Any

EntityKey = tuple[str, str]
"""An entity's namespace and code."""

_SNAKE_CASE = re.compile(r"[a-z][a-z0-9_]*")


@dataclass(frozen=True, slots=True)
class Entity:
    """Identified by `(namespace, code)`. The code and the title are trimmed; metadata may nest."""

    namespace: str
    code: str
    title: str
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not _SNAKE_CASE.fullmatch(self.namespace):
            raise ValueError(f"entity namespace must be lowercase snake_case, got {self.namespace!r}")
        for name in ("code", "title"):
            text = getattr(self, name).strip()
            if not text:
                raise ValueError(f"entity {self.code!r} in {self.namespace!r} has a blank {name}")
            object.__setattr__(self, name, text)
