"""The types of the functions that a chart takes. Only type checkers import this module.

A callback may leave off its trailing parameters, so each use has an overload for each length. `C` is the type of
`me`, and `A` that of the second argument.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeAlias, TypeVar, overload

C = TypeVar("C")
A = TypeVar("A")
R = TypeVar("R")
P = ParamSpec("P")
C_contra = TypeVar("C_contra", contravariant=True)
E_co = TypeVar("E_co", covariant=True)
R_co = TypeVar("R_co", covariant=True)

Answer: TypeAlias = R | Awaitable[R | None] | None
"""None stands for a handler that answers through `me.reply_later`."""


class NotAnEvent:
    """What sending a number or a container is said to return, so that awaiting it is an error.

    The parameter itself must take any `object`, as that is the type of the items in a list of different events.
    """


class Asks(Protocol[E_co, R_co]):
    """A `Request` of the class `E_co`, whose reply is an `R_co`."""

    def _with_reply(self) -> tuple[E_co, R_co]: ...


# These are protocols, and not `Callable`s, since mypy refuses a lambda with defaults where it expects a `Callable`.


class TakesNothing(Protocol[R_co]):
    def __call__(self) -> R_co: ...


class TakesMe(Protocol[C_contra, R_co]):
    def __call__(self, me: C_contra, /) -> R_co: ...


class TakesMeAndDefaults(Protocol[C_contra]):
    def __call__(self, me: C_contra, first: Any = ..., /) -> object: ...


Guard: TypeAlias = Callable[Concatenate[C, P], object]
EventGuard: TypeAlias = Callable[Concatenate[C, A, P], object]
OtherGuard: TypeAlias = str | TakesNothing[object] | TakesMeAndDefaults[C]


class Decorator(Generic[C, A]):
    """Takes a function of a `C` and an `A`, or an expression, and returns it."""

    @overload
    def __call__(self, do: str, /) -> str: ...
    @overload
    def __call__(self, do: Callable[Concatenate[C, A, P], R], /) -> Callable[Concatenate[C, A, P], R]: ...
    @overload
    def __call__(self, do: TakesMe[C, R], /) -> Callable[[C], R]: ...
    @overload
    def __call__(self, do: TakesNothing[R], /) -> Callable[[], R]: ...
    def __call__(self, do: Any, /) -> Any: ...


class ReplyDecorator(Generic[C, A, R]):
    """As `Decorator`, for a handler that replies with an `R`."""

    @overload
    def __call__(self, do: str, /) -> str: ...
    @overload
    def __call__(self, do: Callable[Concatenate[C, A, P], Answer[R]], /) -> Callable[Concatenate[C, A, P], Any]: ...
    @overload
    def __call__(self, do: TakesMe[C, Answer[R]], /) -> Callable[[C], Any]: ...
    @overload
    def __call__(self, do: TakesNothing[Answer[R]], /) -> Callable[[], Any]: ...
    def __call__(self, do: Any, /) -> Any: ...


class Hook(Generic[C, A]):
    """As `Decorator`, with or without `order` and `mode`."""

    @overload
    def __call__(self, /, *, order: int = 0, mode: str | None = None) -> Decorator[C, A]: ...
    @overload
    def __call__(self, do: str, /, *, order: int = 0, mode: str | None = None) -> str: ...
    @overload
    def __call__(
        self, do: Callable[Concatenate[C, A, P], R], /, *, order: int = 0, mode: str | None = None
    ) -> Callable[Concatenate[C, A, P], R]: ...
    @overload
    def __call__(self, do: TakesMe[C, R], /, *, order: int = 0, mode: str | None = None) -> Callable[[C], R]: ...
    @overload
    def __call__(self, do: TakesNothing[R], /, *, order: int = 0, mode: str | None = None) -> Callable[[], R]: ...
    def __call__(self, do: Any = None, /, *, order: int = 0, mode: str | None = None) -> Any: ...
