"""Asks a policy about the states that differ from one state in one or two numbers."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from typing import TYPE_CHECKING

import numpy as np

from oomdp_lang.check import check_formula
from oomdp_lang.codegen.layout import decode, encode
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import ir, types
from oomdp_lang.model.view_defaults import actor_of, placed_groups
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.parser import parse_formula
from oomdp_lang.syntax.source import Source
from oomdp_lang.view.episodes import episode

if TYPE_CHECKING:
    from oomdp_lang.values.policy import TaskPolicy

_REAL_POINTS, _MOST_POINTS = 60, 200
_EPISODES, _STEPS = 5, 500
_TRIES = 400
_DIAGONAL_DEGREES = 12


@dataclass(frozen=True)
class Axis:
    name: str
    word: int
    type: types.Type
    points: np.ndarray

    def read(self, state: State) -> float:
        return decode(state.extended[self.word :], self.type)


class Sweep:
    """Its arrays go by x and then by y. A state that is terminal, faulty or unknown to the policy has no value."""

    def __init__(
        self, policy: "TaskPolicy", state: State, names: Sequence[str], generator: np.random.Generator
    ) -> None:
        self.task, self.state, self._generator = policy.task, state, generator

        @cache
        def visited() -> list[State]:
            starts = [state, *(self.task.reset(generator) for _ in range(_EPISODES - 1))]
            return [moment.state for start in starts for moment in islice(episode(policy, start, generator), _STEPS)]

        self.axes = [_axis(name, state, visited) for name in names or _default_names(self.task)]
        if len({axis.word for axis in self.axes}) < len(self.axes):
            raise OomdpError(f"both axes are `{self.axes[0].name}`")
        shape = [len(axis.points) for axis in self.axes]
        self.values, self.actions = np.full(shape, np.nan), np.full(shape, None, object)
        for cell in product(*map(range, shape)):
            with suppress(Fault):
                if q := policy.q(self._state_at(cell)):
                    self.actions[cell], self.values[cell] = max(q.items(), key=lambda pair: pair[1])
                elif not policy.has_values and (best := policy.best_actions(self._state_at(cell))):
                    self.actions[cell] = best[0]
        if not self.actions.astype(bool).any():
            swept = " and ".join(f"`{axis.name}`" for axis in self.axes)
            raise OomdpError(f"the policy has no value for any state that differs from this one only in {swept}")

    @property
    def is_over_position(self) -> bool:
        return [axis.name for axis in self.axes] == _position_names(self.task)

    def heading(self, action: Action) -> complex | None:
        """The one of eight directions in which the action moves the point, if it clearly has one."""
        cells, moves = np.argwhere(self.actions.astype(bool)), []
        for cell in cells[self._generator.integers(len(cells), size=_TRIES)].tolist():
            state = self._state_at(cell)
            with suppress(OomdpError):  # It is not legal there, or faults.
                following, _ = self.task.step(state, action, self._generator)
                moves.append(complex(*(axis.read(following) - axis.read(state) for axis in self.axes)))
        made = np.array([move for move in moves if move])
        if 5 * len(made) <= len(moves):
            return None
        made = made[abs(made) <= 2 * np.median(abs(made))]  # A fall back to the start says nothing of the direction.
        mean = (made / abs(made)).mean()
        degrees = math.degrees(np.angle(mean))
        unit = 45 if abs(degrees % 90 - 45) < _DIAGONAL_DEGREES else 90
        return complex(np.exp(1j * math.radians(round(degrees / unit) * unit % 360))) if abs(mean) > 0.2 else None

    def _state_at(self, cell: Sequence[int]) -> State:
        words = self.state.extended.copy()
        for axis, position in zip(self.axes, cell, strict=True):
            words[axis.word] = encode(axis.points[position], axis.type)[0]
        return State(self.task, self.task.layout.compact(words).tobytes())


def _name(owner: str, attribute: ir.Attribute, item: int | None) -> str:
    return f"{owner}.{attribute.name}" + f"[{item}]" * isinstance(attribute.type, types.Tuple)


def _position_names(task: Task) -> list[str]:
    actor = actor_of(task.model)
    point = placed_groups(task.model)[actor] if actor else ()
    return [_name(actor.name, part.attribute, part.item) for part in point if actor and isinstance(part, ir.Place)]


def _default_names(task: Task) -> list[str]:
    """The position of the object that moves, or else the first two numbers that steps change."""
    if len(names := _position_names(task)) == 2:
        return names
    model, assignments = task.model, ir.walk((*task.model.actions, *task.model.after))
    changed = {place.attribute for node in assignments if isinstance(node, ir.Assign) for place in node.places}
    numbers = (
        _name(name, attribute, item)
        for name, id_ in model.population.ids.items()
        for attribute in model.attributes_of(id_)
        for item, type_ in enumerate(types.scalars(attribute.type))
        if attribute in changed and not attribute.axes and isinstance(type_, types.Number)
        if not model.population.classes[id_].is_task and id_ not in model.population.transient
    )
    if not (names := list(islice(numbers, 2))):
        raise OomdpError(f"a map needs a number to vary, and the steps of `{task.label}` change none")
    return names


def _axis(text: str, state: State, visited: Callable[[], list[State]]) -> Axis:
    """`car.x`, or `car.x in 0..5`. Without bounds, the range is that of the policy's episodes."""
    task, limits = state.task, None
    match parse_formula(Source.of("<axis>", text)):
        case tree.Comparison(operators=("in",), operands=(subject, tree.Range(low=first, high=last))):
            text, limits = subject.span.text, tuple(task.evaluate(end.span.text, state) for end in (first, last))
    place = check_formula(task.model, text)
    parts = [place.owner, *place.indexes] if isinstance(place, ir.Place) else []
    fixed = [part.value for part in parts if isinstance(part, ir.Const)]
    if not (isinstance(place, ir.Place) and isinstance(place.type, types.Number)) or len(fixed) < len(parts):
        raise OomdpError(f"an axis is a number that an object has, as in `agent.x`, but got `{text}`")
    if task.model.population.classes[fixed[0]].is_task:
        raise OomdpError(f"`{text}` belongs to a task object, whose values are fixed")
    task.evaluate(text, state)  # It faults if an object of the place does not exist.
    start, factors = task.layout.formula(place.attribute)
    word = start + (place.item or 0) + sum(map(math.prod, zip(fixed, factors, strict=True)))
    if limits is None and place.type.bounds is None:
        seen = [decode(other.extended[word:], place.type) for other in visited()]
        limits = min(seen), max(seen)
    low, high = limits or place.type.bounds or ()
    is_sound = all(isinstance(end, int | float) and types.contains(place.type, end) for end in (low, high))
    if not (is_sound and 0 <= high - low < 1e300 and (place.type.is_real or math.ceil(low) <= high)):
        raise OomdpError(f"`{text}` is {place.type}, so it cannot range over {low}..{high}")
    if place.type.is_real:
        points = np.unique(low + (np.arange(_REAL_POINTS) + 0.5) * (high - low) / _REAL_POINTS)
    else:
        points = np.array(range(math.ceil(low), math.floor(high) + 1, int(high - low) // _MOST_POINTS + 1))
    return Axis(text.strip(), word, place.type, points)
