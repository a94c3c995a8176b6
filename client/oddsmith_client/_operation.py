"""This module lets a method be written once, as a coroutine, and be awaited only on the AsyncClient."""

import inspect
from collections.abc import Callable, Coroutine, Mapping
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeAlias, TypeVar, overload
from urllib.parse import quote

from oddsmith_client._errors import ArgumentError
from oddsmith_client._replies import Model, Resource
from oddsmith_client._session import Session
from oddsmith_client._transports import run_blocking

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A Ref is an id, a name, "name@2", or a resource that an earlier call returned.
Ref: TypeAlias = str | Resource


class Operations:
    _session: Session

    def __init_subclass__(cls) -> None:
        """Turn a client's operations into plain functions, which `mock.create_autospec` takes for methods."""
        if "_blocks" in vars(cls):
            for name, member in inspect.getmembers_static(cls):
                if isinstance(member, operation):
                    setattr(cls, name, getattr(cls, name))

    async def _path_of_name(self, model: Ref) -> str:
        """Return the path of a model's bare name, for a route that covers all its versions."""
        name = model.name if isinstance(model, Model) else reference(model).partition("@")[0]
        if name and name.startswith("mod_"):
            name = (await self._session.call("GET", path_of("models", name)))["name"]
        return path_of("models", name or model)


class _Blocks(Protocol):
    @property
    def _blocks(self) -> Literal[True]: ...


class _Awaits(Protocol):
    @property
    def _blocks(self) -> Literal[False]: ...


class operation(Generic[Arguments, Result]):  # noqa: N801 - a decorator, as `property` is
    """This decorator makes a coroutine a blocking method of Client, and an async method of AsyncClient."""

    def __init__(self, define: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]) -> None:
        @wraps(define)
        def block(client: Any, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
            return run_blocking(define(client, *arguments, **options))

        self._define, self._block = define, block

    @overload
    def __get__(self, client: _Blocks, owner: type) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(self, client: _Awaits, owner: type) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        function = self._block if getattr(owner, "_blocks", False) else self._define
        return function if client is None else MethodType(function, client)


def reference(ref: Ref) -> str:
    if not isinstance(ref, Ref):
        raise ArgumentError(
            f"Give an id, a name or a reply, not a {type(ref).__name__}. Upload a table first."
        )
    return ref.id if isinstance(ref, Resource) else ref


def optional_reference(ref: Ref | None) -> str | None:
    return None if ref is None else reference(ref)


def path_of(collection: str, ref: Ref) -> str:
    return f"/{collection}/{quote(reference(ref), safe='@')}"


def gate_body(gate: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """Return a gate as it is sent. Its "against" may be a model, as well as a reference to one."""
    return {**gate, "against": reference(gate["against"])} if gate and gate.get("against") else gate
