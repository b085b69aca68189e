"""Resolve the `EnvVar`s bound to a connector, inside the step, and collect the values to hide."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dagster as dg

from parsimony import Connector, discover
from parsimony_dagster.fetching.secrets import Secrets

_VARIABLE = (dg.EnvVar, type(dg.EnvVar.int("ANY")))


def _substitute(value: Any, resolve: Callable[[Any], Any]) -> Any:
    if isinstance(value, _VARIABLE):
        return resolve(value)
    if type(value) is dict:
        return {name: _substitute(part, resolve) for name, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_substitute(part, resolve) for part in value)
    return value


def names_in(value: Any) -> list[str]:
    """The variables that `value` refers to, at any depth."""
    names: list[str] = []
    _substitute(value, lambda variable: names.append(variable.env_var_name))
    return names


def bound(connector: Connector) -> list[str]:
    return names_in(dict(connector.bound_arguments))


def needed(connector: Connector) -> list[str]:
    """The bound variables, and those in `requires` unless a bound secret stands in for them."""
    has_secret = any(name in connector.bound_arguments for name in connector.secrets)
    return list(dict.fromkeys([*bound(connector), *(() if has_secret else connector.requires)]))


def unset(names: list[str]) -> list[str]:
    return [name for name in names if not os.environ.get(name, "").strip()]


def resolve(connector: Connector) -> Connector:
    arguments = _substitute(dict(connector.bound_arguments), lambda variable: variable.get_value())
    return replace(connector, bound_arguments=arguments)


def secrets_of(connector: Connector) -> Secrets:
    # Providers read an optional key from a variable that they do not declare, such as BLS_API_KEY.
    provider = discover.provider_of(connector)
    undeclared = [f"{provider}_{name}".upper() for name in connector.secrets if provider]
    values = [os.environ.get(name) for name in (*bound(connector), *connector.requires, *undeclared)]
    for name in connector.secrets:
        default = connector.signature.parameters[name].default
        values += _leaves(connector.bound_arguments.get(name, default))
    return Secrets(values)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        return [
            leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(part)
        ]
    if hasattr(value, "get_secret_value"):  # pydantic's SecretStr
        return [value.get_secret_value()]
    return [value] if isinstance(value, str | int) and not isinstance(value, (bool, *_VARIABLE)) else []
