"""Fixed data, which the states of a task share.

A state then holds the other attributes and, last, one word for the data. That is 0 for the task's own. A state that
was built by hand or projected from another task may have other data, and the word is then the address of that.

    state       other attributes | address
    extended    other attributes | address | data | renaming

The renaming says whether the data is the task's own under other names. If so, it has the object in the data for each
of the task's own, and the reverse. Keys need it.
"""

import ctypes
import zlib
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np

from oomdp_lang.codegen import shared_keys
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import emit_reset
from oomdp_lang.codegen.keys import KeyPlan, key_unit
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.unit import Unit
from oomdp_lang.model import ir, types
from oomdp_lang.model.fixed import Slices, lesser_data, shared_data
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native.engine import SIGNATURE
from oomdp_lang.native.machine_code import Optimisation
from oomdp_lang.runtime.automorphisms import Symmetry, TooSymmetric
from oomdp_lang.runtime.compiled import Compiled, Fault, address, compiled_once
from oomdp_lang.runtime.keys import Keys

_FEW_SYMMETRIES = 32
_OTHER_DATA: dict[tuple[object, int], list[np.ndarray]] = {}
"""By a task's identity and a checksum. A state of any copy of that task may hold its address, so none is ever freed."""


def layout_of(model: TaskModel, identity: object) -> Layout:
    """The layout of a task's states. They keep their fixed data if it is small, or faults, or is too symmetric."""
    whole = Layout(model)
    with suppress(Fault, TooSymmetric):
        if model.told_apart:  # It takes the states of the task as they are.
            if (slices := lesser_data(model)) and layout_of(replace(model, told_apart=()), identity).shared:
                return SharedLayout(model, slices, identity)
        elif slices := shared_data(model):
            return SharedLayout(model, slices, identity)
        elif (slices := lesser_data(model)) and (plan := KeyPlan(whole)).linked_cells and not plan.sorted_cells:
            # Data that tells nearly all objects apart spares each key its search for a canonical order.
            layout = SharedLayout(model, slices, identity)
            if layout.symmetry.order <= _FEW_SYMMETRIES:
                return layout
    return whole


class SharedLayout(Layout):
    """The layout of states that share their fixed data."""

    def __init__(self, model: TaskModel, slices: Slices, identity: object) -> None:
        super().__init__(model, slices.attributes)
        self.start, self._identity = slices.rest, identity
        self.whole = Layout(model)
        """The layout in which each state holds its own data, as in files of earlier releases."""
        self._whole_words = np.concatenate([np.arange(w.start, w.stop) for w in map(self.words, model.stored)])
        self.data_size = self.whole.size + 1 - self.size
        self.data = np.zeros(self.data_size + 1 + 2 * len(model.population.names), np.int64)
        self.data = self.of_whole(_run_start(model, slices))[self.size :]
        self.symmetry = Symmetry({attribute: words for attribute, (words, _) in self.shared_places.items()}, model)

    def of_whole(self, states: np.ndarray) -> np.ndarray:
        """The extended states for those of the whole layout."""
        extended = np.zeros((*states.shape[:-1], self.size + len(self.data)), np.int64)
        extended[..., self._whole_words] = states
        return extended

    def to_whole(self, state: np.ndarray) -> np.ndarray:
        """A state in the whole layout."""
        return self.extended(state)[self._whole_words]

    def extended(self, states: np.ndarray) -> np.ndarray:
        """A state or rows of them, each with its data after it."""
        data = np.array([self._data_at(at) for at in states[..., -1].ravel().tolist()], np.int64)
        return np.concatenate([states, data.reshape(*states.shape[:-1], len(self.data))], axis=-1)

    def compact(self, extended: np.ndarray) -> np.ndarray:
        """The states that extended ones stand for."""
        states, rows = extended[..., : self.size].copy(), extended.reshape(-1, extended.shape[-1])
        states[..., -1] = np.reshape([self._address_of(row) for row in rows], states.shape[:-1])
        return states

    def lasting(self, words: bytes) -> bytes:
        """The words of a state, with no address of a projection's buffer."""
        state = np.frombuffer(words, np.int64)
        return self.compact(self.extended(state)).tobytes() if state[-1] else words

    def has_own_data(self, state: np.ndarray) -> bool:
        """Whether a state's data is the task's own, perhaps with objects renamed."""
        return not state[-1] or bool(self._data_at(int(state[-1]))[self.data_size])

    def _data_at(self, at: int) -> np.ndarray:
        return np.frombuffer(ctypes.string_at(at, self.data.nbytes), np.int64) if at else self.data

    def _address_of(self, extended: np.ndarray) -> int:
        words = extended[self.size : self.size + self.data_size]
        if np.array_equal(words, self.data[: self.data_size]):
            return 0
        known = _OTHER_DATA.setdefault((self._identity, zlib.crc32(words.tobytes())), [])
        for data in known:
            if np.array_equal(words, data[: self.data_size]):
                return address(data)
        known.append(data := np.concatenate([words, self._renaming(extended)]))
        return address(data)

    def _renaming(self, extended: np.ndarray) -> np.ndarray:
        images = self.symmetry.isomorphism({attribute: self.places(extended, attribute) for attribute in self.shared})
        return self.data[self.data_size :] if images is None else np.array([1, *images, *np.argsort(images)], np.int64)

    def write_renaming(self, _context: int, data_at: int, _number: int, output: int) -> int:
        """For compiled code: finds the renaming for the data at an address."""
        renaming = self._renaming(np.concatenate([np.zeros(self.size, np.int64), self._data_at(data_at)]))
        ctypes.memmove(output, address(renaming), renaming.nbytes)
        return 0


class SharedKeys(Keys):
    """The keys of states that share their fixed data."""

    def __init__(self, layout: SharedLayout) -> None:
        self._layout, model = layout, layout.model
        self._match = SIGNATURE(layout.write_renaming)
        held = replace(model, attributes=tuple(a for a in model.attributes if a not in layout.shared))
        names = list(model.population.names)
        for twins in layout.symmetry.twins:
            for id_ in twins:
                names[id_] = names[twins[0]]
        super().__init__(Layout(replace(held, told_apart=tuple(names))))

    def identity(self, words: bytes) -> bytes:
        """What two states have in common exactly if they are equal. Other data than the task's own must count too."""
        state = np.frombuffer(words, np.int64)
        if self._layout.has_own_data(state):
            return super().identity(words)
        return b"\0" + self._whole.identity(self._layout.to_whole(state).tobytes())

    @compiled_once
    def _whole(self) -> Keys:
        return Keys(self._layout.whole)

    def _emitted(self, plain: KeyPlan) -> tuple[Unit, KeyPlan]:
        unit, layout, plan = key_unit(plain, shared_keys.PLAIN_KEY), self._layout, copy(plain)
        plan.layout, plan.model = layout, layout.model
        plan.moving = {id_ for cell in layout.model.cells if cell[1:] for id_ in cell}
        plan.bits, plan.words = plain.bits + 1, plain.bits // 64 + 1
        match = ctypes.cast(self._match, ctypes.c_void_p).value or 0
        results = shared_keys.SharedKey(unit, plain, plan, layout.symmetry.elements, layout.data_size, match).results
        plan.order, plan.rank, plan.first_twin = (
            results + part * len(layout.model.population.names) for part in range(3)
        )
        return unit, plan


def _run_start(model: TaskModel, slices: Slices) -> np.ndarray:
    """The words that the slice of the start for the fixed data sets, in the whole layout."""
    never = replace(model.goal, body=ir.Const(model.origin, types.BOOL, False))
    unset = model.unset.intersection(slices.attributes)
    layout = Layout(replace(model, object_lines=(), init=slices.data, unset=unset, goal=never, terminal=never))
    code, words = Emitter(Unit(), "reset", layout, Generator), np.empty(layout.size, np.int64)
    emit_reset(code)
    Compiled(code.unit, model, Optimisation.NONE).run("reset", 0, 0, words, list)
    return words
