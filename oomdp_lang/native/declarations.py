"""Marks the functions that only compiled code calls. Numba is told of them when it first has a kernel to compile."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

WAITING = deque[tuple[str, Callable[..., Any]]]()
"""The kind and the function of each that Numba does not know yet."""


def helper(function: F) -> F:
    """A function that is inlined into the kernels that call it."""
    WAITING.append(("helper", function))
    return function


def compiled_as(body: Callable[..., Any]) -> Callable[[F], F]:
    """A helper that Python calls too, and for which kernels have another body."""

    def declare(function: F) -> F:
        vars(function)["oomdp_body"] = body
        return helper(function)

    return declare


def method(function: F) -> F:
    """A helper that is a method of a named tuple, so that kernels can be generic over several kinds of tuple."""
    WAITING.append(("method", function))
    return helper(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    """As Numba's `intrinsic`, but the first parameter is the module `numba.types`."""
    WAITING.append(("intrinsic", function))
    return function
