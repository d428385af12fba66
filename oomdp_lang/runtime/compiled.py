"""A compiled unit, the contexts that it runs in, and its faults."""

import ctypes
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, wraps
from threading import local
from typing import TypeAlias, TypeVar

import numpy as np

from oomdp_lang.arguments import shown
from oomdp_lang.codegen.layout import decode
from oomdp_lang.codegen.unit import Unit
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import ir
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native import abi
from oomdp_lang.native.engine import Engine
from oomdp_lang.native.machine_code import Optimisation, machine_code
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError

T = TypeVar("T")
Owner = TypeVar("Owner")
Seed: TypeAlias = "int | np.random.SeedSequence | np.random.Generator | None"
"""Such annotations are quoted, so that solving need not import `numpy.random`."""

_SECONDS_TO_OPTIMISE_A_CHARACTER = 8e-7


class Fault(LocatedError):
    """Something that the language forbids happened in a run."""


DEFAULT_SEEDS: "ContextVar[np.random.Generator | None]" = ContextVar("default_seeds", default=None)
"""Where it is set, as in a user's method, calls without a seed draw one from it."""


def seed_word(seed: Seed) -> int:
    """A generator's state. A NumPy generator advances; no seed gives a fresh state."""
    if isinstance(seed, np.random.Generator):
        if type(bits := seed.bit_generator) is np.random.PCG64:  # The same number, ten times as fast.
            return int(bits.random_raw()) - 2**63
        return int(seed.integers(-(2**63), 2**63))
    return int(seed_sequence(seed).generate_state(1, np.uint64).view(np.int64)[0])


def seed_sequence(seed: "int | np.random.SeedSequence | None", *path: int) -> "np.random.SeedSequence":
    """An independent stream for each path."""
    if isinstance(seed, np.random.SeedSequence):
        return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *path))
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise OomdpError(f"a seed is a whole number from 0 up, not {shown(seed)}")
    if seed is None and (generator := DEFAULT_SEEDS.get()):
        seed = int(generator.integers(2**63))
    return np.random.SeedSequence(seed, spawn_key=path)


def address(array: np.ndarray) -> int:
    """Where an array's data lies. The caller must keep the array alive."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    except (TypeError, ValueError):  # It is read-only, strided or empty. This way takes three times as long.
        return array.ctypes.data


def compiled_once(make: Callable[[Owner], T]) -> "cached_property[T]":
    """A cached property that threads cannot make twice: the loser's code would be freed while it runs."""

    @wraps(make)
    def first_made(owner: Owner) -> T:
        return owner.__dict__.setdefault(make.__name__, make(owner))

    return cached_property(first_made)


class Compiled:
    """The machine code of a unit, which is made when it is first needed. It lives as long as this object."""

    def __init__(
        self,
        unit: Unit,
        model: TaskModel,
        optimisation: Optimisation = Optimisation.SCALAR,
        prepare: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        self._prepare = prepare  # It fills in each new context.
        self._text, self._optimisation = str(unit.module), optimisation
        self._functions: dict[str, Callable[..., int]] = {}
        self._own = local()
        self._model = model
        self._data = unit.data  # The code holds the addresses of these arrays.
        self._context_words = unit.context_words
        self.sites = unit.sites

    @compiled_once
    def _engine(self) -> Engine:
        return Engine(machine_code(self._text, self._optimisation))

    @compiled_once
    def _unoptimised(self) -> Engine:
        return Engine(machine_code(self._text, Optimisation.NONE))

    @cached_property
    def _is_cached(self) -> bool:
        return bool(machine_code(self._text, self._optimisation, may_compile=False))

    @property
    def seconds_to_optimise(self) -> float:
        """About how long its code would take to make. It is 0 if that is at hand."""
        return 0.0 if "_engine" in vars(self) or self._is_cached else _SECONDS_TO_OPTIMISE_A_CHARACTER * len(self._text)

    def address(self, name: str, optimises: bool = True) -> int:
        """The address of a function, for a kernel to call. Contexts serve the optimised and the unoptimised alike."""
        return (self._engine if optimises or not self.seconds_to_optimise else self._unoptimised).address(name)

    def function(self, name: str) -> Callable[..., int]:
        """A function, for Python to call."""
        if name not in self._functions:
            self._functions[name] = self._engine.function(name)
        return self._functions[name]

    def new_context(self) -> np.ndarray:
        """Scratch space for one caller at a time."""
        context = np.zeros(self._context_words, np.int64)
        if self._prepare:
            self._prepare(context)
        return context

    @property
    def context(self) -> np.ndarray:
        """The calling thread's own context."""
        if not hasattr(self._own, "context"):
            self._own.context = self.new_context()
        return self._own.context

    def run(
        self,
        name: str,
        input_: bytes | int,
        number: int,
        output: np.ndarray | None,
        notes: Callable[[], Sequence[str]],
        seed: int = 0,
    ) -> int:
        """Calls a function in this thread's context, and raises its fault."""
        context = self.context
        context[abi.RANDOM] = seed
        result = self.function(name)(address(context), input_, number, 0 if output is None else address(output))
        if result < 0:
            raise self.fault(result, context, notes())
        return result

    def fault(self, result: int, context: np.ndarray, notes: Sequence[str]) -> Fault:
        """The error for a negative result, with the value that the context holds."""
        site, cited = self.sites[~result], ""
        if site.value_type:
            cited = self._model.show(decode(context[site.value_offset :], site.value_type), site.value_type)
        return Fault([Diagnostic(site.span, site.message.replace(ir.VALUE, cited), tuple(notes))])
