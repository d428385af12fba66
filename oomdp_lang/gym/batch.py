"""Some environments of one task in flat arrays, and the compiled code that steps them."""

import ctypes
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.codegen import environments
from oomdp_lang.codegen.action_inputs import OBSERVING
from oomdp_lang.codegen.environments import BatchPlan
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.gym.actions import Actions, Discrete
from oomdp_lang.gym.observers import OBSERVERS, Observer
from oomdp_lang.gym.structured_actions import Structured
from oomdp_lang.native import abi
from oomdp_lang.native.machine_code import Optimisation
from oomdp_lang.runtime.action_values import why_illegal
from oomdp_lang.runtime.compiled import Compiled, address
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import AT_THE_START, Task

NO_LIMIT = -1
"""Gymnasium's `max_episode_steps` for episodes that are never truncated."""
_MOST_STEPS = 2**63 - 1
_OF_CONTEXT = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
"""`advance` reads only its first argument, and ctypes takes 50 ns for each."""


class Settings(NamedTuple):
    """What a user may ask of an environment."""

    observation: str = "vector"
    illegal: str = "replace"
    max_episode_steps: int | None = None


class Caller(NamedTuple):
    """One thread's way to `advance`."""

    context: np.ndarray
    advance: Callable[[], int]
    held: object


@lru_cache(maxsize=16)
def _compile(
    task: Task, settings: Settings, autoresets: bool, is_vector: bool
) -> tuple[Observer, Actions, BatchPlan, Compiled]:
    if not any(action.has_choices for action in task.model.actions):
        raise OomdpError(f"{task} has no actions, and a Gymnasium environment needs one")
    is_numbered = task.model.has_plain_actions or settings.observation == "index"
    observer, actions = OBSERVERS[settings.observation](task), Discrete(task) if is_numbered else Structured(task)
    most_steps = _MOST_STEPS if settings.max_episode_steps == NO_LIMIT else settings.max_episode_steps
    assert most_steps
    layout, raises = observer.observation.layout, settings.illegal == "raise"
    plan = BatchPlan(layout, observer.observation, actions.input, autoresets, raises, most_steps, is_vector)
    return observer, actions, plan, Compiled(environments.environments_unit(plan), task.model, Optimisation.VECTOR)


def _checked(settings: Settings, task: Task) -> Settings:
    """With the limit on steps filled in."""
    for what, given, known in (
        ("kind of observation", settings.observation, tuple(OBSERVERS)),
        ("treatment of illegal actions", settings.illegal, ("replace", "raise")),
    ):
        if given not in known:
            raise OomdpError(unknown(what, str(given), known))
    limit = task.horizon if settings.max_episode_steps is None else settings.max_episode_steps
    if not isinstance(limit, int | np.integer) or not (0 < limit <= _MOST_STEPS or limit == NO_LIMIT):
        raise OomdpError(f"`max_episode_steps` must be a whole number from 1, or -1 for no limit; got {limit!r}")
    return settings._replace(max_episode_steps=int(limit))


class Batch:
    """`arrays` has the buffers of `BatchPlan`, and `caller.advance()` carries out each environment's command."""

    def __init__(self, task: Task, count: int, settings: Settings, autoresets: bool) -> None:
        self.task, self.count, self.settings, self._autoresets = task, count, _checked(settings, task), autoresets
        self.observer, self.actions, plan, self._compiled = _compile(task, self.settings, autoresets, count != 1)
        size = sum(np.dtype(kind).itemsize * (width or 1) for kind, width in plan.buffers.values())
        if not isinstance(count, int | np.integer) or not 0 < int(count) * size <= limits.TABLE_BYTES:
            raise OomdpError(
                f"the number of environments must be 1 or more, and they must fit in memory; got {count!r}"
            )
        self.arrays = {
            name: np.zeros(count if width is None else (count, width), kind)
            for name, (kind, width) in plan.buffers.items()
        }
        if "masks" in self.arrays:
            self.arrays["masks"][:] = 1
        self.fixed_part = np.zeros(plan.observation.size, plan.observation.dtype)
        self._compiled.run("observe_fixed", task.declared_words.tobytes(), 0, self.fixed_part, list)
        self.arrays["observations"][:] = self.fixed_part
        self.callers: list[Caller] = []
        self.caller = self.new_caller()

    def new_caller(self) -> Caller:
        """It goes through all environments, until its context says otherwise."""
        context = self._compiled.new_context()
        context[environments.STOP] = self.count
        context[environments.ADDRESSES :][: len(self.arrays)] = list(map(address, self.arrays.values()))
        advance = partial(_OF_CONTEXT(self._compiled.address("advance")), address(context))
        self.callers.append(Caller(context, advance, self.observer.prepare(context)))
        return self.callers[-1]

    def advance_only(self, mode: int) -> int:
        """The result of `advance` in another mode."""
        self.caller.context[environments.MODE] = mode
        try:
            return self.caller.advance()
        finally:
            self.caller.context[environments.MODE] = environments.ALL

    def renew_observations(self) -> None:
        """Has `advance` write into a new array, so that the last one can be given away without a copy."""
        self.arrays["observations"] = rows = np.tile(self.fixed_part, (self.count, 1))
        self.arrays["shown_data"][:] = 0
        for caller in self.callers:
            caller.context[environments.ADDRESSES + list(self.arrays).index("observations")] = address(rows)

    def state(self, environment: int) -> State:
        """That of one environment."""
        return State(self.task, self.arrays["states"][environment].tobytes())

    def prepare_reset(self, chosen: np.ndarray | int, starts: Mapping[int, State]) -> None:
        """Has the chosen environments start anew at the next `advance`, some of them from given states."""
        task, arrays = self.task, self.arrays
        # All are checked before anything changes.
        statuses = [abi.GOAL if task.is_goal(state) else task.is_terminal(state) for state in starts.values()]
        arrays["commands"][chosen] = environments.RESET
        for (environment, state), status in zip(starts.items(), statuses, strict=True):
            arrays["states"][environment], arrays["status"][environment] = state.array, status
            arrays["commands"][environment] = environments.REFRESH

    def error(self, result: int, caller: Caller) -> OomdpError:
        """For a result of `advance` other than 0."""
        environment, taken = caller.context[[environments.FAULTY_ENVIRONMENT, environments.FAULTY_ACTION]].tolist()
        if result == environments.MALFORMED:
            return self.actions.malformed(self.arrays["actions"][environment])
        notes = [AT_THE_START] if taken == environments.RESETTING else self.task.notes(self.state(environment))
        if taken not in (environments.RESETTING, OBSERVING):
            action = self.actions.taken(caller.context, taken)
            if result == environments.ILLEGAL:
                reason = why_illegal(action, self.state(environment))
                return OomdpError(f"`{action}` is not legal: {reason}\n  {notes[0]}")
            notes.append(f"action: {action}")
        return self._compiled.fault(result, caller.context, notes)

    def __reduce__(self) -> tuple[Any, ...]:
        # The words of a state with other data than the task's own hold an address, so it is pickled as a `State`.
        others = np.flatnonzero(self.arrays["states"][:, -1]).tolist() if self.task.layout.shared else []
        contents = self.arrays, {environment: self.state(environment) for environment in others}
        return Batch, (self.task, self.count, self.settings, self._autoresets), contents

    def __setstate__(self, contents: tuple[dict[str, np.ndarray], dict[int, State]]) -> None:
        for name, array in contents[0].items():
            self.arrays[name][...] = array
        for environment, state in contents[1].items():
            self.arrays["states"][environment] = state.array
            self.arrays["shown_data"][environment] = environments.UNKNOWN_DATA
