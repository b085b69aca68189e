"""An immutable, ordered set of connectors, looked up by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from parsimony.connector.core import Connector
from parsimony.connector.signatures import named_parameters
from parsimony.output_spec import repeated


class Connectors:
    """What a provider exports as `CONNECTORS`. Every operation returns a new collection."""

    __slots__ = ("_by_name",)

    def __init__(self, items: Iterable[Connector]) -> None:
        connectors = list(items)
        for item in connectors:
            if not isinstance(item, Connector):
                raise TypeError(f"{item!r} is not a connector; decorate it with @connector")
        if names := repeated(connector.name for connector in connectors):
            raise ValueError(f"connector names are repeated: {names}")
        self._by_name = {connector.name: connector for connector in connectors}

    def __iter__(self) -> Iterator[Connector]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Connector:
        if name not in self._by_name:
            raise KeyError(f"no connector is named {name!r}; there are {self.names()}")
        return self._by_name[name]

    def __add__(self, other: Connectors) -> Connectors:
        return Connectors([*self, *other])

    def __repr__(self) -> str:
        return f"Connectors({list(self._by_name)})"

    def get(self, name: str) -> Connector | None:
        return self._by_name.get(name)

    def names(self) -> list[str]:
        return sorted(self._by_name)

    def env_vars(self) -> frozenset[str]:
        """Every environment variable that some connector requires."""
        return frozenset(name for connector in self for name in connector.requires)

    def bind(self, /, **arguments: Any) -> Connectors:
        """Bind each argument on the connectors that have a parameter of that name."""
        exposed = {connector: named_parameters(connector.exposed_signature) for connector in self}
        if unused := [name for name in arguments if not any(name in names for names in exposed.values())]:
            raise TypeError(f"no connector in the collection has the parameters {unused}")
        return Connectors(
            connector.bind(**{name: value for name, value in arguments.items() if name in names})
            for connector, names in exposed.items()
        )

    def filter(
        self, predicate: Callable[[Connector], bool] | None = None, *, tags: Iterable[str] | None = None
    ) -> Connectors:
        """The connectors that have all the tags and satisfy the predicate."""
        wanted = set(tags or ())
        return Connectors(c for c in self if wanted <= set(c.tags) and (predicate is None or predicate(c)))

    def search(self, query: str, *, tags: Iterable[str] | None = None, **properties: Any) -> Connectors:
        """The connectors with the query in their name or description, and these tags and properties."""
        text = query.casefold()

        def matches(connector: Connector) -> bool:
            found = text in connector.name.casefold() or text in connector.description.casefold()
            return found and properties.items() <= connector.properties.items()

        return self.filter(matches, tags=tags)
