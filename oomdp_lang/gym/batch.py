"""Some environments of one task in flat arrays, and the compiled code that steps them."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from gymnasium import spaces

from oomdp_lang import limits
from oomdp_lang.codegen import environments
from oomdp_lang.codegen.observations import Attributes, Observation, Propositions
from oomdp_lang.runtime.compiled import Compiled, address
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import AT_THE_START, Task
from oomdp_lang.syntax.diagnostics import OomdpError, unknown

OBSERVATIONS = ("vector", "objects", "propositions")


@lru_cache(maxsize=16)
def _compile(task: Task, observes_props: bool, autoresets: bool) -> tuple[Observation, Compiled]:
    observation = Propositions(task.layout) if observes_props else Attributes(task.layout)
    return observation, Compiled(environments.environments_unit(task.layout, observation, autoresets), task.model)


class Batch:
    def __init__(self, task: Task, count: int, observation: str, illegal: str, autoresets: bool) -> None:
        if observation not in OBSERVATIONS:
            raise OomdpError(unknown("kind of observation", observation, OBSERVATIONS))
        if illegal not in ("replace", "raise"):
            raise OomdpError(unknown("treatment of illegal actions", illegal, ("replace", "raise")))
        if not task.action_count:
            raise OomdpError(f"{task} has no actions, and a Gymnasium environment needs one")
        self.task, self.count, self.kind, self.raises = task, count, observation, illegal == "raise"
        self._settings = task, count, observation, illegal, autoresets
        self._observation, self._compiled = _compile(task, observation == "propositions", autoresets)
        widths = {"states": task.layout.size, "observations": self._observation.size, "masks": task.action_count}
        if (
            not isinstance(count, int | np.integer)
            or not 0 < count * (8 * sum(widths.values()) + 64) <= limits.TABLE_BYTES
        ):
            raise OomdpError(
                f"the number of environments must be 1 or more, and they must fit in memory; got {count!r}"
            )
        self.arrays = {
            name: np.zeros((count, widths[name]) if name in widths else count, kind)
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
        low, high = np.array([bounds for _, *bounds in self._observation.columns()], np.float32).reshape(-1, 2).T
        if self.kind == "vector":
            return spaces.Box(low, high)
        return spaces.Dict([(name, spaces.Box(low[part], high[part])) for name, part in self._parts()])

    def shaped(self, observations: np.ndarray) -> Any:
        """A copy of one observation or of all, in the form of their space."""
        if self.kind == "objects":
            return {name: observations[..., part].copy() for name, part in self._parts()}
        return observations.astype(np.int8 if self.kind == "propositions" else np.float32)

    def state(self, environment: int) -> State:
        return State(self.task, self.arrays["states"][environment].tobytes())

    def refuse_illegal(self) -> None:
        actions, arrays = self.arrays["actions"], self.arrays
        is_masked = arrays["masks"][np.arange(self.count), actions % self.task.action_count] == 0
        for environment in np.flatnonzero(is_masked & (arrays["commands"] == environments.STEP))[:1]:
            self.task.legal_index(self.state(environment), int(actions[environment]))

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
