"""A task as many Gymnasium environments, which step in one native loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from oomdp_lang.codegen.environments import LOOK, ONLY_RESETS
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.gym.batch import Batch, Settings
from oomdp_lang.gym.environment import RENDERING, OfTask, reset_options
from oomdp_lang.gym.observers import Fluents, Vector
from oomdp_lang.gym.threads import Shares
from oomdp_lang.runtime.compiled import seed_word
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task


class VectorEnvironment(OfTask, VectorEnv[Any, Any, Any]):
    """With the same seed and actions, it gives what a `SyncVectorEnv` of single environments gives."""

    metadata: dict[str, Any] = {**RENDERING, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: Task,
        num_envs: int,
        observation: str = "vector",
        illegal: str = "replace",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
    ) -> None:
        if autoreset_mode not in (*AutoresetMode, *(known := [mode.value for mode in AutoresetMode])):
            raise OomdpError(unknown("`autoreset_mode`", str(autoreset_mode), known))
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self._set_render_mode(render_mode)
        settings = Settings(observation, illegal, max_episode_steps)
        self._batch = Batch(task, num_envs, settings, autoresets=self.autoreset_mode != AutoresetMode.DISABLED)
        self.num_envs = num_envs = int(num_envs)
        self.single_observation_space = self._batch.observer.space()
        self.single_action_space = self._batch.actions.space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._batch.arrays["generators"][:] = np.random.default_rng().integers(-(2**63), 2**63, num_envs)
        self._everyone = np.ones(num_envs, np.bool_)
        self._resets_at_once = self.autoreset_mode == AutoresetMode.SAME_STEP
        self._lends = not copy and type(self._batch.observer) in (Vector, Fluents)
        self._renews = copy and type(self._batch.observer) is Vector and bool(task.layout.shared)
        """A copy would read the fixed numbers of every environment, where a new array takes them from one row."""
        self._connect()

    def _connect(self) -> None:
        self._links = self._batch.actions.writer(self._batch.arrays["actions"]), Shares(self._batch).advance

    @property
    def states(self) -> list[State]:
        if not self._is_running:
            raise ResetNeeded("there are no states before `reset`")
        return [self._batch.state(environment) for environment in range(self.num_envs)]

    def action_masks(self) -> np.ndarray:
        """Which `Discrete` actions are legal in each environment."""
        return self._masks()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Among the options, `reset_mask` resets only some, and `state` is a start for all or a list of one each."""
        mask, state = reset_options(options, "reset_mask", "state")
        arrays, chosen = self._batch.arrays, np.asarray(self._everyone if mask is None else mask, np.bool_)
        states = state if isinstance(state, list | tuple) else [state] * self.num_envs
        seeds = range(int(seed), int(seed) + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if chosen.shape != (self.num_envs,) or {len(states), len(states if seeds is None else seeds)} != {
            self.num_envs
        }:
            raise OomdpError(f"seeds, states and `reset_mask` need one entry for each of {self.num_envs} environments")
        if not (self._is_running or chosen.all()):
            raise ResetNeeded("the first `reset` must reset all environments")
        words = {
            n: seed_word(seeding.np_random(int(own) if isinstance(own, np.integer) else own)[0])
            for n, own in enumerate(() if seeds is None else seeds)
            if own is not None and chosen[n]
        }
        commands = arrays["commands"].copy()
        self._batch.prepare_reset(
            chosen, {n: start for n, start in enumerate(states) if start is not None and chosen[n]}
        )
        arrays["commands"][~chosen] = LOOK
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        arrays["generators"][list(words)] = list(words.values())
        if self._renews:
            self._batch.renew_observations()
        self._restart()
        arrays["commands"][~chosen] = commands[~chosen]
        return self._observations(), self._info(chosen)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        batch, arrays, (write, advance) = self._batch, self._batch.arrays, self._links
        if not self._is_running:
            raise ResetNeeded("call `reset` before `step`")
        write(actions)
        if self._renews:
            batch.renew_observations()
        result, caller = advance()
        if result:
            self._is_running = result > 0
            raise batch.error(result, caller)
        rewards, terminated, truncated = (
            arrays["rewards"].copy(),
            arrays["terminated"].copy(),
            arrays["truncated"].copy(),
        )
        finals = self._reset_at_once(terminated | truncated) if self._resets_at_once else {}
        return self._observations(), rewards, terminated, truncated, self._info(self._everyone, **finals)

    def render(self) -> tuple[Any, ...] | None:
        return tuple(map(self._rendered, self.states)) if self.render_mode else None

    def _observations(self) -> Any:
        rows = self._batch.arrays["observations"]
        if self._lends:
            rows = rows.view()
            rows.flags.writeable = False  # The fixed numbers are written only once.
        return rows if self._renews or self._lends else self._batch.observer.shaped(rows)

    def _info(self, given: np.ndarray, **info: Any) -> dict[str, Any]:
        for key, name in self._batch.actions.info.items():
            info[key], info["_" + key] = self._batch.arrays[name].copy(), given.copy()
        return info

    def _reset_at_once(self, ended: np.ndarray) -> dict[str, Any]:
        """Starts the next episode where one has ended, and gives what `info` keeps of the last."""
        if not ended.any():
            return {}
        batch, info = self._batch, self._info(ended)
        for key in batch.actions.info:
            info[key][~ended] = 0
        observations = np.full(self.num_envs, None)
        for environment in np.flatnonzero(ended).tolist():
            observations[environment] = batch.observer.shaped(batch.arrays["observations"][environment])
        if result := batch.advance_only(ONLY_RESETS):
            self._is_running = False
            raise batch.error(result, batch.caller)
        return {"final_obs": observations, "_final_obs": ended.copy(), "final_info": info, "_final_info": ended}
