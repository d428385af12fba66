"""A task's compiled key functions, and the buffers that each of their users needs."""

from threading import local
from typing import NamedTuple
from weakref import finalize

import numpy as np

from oomdp_lang import limits
from oomdp_lang.codegen.keys import KeyPlan, key_unit
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.unit import Unit
from oomdp_lang.native import abi
from oomdp_lang.runtime.compiled import Compiled, address
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic


class Keyer(NamedTuple):
    """What a kernel needs to find keys. After a call, `order` gives each rank's object and `rank` each object's."""

    function: int
    context: np.ndarray
    key: np.ndarray
    order: np.ndarray
    rank: np.ndarray
    first_twin: np.ndarray


class Keys:
    """Maps the states of one task to keys that ignore the names of objects, and back."""

    def __init__(self, layout: Layout) -> None:
        self._plain = plan = KeyPlan(layout)
        if (linked := sum(map(len, plan.linked_cells))) > limits.LINKED_OBJECTS:
            message = f"{linked:,} unnamed objects have references or relations; the limit is {limits.LINKED_OBJECTS:,}"
            raise CheckError([Diagnostic(layout.model.origin, message)])
        unit, self.plan = self._emitted(plan)
        self.compiled = Compiled(unit, layout.model)
        self._own = local()
        self._search = None
        if plan.linked_cells:
            from oomdp_lang.runtime.canonical import Search  # Only these tasks need kernels for their keys.

            self._search = Search(plan)

    def _emitted(self, plain: KeyPlan) -> tuple[Unit, KeyPlan]:
        """The functions, and the plan by which callers use `key`."""
        return key_unit(plain), plain

    def new_keyer(self, optimises: bool = True) -> Keyer:
        """Buffers for one caller at a time."""
        plan, count = self.plan, len(self.plan.model.population.names)
        context = self.compiled.new_context()
        for each in (self._plain, plan):
            views = [context[start : start + count] for start in (each.order, each.rank, each.first_twin)]
            for view in views:
                view[:] = np.arange(count)
        if self._search:
            search = self._search.closure()
            context[abi.SEARCH], context[abi.SEARCH_CONTEXT] = search.function, search.context
            finalize(context, lambda held: None, search)  # The search must live as long as the context.
        return Keyer(self.compiled.address("key", optimises), context, np.zeros(plan.words, np.int64), *views)

    def find(self, words: bytes) -> Keyer:
        """The calling thread's keyer, with the key, order and twins of a state."""
        if not hasattr(self._own, "keyer"):
            self._own.keyer = self.new_keyer()
        keyer = self._own.keyer
        self.compiled.function("key")(address(keyer.context), words, 1, address(keyer.key))
        return keyer

    def identity(self, words: bytes) -> bytes:
        """What two states have in common exactly if they are equal."""
        return self.find(words).key.tobytes()

    def unpack(self, key: np.ndarray, template: np.ndarray) -> np.ndarray:
        """The words of a state with that key. The template has the values of task objects."""
        words = template.copy()
        self.compiled.function("unpack")(0, key.tobytes(), 0, address(words))
        return words
