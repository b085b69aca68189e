"""Turn functions into connectors, checking their declarations once, when they are decorated."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

from parsimony.connector.core import Connector
from parsimony.connector.signatures import namespace_hint, resolved_signature, type_name, unknown_names
from parsimony.output_spec import ROW_NAMESPACE, ROW_NAMESPACE_COLUMN, ColumnRole, OutputSpec

Decorator = Callable[[Callable[..., Any]], Connector]


class Options(TypedDict, total=False):
    """The keywords that all three decorators take besides `output`."""

    name: str | None
    description: str | None
    tags: Sequence[str] | None
    properties: Mapping[str, Any] | None
    secrets: Sequence[str]
    requires: Sequence[str]


@overload
def connector(fn: Callable[..., Any], /) -> Connector: ...
@overload
def connector(*, output: OutputSpec | None = None, **options: Unpack[Options]) -> Decorator: ...
def connector(
    fn: Callable[..., Any] | None = None, /, *, output: OutputSpec | None = None, **options: Unpack[Options]
) -> Connector | Decorator:
    """Make a connector of a synchronous function that returns raw data. Use it bare or with keywords.

    `name` and `description` default to the function's name and docstring. `secrets` names parameters
    to keep out of provenance. `requires` names the environment variables that a call needs.
    """
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"unknown connector options {unknown}; use output or {list(Options.__annotations__)}")

    def decorate(fn: Callable[..., Any]) -> Connector:
        return _make_connector(fn, output, **options)

    return decorate if fn is None else decorate(fn)


def enumerator(*, output: OutputSpec, **options: Unpack[Options]) -> Decorator:
    """Make a connector that lists entities: a namespaced KEY, a TITLE and any METADATA."""

    def decorate(fn: Callable[..., Any]) -> Connector:
        made = connector(output=output, **options)(fn)
        _require_namespaced_key(made.name, output)
        if not output.with_role(ColumnRole.TITLE):
            raise ValueError(f"{made.name}: an enumerator's output needs a TITLE column")
        if others := [c.name for c in output.columns if c.role in (ColumnRole.DATA, None)]:
            raise ValueError(f"{made.name}: an enumerator has only KEY, TITLE and METADATA, not {others}")
        if not type_name(made.signature.return_annotation).endswith("DataFrame"):
            raise ValueError(f"{made.name}: an enumerator must be annotated to return a DataFrame")
        return replace(made, role="enumerator", tags=_tagged("enumerator", made))

    return decorate


def loader(*, output: OutputSpec, **options: Unpack[Options]) -> Decorator:
    """Make a connector that fetches observations: a namespaced KEY and DATA."""

    def decorate(fn: Callable[..., Any]) -> Connector:
        made = connector(output=output, **options)(fn)
        per_row = _require_namespaced_key(made.name, output) == ROW_NAMESPACE
        if not output.with_role(ColumnRole.DATA):
            raise ValueError(f"{made.name}: a loader's output needs a DATA column")
        descriptive = output.with_role(ColumnRole.TITLE) + output.with_role(ColumnRole.METADATA)
        if others := [c.name for c in descriptive if not (per_row and c.name == ROW_NAMESPACE_COLUMN)]:
            raise ValueError(f"{made.name}: a loader has no TITLE or METADATA columns, got {others}")
        return replace(made, role="loader", tags=_tagged("loader", made))

    return decorate


def _make_connector(
    fn: Callable[..., Any], output: OutputSpec | None, **options: Unpack[Options]
) -> Connector:
    name = options.get("name") or fn.__name__
    if inspect.iscoroutinefunction(fn) or inspect.isasyncgenfunction(fn):
        raise TypeError(f"{name}: connector function must be synchronous; use def, not async def")
    description = (options.get("description") or "").strip() or inspect.cleandoc(fn.__doc__ or "").strip()
    if not description:
        raise ValueError(f"{name}: add a docstring or pass description= to say what it fetches")
    if not isinstance(output, OutputSpec | None):
        raise TypeError(f"{name}: output must be an OutputSpec, not a {type(output).__name__}")

    signature = resolved_signature(fn)
    secrets = _names("secrets", options.get("secrets"))
    if unknown := unknown_names(signature, secrets):
        raise ValueError(f"secrets references unknown parameters: {unknown} in connector {name!r}")
    hints = {p.name: hint for p in signature.parameters.values() if (hint := namespace_hint(p.annotation))}
    return Connector(
        name=name,
        description=description,
        fn=fn,
        signature=signature,
        output_spec=output,
        tags=_names("tags", options.get("tags")),
        properties=options.get("properties") or {},
        namespace_hints=hints,
        secrets=secrets,
        requires=_names("requires", options.get("requires")),
    )


def _names(option: str, names: Sequence[str] | None) -> tuple[str, ...]:
    # ("api_key") lacks a comma, and would otherwise be read letter by letter.
    if isinstance(names, str):
        raise TypeError(f"{option} takes a tuple of names: write {option}=({names!r},)")
    return tuple(names or ())


def _require_namespaced_key(name: str, output: OutputSpec) -> str:
    for key in output.with_role(ColumnRole.KEY):
        if key.namespace:
            return key.namespace
    raise ValueError(f"{name}: output needs a KEY column with a namespace")


def _tagged(first: str, made: Connector) -> tuple[str, ...]:
    return (first, *(tag for tag in made.tags if tag != first))
