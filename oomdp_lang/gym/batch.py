"""Some environments of one task in flat arrays, and the compiled code that steps them."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from gymnasium import spaces

from oomdp_lang import limits
from oomdp_lang.codegen import environments
from oomdp_lang.codegen.observations import Attributes, Observation, Propositions
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.native import abi
from oomdp_lang.runtime.compiled import Compiled, address
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import AT_THE_START, Task

OBSERVATIONS = ("vector", "objects", "propositions")
NO_LIMIT = -1
"""Gymnasium's `max_episode_steps` for episodes that are never truncated."""
_MOST_STEPS = 2**63 - 1


@lru_cache(maxsize=16)
def _compile(task: Task, observes_props: bool, autoresets: bool, horizon: int) -> tuple[Observation, Compiled]:
    observation = Propositions(task.layout) if observes_props else Attributes(task.layout)
    unit = environments.environments_unit(task.layout, observation, autoresets, horizon)
    return observation, Compiled(unit, task.model)


class Batch:
    def __init__(
        self, task: Task, count: int, observation: str, illegal: str, max_episode_steps: int | None, autoresets: bool
    ) -> None:
        if observation not in OBSERVATIONS:
            raise OomdpError(unknown("kind of observation", observation, OBSERVATIONS))
        if illegal not in ("replace", "raise"):
            raise OomdpError(unknown("treatment of illegal actions", illegal, ("replace", "raise")))
        if not task.action_count:
            raise OomdpError(f"{task} has no actions, and a Gymnasium environment needs one")
        limit = task.horizon if max_episode_steps is None else max_episode_steps
        if not isinstance(limit, int | np.integer) or not (0 < limit <= _MOST_STEPS or limit == NO_LIMIT):
            raise OomdpError(f"`max_episode_steps` must be a whole number from 1, or -1 for no limit; got {limit!r}")
        self.max_episode_steps = int(limit)
        self.task, self.count, self.kind, self.raises = task, count, observation, illegal == "raise"
        self._settings = task, count, observation, illegal, limit, autoresets
        horizon = _MOST_STEPS if limit == NO_LIMIT else int(limit)
        self._observation, self._compiled = _compile(task, observation == "propositions", autoresets, horizon)
        widths = {"states": task.layout.size, "observations": self._observation.size, "masks": task.action_count}
        if (
            not isinstance(count, int | np.integer)
            or not 0 < count * (8 * sum(widths.values()) + 64) <= limits.TABLE_BYTES
        ):
            raise OomdpError(
                f"the number of environments must be 1 or more, and they must fit in memory; got {count!r}"
            )
        self.arrays = {
            name: np.zeros((count, widths[name]) if name in widths else count, kind or self._observation.dtype)
            for name, kind in environments.BUFFERS.items()
        }
        self.arrays["masks"][:] = 1
        self._addresses = np.array([address(array) for array in self.arrays.values()])
        self._context = self._compiled.new_context()
        self.advance = partial(
            self._compiled.function("advance"), address(self._context), address(self._addresses), count, 0
        )

    @property
    def observation_names(self) -> list[str]:
        return [name for name, _, _ in self._observation.columns()]

    def observation_space(self) -> spaces.Space[Any]:
        if self.kind == "propositions":
            return spaces.MultiBinary(self._observation.size)
        dtype = self.arrays["observations"].dtype.type
        low, high = np.array([bounds for _, *bounds in self._observation.columns()], dtype).reshape(-1, 2).T
        if self.kind == "vector":
            return spaces.Box(low, high, dtype=dtype)
        return spaces.Dict([(name, spaces.Box(low[part], high[part], dtype=dtype)) for name, part in self._parts()])

    def shaped(self, observations: np.ndarray) -> Any:
        """A copy of one observation or of all, in the form of their space."""
        if self.kind == "objects":
            return {name: observations[..., part].copy() for name, part in self._parts()}
        return observations.astype(np.int8) if self.kind == "propositions" else observations.copy()

    def state(self, environment: int) -> State:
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

    def refuse_illegal(self) -> None:
        actions, arrays = self.arrays["actions"], self.arrays
        is_masked = arrays["masks"][np.arange(self.count), actions % self.task.action_count] == 0
        for environment in np.flatnonzero(is_masked & (arrays["commands"] == environments.STEP))[:1]:
            self.task.action_space.legal_index(self.state(environment), int(actions[environment]))

    def error(self, result: int) -> OomdpError:
        if result == environments.BAD_ACTION:
            given = self.arrays["actions"]
            wrong = given[(given < 0) | (given >= self.task.action_count)][0]
            return OomdpError(f"an action is a number from 0 to {self.task.action_count - 1}, not {wrong}")
        environment, action = self._context[[environments.FAULTY_ENVIRONMENT, environments.FAULTY_ACTION]].tolist()
        notes = [AT_THE_START]
        if action != environments.RESETTING:
            notes = self.task.notes(self.state(environment), None if action == environments.OBSERVING else action)
        return self._compiled.fault(result, self._context, notes)

    def _parts(self) -> list[tuple[str, slice]]:
        assert isinstance(self._observation, Attributes)
        return [(name, part) for name, part in self._observation.slices.items() if part.stop > part.start]

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, self._settings, self.arrays

    def __setstate__(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self.arrays[name][...] = array
