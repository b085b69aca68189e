"""The conformance suite for provider packages. It works under any test runner, and calls no provider."""

import dataclasses
import importlib
import os
from collections.abc import Iterator, Mapping
from datetime import date
from types import ModuleType, UnionType
from typing import Annotated, Any, ClassVar, Literal, NoReturn, Union, get_args, get_origin, is_typeddict
from unittest import mock

from pydantic import BaseModel

from parsimony.connector import Connector
from parsimony.connector.signatures import named_parameters
from parsimony.discover import exported_connectors, iter_providers
from parsimony.errors import InvalidParameterError, UnauthorizedError
from parsimony.transport import request_gate

__all__ = ["ConformanceError", "ProviderTestSuite", "assert_plugin_valid"]
from parsimony.transport.redaction import is_credential_name

SampleArguments = Mapping[str, Mapping[str, Any]]

_PLACEHOLDERS: dict[Any, Any] = {int: 1, float: 1.0, bool: False, date: date(2020, 1, 1), dict: {}}


class ConformanceError(AssertionError):
    """A provider breaks the contract. The message lists every fault."""


class _ReachedNetwork(BaseException):
    """Not an Exception, so that a connector's own error handling cannot swallow it."""


def assert_plugin_valid(module: ModuleType, *, sample_arguments: SampleArguments | None = None) -> None:
    """Check a provider module and each connector in its `CONNECTORS`.

    A connector with `requires` is called once, with those variables unset and placeholders for its
    arguments. Refusing a placeholder with InvalidParameterError passes, but proves nothing about the
    variable: give such a connector valid arguments in `sample_arguments`, under its name.
    """
    try:
        connectors = exported_connectors(module)
    except TypeError as error:
        raise ConformanceError(str(error)) from None
    faults = [] if connectors else ["CONNECTORS is empty"]
    for connector in connectors:
        samples = (sample_arguments or {}).get(connector.name)
        found = [*_declaration_faults(connector), *_fail_fast_faults(connector, samples)]
        faults += [f"{connector.name}: {fault}" for fault in found]
    if faults:
        raise ConformanceError("\n- ".join([f"{module.__name__} does not conform:", *faults]))


class ProviderTestSuite:
    """Subclass it as `Test...` and set `module` or `module_path`.

    Set `entry_point_name` too, to check that the installed package registers that module under it.
    """

    module: ClassVar[ModuleType | None] = None
    module_path: ClassVar[str | None] = None
    entry_point_name: ClassVar[str | None] = None
    sample_arguments: ClassVar[SampleArguments] = {}

    def test_provider_conforms(self) -> None:
        module = self.module or (self.module_path and importlib.import_module(self.module_path))
        if not module:
            raise TypeError(f"{type(self).__name__} must set module or module_path")
        assert_plugin_valid(module, sample_arguments=self.sample_arguments)
        registered = {provider.name: provider.module_path for provider in iter_providers()}
        if self.entry_point_name and registered.get(self.entry_point_name) != module.__name__:
            raise ConformanceError(
                f'no installed package has the entry point {self.entry_point_name} = "{module.__name__}" '
                "in the group parsimony.providers"
            )


def _declaration_faults(connector: Connector) -> Iterator[str]:
    if not connector.description.strip():
        yield "it has no description"
    for name, parameter in named_parameters(connector.signature).items():
        if _is_model(parameter.annotation):
            yield f"parameter {name!r} wraps its arguments in a model; take them as flat parameters"
        if is_credential_name(name) and name not in connector.secrets:
            yield f"parameter {name!r} looks like a credential; add it to secrets="


def _is_model(annotation: Any) -> bool:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(map(_is_model, get_args(annotation)))
    return isinstance(annotation, type) and (
        issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation) or is_typeddict(annotation)
    )


def _fail_fast_faults(connector: Connector, samples: Mapping[str, Any] | None) -> Iterator[str]:
    if not connector.requires:
        return
    expected = (
        f"without {' and '.join(connector.requires)} it must raise UnauthorizedError naming the variable"
    )
    try:
        _call_unconfigured(connector, samples or {})
    except UnauthorizedError as error:
        if error.env_var not in connector.requires:
            yield f"{expected}, but env_var was {error.env_var!r}"
    except _ReachedNetwork:
        yield f"{expected}, but it tried the network first"
    except Exception as error:
        refused_placeholder = samples is None and isinstance(error, InvalidParameterError)
        if not refused_placeholder:
            yield f"{expected}, but it raised {error!r}"
    else:
        yield f"{expected}, but it returned"


def _call_unconfigured(connector: Connector, samples: Mapping[str, Any]) -> None:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise _ReachedNetwork

    arguments = {
        name: "" if name in connector.secrets else _placeholder(parameter.annotation)
        for name, parameter in named_parameters(connector.exposed_signature).items()
        if parameter.default is parameter.empty
    }
    environment = {name: value for name, value in os.environ.items() if name not in connector.requires}
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch("socket.getaddrinfo", refuse),
        mock.patch("socket.socket.connect", refuse),
        request_gate(refuse),  # a pooled connection is already open, and needs neither of the above
    ):
        connector(**{**arguments, **samples})


def _placeholder(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return arguments[0]
    if origin in (Annotated, Union, UnionType):
        return _placeholder(arguments[0])
    if origin is list:
        return [_placeholder(arguments[0])]
    return _PLACEHOLDERS.get(origin or annotation, "1")
